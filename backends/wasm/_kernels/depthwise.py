"""Convolutions in which each output channel reads one input channel."""

import dataclasses
import math

import numpy as np

from nnapi._compiler.expression import literal
from nnapi._compiler.program import Conv, Map, Pair
from nnapi._compiler.quantized import Quantized
from nnapi._compiler.view import View
from nnapi._graph.data_types import Shape
from nnapi.backends._packing import Packing
from nnapi.backends.wasm import _abi, _tuning
from nnapi.backends.wasm._jobs import Job
from nnapi.backends.wasm._kernels.maps import copy_job, encode_map
from nnapi.backends.wasm._kernels.quantizing import as_codes, encode_rescaling
from nnapi.backends.wasm._kernels.structs import encode_epilogue, encode_window


def suits(step: Conv) -> bool:
    """Whether each output channel reads one input channel, and that is the quick way to do it."""
    if step.groups != step.input.shape[3]:
        return False
    if math.prod(step.filter.shape[:2]) > _abi.MAX_PASS_DEPTH:
        return False
    if _is_one_to_one(step):
        return True
    return (
        step.groups > 1
        and step.output.shape[3] // step.groups <= _tuning.LARGEST_MULTIPLIER
        and math.prod(_spread_shape(step)) <= _tuning.MOST_SPREAD * step.output.size
        and not (step.transposed and min(_mirrored_padding(step)) < 0)
    )


def suits_integers(step: Conv) -> bool:
    return _is_one_to_one(step) and math.prod(step.filter.shape[:2]) <= _abi.MAX_INTEGER_TAPS


def _is_one_to_one(step: Conv) -> bool:
    return step.groups == step.input.shape[3] == step.output.shape[3] and not step.transposed


def _gaps(step: Conv) -> Pair:
    return step.strides if step.transposed else (1, 1)


def _spread_shape(step: Conv) -> Shape:
    (batch, height, width, _), (down, across) = step.input.shape, _gaps(step)
    return batch, (height - 1) * down + 1, (width - 1) * across + 1, step.output.shape[3]


def _mirrored_padding(step: Conv) -> Pair:
    top, left = (
        (step.filter.shape[axis] - 1) * step.dilations[axis] - step.padding[axis] for axis in (0, 1)
    )
    return top, left


def jobs(step: Conv) -> list[Job]:
    """The kernel takes channels one to one, so the input may have to be spread out first.

    A channel is repeated for each of its filters. A transposed convolution is a plain one, with
    the filter mirrored, over an input with zeros between its pixels.
    """
    assert isinstance(step.filter, View)
    if _is_one_to_one(step):
        return [_kernel_job(step, step.filter)]
    spread, copies = View.new("float32", _spread_shape(step)), []
    if _gaps(step) != (1, 1):
        flat = View.of(spread.buffer, [spread.size])
        copies += encode_map(Map(output=flat, expression=literal(0, "float32")))[1]
    pixels = View.of(
        spread.buffer, (*spread.shape[:3], step.groups, spread.shape[3] // step.groups)
    )
    for axis, gap in enumerate(_gaps(step), 1):
        pixels = pixels.slice(axis, 0, step.input.shape[axis], gap)
    source = View.of(step.input.buffer, (*step.input.shape, 1)).broadcast(pixels.shape)
    order = (0, 1, 2, 4, 3)  # long rows copy faster than a channel's few repeats
    copies.append(copy_job(pixels.permute(order), source.permute(order)))
    plain = dataclasses.replace(step, input=spread, groups=spread.shape[3])
    if not step.transposed:
        return [*copies, _kernel_job(plain, step.filter)]
    mirrored, backwards = View.new("float32", step.filter.shape), step.filter
    for axis, taps in enumerate(step.filter.shape[:2]):
        backwards = backwards.slice(axis, taps - 1, taps, -1)
    plain = dataclasses.replace(plain, strides=(1, 1), padding=_mirrored_padding(step))
    return [*copies, copy_job(mirrored, backwards), _kernel_job(plain, mirrored)]


def _kernel_job(step: Conv, weights: View) -> Job:
    arguments = _abi.Depthwise(
        input=step.input,
        filter=weights,
        output=step.output,
        window=encode_window(step, weights.shape[:2], step.groups),
        epilogue=encode_epilogue(step.epilogue, step.groups),
    )
    return _by_pixels("depthwise", arguments, step)


def integer_jobs(step: Conv) -> list[Job]:
    weights, channels = step.filter, step.groups
    assert step.quantization
    assert isinstance(weights, Quantized)
    codes, jobs = as_codes(step.input, step.quantization)
    zero_points = weights.zero_points
    if isinstance(zero_points, int):
        zero_points = View.holding(np.array(zero_points, np.int8)).broadcast((channels, 1))
    arguments = _abi.IntegerDepthwise(
        input=codes,
        filter=Packing.of(weights.codes.permute((1, 0))),
        zero_points=Packing.of(zero_points),
        scales=Packing.of(weights.scales),
        output=step.output,
        window=encode_window(step, weights.shape[:2], channels),
        rescaling=encode_rescaling(step, step.quantization),
        epilogue=encode_epilogue(step.epilogue, channels),
    )
    return [*jobs, _by_pixels("integer_depthwise", arguments, step)]


def _by_pixels(kernel: str, arguments: _abi.Struct, step: Conv) -> Job:
    pixels = step.output.size // step.groups
    taps = pixels * max(step.groups, 16) * math.prod(step.filter.shape[:2])
    return Job(kernel, arguments, pixels, taps * 1.5 * _tuning.MULTIPLY_ADD)
