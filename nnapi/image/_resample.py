"""Pillow's antialiased resize, as graph nodes.

The filter's weights are nodes too, worked out from three numbers for each axis. As constants they
fold away; as an input they let one graph serve images of many sizes.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nnapi._api.builder import MLGraphBuilder
from nnapi._api.operand import MLOperand

# An output reads only the inputs near it, so outputs are taken in blocks, each a small matrix
# product over its own band of the input.
_BLOCK = 16
# A large photo goes through in strips of this many samples, so that it is never all in float32.
_STRIP_SAMPLES = 2**22


def _triangle(builder: MLGraphBuilder, distance: MLOperand) -> MLOperand:
    return builder.relu(1 - distance)


def _catmull_rom(builder: MLGraphBuilder, distance: MLOperand) -> MLOperand:
    near = (1.5 * distance - 2.5) * distance * distance + 1
    to_edge = builder.relu(2 - distance)
    far = 0.5 * to_edge * to_edge * (to_edge - 1)
    return builder.where(builder.lesser(distance, builder.constant(1, "float32")), near, far)


class Filter(NamedTuple):
    radius: int
    weight: Callable[[MLGraphBuilder, MLOperand], MLOperand]


FILTERS = {"bilinear": Filter(1, _triangle), "bicubic": Filter(2, _catmull_rom)}


class Sampling(NamedTuple):
    """Where the outputs fall along one axis of the input, in input pixels."""

    start: float  # the outer edge of the first output
    step: float  # the width of an output
    length: int  # the input's pixels; anything after them is padding


class Plan(NamedTuple):
    """What is fixed when the graph is built."""

    largest_steps: tuple[float, float]
    rows_first: bool


def rows_go_first(shape: tuple[int, int], resized: tuple[int, int]) -> bool:
    """Pillow's choice of order, which shows where a cubic overshoots and is clipped."""
    return shape[0] - resized[0] > 2 * max(shape[1] - resized[1], 0)


class _Bands(NamedTuple):
    indices: MLOperand  # blocks x band
    weights: MLOperand  # blocks x _BLOCK x band
    outputs: int


def resample(
    builder: MLGraphBuilder,
    pixels: MLOperand,
    samplings: MLOperand,
    plan: Plan,
    size: tuple[int, int],
    interpolation: str,
) -> MLOperand:
    """uint8 height x width x channels at another size, as whole float32 levels.

    `samplings` is a float32 `Sampling` for the rows, then one for the columns.
    """
    height, width, channels = pixels.shape
    down, along = (
        _bands(builder, sampling, pixels.shape[axis], step, size[axis], interpolation)
        for axis, (sampling, step) in enumerate(
            zip(builder.split(samplings, 2), plan.largest_steps, strict=True)
        )
    )

    def resize_rows(matrix: MLOperand) -> MLOperand:
        strips = _strips(builder, matrix, axis=1)
        return builder.concat([_filtered(builder, strip, down) for strip in strips], 1)

    def resize_columns(matrix: MLOperand) -> MLOperand:
        results = []
        for strip in _strips(builder, matrix, axis=0):
            rows = strip.shape[0]
            columns = builder.reshape(builder.transpose(strip), [width, channels * rows])
            columns = builder.reshape(
                _filtered(builder, columns, along), [size[1] * channels, rows]
            )
            results.append(builder.transpose(columns))
        return builder.concat(results, 0)

    first, second = (resize_rows, resize_columns)[:: 1 if plan.rows_first else -1]
    matrix = builder.reshape(pixels, [height, width * channels])
    return builder.reshape(second(first(matrix)), [*size, channels])


def _strips(builder: MLGraphBuilder, matrix: MLOperand, axis: int) -> list[MLOperand]:
    length, most = matrix.shape[axis], max(1, _STRIP_SAMPLES // matrix.shape[1 - axis])
    lengths = [min(most, length - start) for start in range(0, length, most)]
    return builder.split(matrix, lengths, axis=axis)


def _bands(
    builder: MLGraphBuilder,
    sampling: MLOperand,
    capacity: int,
    largest_step: float,
    outputs: int,
    interpolation: str,
) -> _Bands:
    radius, weight = FILTERS[interpolation]
    blocks = math.ceil(outputs / _BLOCK)
    reach = (_BLOCK - 1) * largest_step + 2 * radius * max(largest_step, 1)
    band = min(math.ceil(reach) + 2, capacity)
    # The last block is filled up with repeats of the last output.
    numbers = np.arange(blocks * _BLOCK).clip(max=outputs - 1).reshape(blocks, _BLOCK, 1)

    start, step, length = builder.split(sampling, 3, axis=1)
    # A filter widens to shrink: that is the antialiasing.
    stretch = builder.clamp(step, min_value=1)
    centres = start + step * builder.constant((numbers + 0.5).astype(np.float32)) - 0.5
    first_centres = builder.slice(centres, [0, 0, 0], [blocks, 1, 1])
    first_taps = builder.relu(builder.floor(first_centres - radius * stretch))
    taps = first_taps + builder.constant(np.arange(band, dtype=np.float32))
    is_inside = builder.clamp(length - taps, min_value=0, max_value=1)
    weights = weight(builder, builder.abs(taps - centres) / stretch) * is_inside
    weights = weights / builder.reduce_sum(weights, axes=[2], keep_dimensions=True)
    indices = builder.cast(builder.clamp(taps, max_value=capacity - 1), "int32")
    return _Bands(builder.reshape(indices, [blocks, band]), weights, outputs)


def _filtered(builder: MLGraphBuilder, matrix: MLOperand, bands: _Bands) -> MLOperand:
    """Resample the first axis of a matrix, and round to levels as Pillow does after each axis."""
    inputs = builder.cast(builder.gather(matrix, bands.indices), "float32")
    sums = builder.matmul(bands.weights, inputs)
    levels = builder.floor(builder.clamp(sums, min_value=0, max_value=255) + 0.5)
    blocks, _, columns = levels.shape
    levels = builder.reshape(levels, [blocks * _BLOCK, columns])
    return builder.slice(levels, [0, 0], [bands.outputs, columns])
