"""Convolutions in which each output channel reads one input channel."""

import dataclasses
import math

from nnapi._compiler.expression import literal
from nnapi._compiler.program import Conv, Map, Pair
from nnapi._compiler.view import View
from nnapi._graph.data_types import Shape
from nnapi.backends.wasm import _abi, _tuning
from nnapi.backends.wasm._jobs import Job
from nnapi.backends.wasm._kernels.maps import copy_job, encode_map
from nnapi.backends.wasm._kernels.structs import encode_epilogue, encode_window


def suits(step: Conv) -> bool:
    """Whether each output channel reads one input channel, and that is the quick way to do it."""
    if step.groups != step.input.shape[3]:
        return False
    if math.prod(step.filter.shape[:2]) > _abi.MAX_PASS_DEPTH:
        return False
    multiplier = step.output.shape[3] // step.groups
    if multiplier == 1 and not step.transposed:
        return True
    return (
        step.groups > 1
        and multiplier <= _tuning.LARGEST_MULTIPLIER
        and math.prod(_spread_shape(step)) <= _tuning.MOST_SPREAD * step.output.size
        and not (step.transposed and min(_mirrored_padding(step)) < 0)
    )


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
    if step.input.shape[3] == step.output.shape[3] and not step.transposed:
        return [_kernel_job(step)]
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
    if step.transposed:
        mirrored, backwards = View.new("float32", step.filter.shape), step.filter
        for axis, taps in enumerate(step.filter.shape[:2]):
            backwards = backwards.slice(axis, taps - 1, taps, -1)
        copies.append(copy_job(mirrored, backwards))
        padding = _mirrored_padding(step)
        plain = dataclasses.replace(plain, filter=mirrored, strides=(1, 1), padding=padding)
    return [*copies, _kernel_job(plain)]


def _kernel_job(step: Conv) -> Job:
    channels = step.groups
    arguments = _abi.Depthwise(
        input=step.input,
        filter=step.filter,
        output=step.output,
        window=encode_window(step, step.filter.shape[:2], channels),
        epilogue=encode_epilogue(step.epilogue, channels),
    )
    pixels = step.output.size // channels
    taps = pixels * max(channels, 16) * math.prod(step.filter.shape[:2])
    return Job("depthwise", arguments, pixels, taps * 1.5 * _tuning.MULTIPLY_ADD)
