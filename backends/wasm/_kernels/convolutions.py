"""Convolutions: by Winograd's method, depthwise, or as a product over patches of the input."""

import dataclasses

from nnapi._compiler.program import Conv
from nnapi._compiler.quantized import Quantized
from nnapi._compiler.view import View
from nnapi.backends.wasm import _abi, _tuning
from nnapi.backends.wasm._jobs import Encoded, Job
from nnapi.backends.wasm._kernels import depthwise, winograd, winograd_1d
from nnapi.backends.wasm._kernels.packing import pack, pack_codes
from nnapi.backends.wasm._kernels.products import Convolution, Multiplication, kind_suffix
from nnapi.backends.wasm._kernels.quantizing import as_pairs, encode_rescaling
from nnapi.backends.wasm._kernels.structs import encode_window

_IN_PLACE, _COPIED, _TRANSPOSED = range(3)  # PatchMode


def takes_conv(step: Conv) -> bool:
    """All but those whose method needs the whole filter decoded first, which a map then does."""
    if step.quantization:
        return True
    if isinstance(step.filter, Quantized) or step.epilogue.factors:
        return not (winograd.tile_size(step) or depthwise.suits(step))
    return step.filter.data_type == "float32" or not depthwise.suits(step)


def encode_conv(step: Conv) -> Encoded:
    if step.quantization:
        if depthwise.suits_integers(step):
            return "conv_depthwise_integer", depthwise.integer_jobs(step)
    elif tile := winograd.tile_size(step):
        return f"conv_winograd_{tile}x{tile}", winograd.jobs(step, tile)
    elif depthwise.suits(step):
        return "conv_depthwise", depthwise.jobs(step)
    return _encode_as_product(step)


def _encode_as_product(step: Conv) -> Encoded:
    taps_y, taps_x, group_channels, _ = step.filter.shape
    groups, taps = step.groups, taps_y * taps_x
    x, rescaling = step.input, None
    jobs: list[Job] = []
    if step.quantization:
        by_group = View.of(x.buffer, (x.size // group_channels, group_channels))
        pairs, jobs = as_pairs(by_group, step.quantization)
        group_channels = pairs.shape[1]
        x = View.of(pairs.buffer, (*x.shape[:3], groups * group_channels))
        rescaling = encode_rescaling(step, step.quantization)
    if isinstance(step.filter, Quantized):
        b = pack_codes(step.filter, groups, pieces=taps if rescaling else 1)
    else:
        factors = step.epilogue.factors
        b = pack(step.filter.by_group(groups), factors and factors.by_group(groups))
    residual, gate = step.epilogue.residual, step.epilogue.gate
    product = Multiplication(
        a=x.by_group(groups),
        b=b,
        output=step.output.by_group(groups),
        depth=taps * group_channels,
        epilogue=dataclasses.replace(
            step.epilogue,
            residual=residual and residual._replace(shape=step.output.shape).by_group(groups),
            gate=gate and gate._replace(shape=step.output.shape).by_group(groups),
        ),
        rescaling=rescaling,
        convolution=_find_patches(step, group_channels),
    )
    if winograd_1d.suits(step):
        name, multiplying = "conv_winograd_1d", winograd_1d.jobs(step, product)
    else:
        name, multiplying = "conv_transpose" if step.transposed else "conv", [product.tiled()]
    return name + kind_suffix(b, rescaling), [*jobs, *b.jobs, *multiplying]


def _find_patches(step: Conv, group_channels: int) -> Convolution:
    taps_y, taps_x = step.filter.shape[:2]
    window = encode_window(step, (taps_y, taps_x), step.groups * group_channels)
    taps, window_row = taps_y * taps_x, taps_x * group_channels
    if step.transposed:
        patches = _abi.Patches(window, group_channels, _TRANSPOSED)
        return Convolution(patches, taps, row_step=step.strides[1])
    if group_channels < _tuning.FEWEST_CHANNELS_IN_PLACE and window_row <= _abi.MAX_PASS_DEPTH:
        patches = _abi.Patches(window, group_channels, _COPIED)
        return Convolution(patches, taps_y, pass_multiple=window_row)
    return Convolution(_abi.Patches(window, group_channels, _IN_PLACE), taps)
