"""Convolutions: by Winograd's method, depthwise, or as a product over patches of the input."""

import dataclasses

from nnapi._compiler.program import Conv
from nnapi.backends.wasm import _abi, _tuning
from nnapi.backends.wasm._jobs import Encoded, Job
from nnapi.backends.wasm._kernels import depthwise, winograd
from nnapi.backends.wasm._kernels.packing import pack
from nnapi.backends.wasm._kernels.products import Convolution, product
from nnapi.backends.wasm._kernels.structs import encode_window

_IN_PLACE, _COPIED, _TRANSPOSED = range(3)  # PatchMode


def encode_conv(step: Conv) -> Encoded:
    if tile := winograd.tile_size(step):
        return f"conv_winograd_{tile}x{tile}", winograd.jobs(step, tile)
    if depthwise.suits(step):
        return "conv_depthwise", depthwise.jobs(step)
    return "conv_transpose" if step.transposed else "conv", _product_jobs(step)


def _product_jobs(step: Conv) -> list[Job]:
    taps_y, taps_x, group_channels, _ = step.filter.shape
    window = encode_window(step, (taps_y, taps_x), step.input.shape[3])
    taps, window_row = taps_y * taps_x, taps_x * group_channels
    if step.transposed:
        patches = _abi.Patches(window, group_channels, _TRANSPOSED)
        convolution = Convolution(patches, taps, row_step=step.strides[1])
    elif group_channels < _tuning.FEWEST_CHANNELS_IN_PLACE and window_row <= _abi.MAX_PASS_DEPTH:
        patches = _abi.Patches(window, group_channels, _COPIED)
        convolution = Convolution(patches, taps_y, pass_multiple=window_row)
    else:
        convolution = Convolution(_abi.Patches(window, group_channels, _IN_PLACE), taps)
    panels = pack(step.filter.by_group(step.groups))
    output = step.output.by_group(step.groups)
    residual = step.epilogue.residual
    epilogue = dataclasses.replace(
        step.epilogue,
        residual=residual and output._replace(buffer=residual.buffer, offset=residual.offset),
    )
    a = step.input.by_group(step.groups)
    return [*panels.jobs, product(a, panels, output, epilogue, convolution)]
