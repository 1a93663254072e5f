"""What is kept of a fault once the tensors of the whole graph are gone."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from nnapi._diff.measure import Difference, distance, measure, worst
from nnapi._diff.onnx_file import Part
from nnapi._diff.shrink import Outcome
from nnapi._diff.trace import Excerpt, Trace
from nnapi._graph.data_types import Array, Shape

_MAX_CELLS = 96  # along each side of a heat map


@dataclass(frozen=True)
class HeatMap:
    """The largest error in each cell of a grid over two axes, and over all the other axes."""

    shape: Shape
    axes: tuple[int, ...]  # of the rows and the columns; fewer for a vector or a scalar
    errors: Array
    wrong: Array

    @classmethod
    def of(cls, errors: Array, wrong: Array) -> Self:
        """Look along the two axes that show the wrong elements as the smallest patch."""
        shape = errors.shape

        def extent(axis: int) -> tuple[bool, float, int]:
            hit = wrong.any(tuple(other for other in range(len(shape)) if other != axis))
            return shape[axis] == 1, float(hit.mean()), -axis

        axes = tuple(sorted(sorted(range(len(shape)), key=extent)[:2]))
        return cls(shape, axes, _grid(errors, axes), _grid(wrong, axes))


def _grid(array: Array, axes: tuple[int, ...]) -> Array:
    grid = np.atleast_2d(array.max(tuple(set(range(array.ndim)) - set(axes))))
    for axis, size in enumerate(grid.shape):
        grid = np.maximum.reduceat(grid, range(0, size, math.ceil(size / _MAX_CELLS)), axis)
    return grid


@dataclass(frozen=True)
class Evidence:
    difference: Difference
    heat_map: HeatMap
    sample: Excerpt | Part  # the smallest model that shows it, with its inputs

    @classmethod
    def gather(cls, trace: Trace, failure: Outcome) -> Self:
        piece, results, wrong = failure
        differences = {v: measure(trace[v], results[v], wrong[v]) for v in wrong}
        difference = worst(differences.values())
        value = next(value for value, it in differences.items() if it is difference)
        heat_map = HeatMap.of(distance(trace[value], results[value]), wrong[value])
        return cls(difference, heat_map, trace.excerpt([piece]))
