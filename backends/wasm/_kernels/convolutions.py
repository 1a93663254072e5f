"""Convolutions: by Winograd's method, depthwise, or as a product over patches of the input."""

import dataclasses

from nnapi._compiler.program import Conv
from nnapi.backends.wasm import _tuning
from nnapi.backends.wasm._calls import Call, Encoded, Target
from nnapi.backends.wasm._kernels import depthwise, winograd
from nnapi.backends.wasm._kernels.packing import pack
from nnapi.backends.wasm._kernels.products import Patches, product
from nnapi.backends.wasm._kernels.structs import window_words

_IN_PLACE, _COPIED, _TRANSPOSED = range(3)  # PatchMode


def encode_conv(step: Conv, target: Target) -> Encoded:
    if tile := winograd.tile_size(step, target):
        return f"conv_winograd_{tile}x{tile}", winograd.calls(step, tile, target)
    if depthwise.suits(step, target):
        return "conv_depthwise", depthwise.calls(step, target)
    return "conv_transpose" if step.transposed else "conv", _product_calls(step, target)


def _product_calls(step: Conv, target: Target) -> list[Call]:
    taps_y, taps_x, group_channels, _ = step.filter.shape
    window = window_words(step, (taps_y, taps_x), step.input.shape[3])
    taps, window_row = taps_y * taps_x, taps_x * group_channels
    if step.transposed:
        patches = Patches([*window, group_channels, _TRANSPOSED], taps, row_step=step.strides[1])
    elif (
        group_channels < _tuning.FEWEST_CHANNELS_IN_PLACE
        and window_row <= target.symbols["max_pass_depth"]
    ):
        patches = Patches([*window, group_channels, _COPIED], taps_y, pass_multiple=window_row)
    else:
        patches = Patches([*window, group_channels, _IN_PLACE], taps)
    panels = pack(step.filter.by_group(step.groups), target.symbols["panel_width"])
    output = step.output.by_group(step.groups)
    residual = step.epilogue.residual
    epilogue = dataclasses.replace(
        step.epilogue,
        residual=residual and output._replace(buffer=residual.buffer, offset=residual.offset),
    )
    a = step.input.by_group(step.groups)
    return [*panels.calls, product(a, panels, output, epilogue, target, patches)]
