"""Preprocessing for images of every size, with a handful of graphs.

Sizes are bucketed: an image is cropped to the part that matters, and padded to the next size of a
series. Each bucket has one graph, which is told at run time where the real pixels end.
"""

import math
from typing import NamedTuple

import numpy as np

from nnapi._api.builder import MLGraphBuilder
from nnapi._api.context import MLContext
from nnapi._api.graph import MLGraph
from nnapi._api.tensor import MLTensor
from nnapi._decoding.samples import copy_samples
from nnapi._graph.data_types import Array
from nnapi.image._preprocess import Recipe
from nnapi.image._resample import FILTERS, Plan

_SIZES_PER_DOUBLING = 3
_MOST_GRAPHS = 16


class Staged(NamedTuple):
    """An image that is ready to upload."""

    plan: Plan
    inputs: dict[str, Array]


class _Resizer(NamedTuple):
    graph: MLGraph
    inputs: dict[str, MLTensor]


def stage(recipe: Recipe, samples: Array) -> Staged:
    """The host's share of the work, which any thread may do."""
    rows, columns = recipe.windows(*samples.shape[:2])
    down, along = rows.sampling, columns.sampling
    if isinstance(recipe.resize, tuple):
        steps = _rounded_up(down.step), _rounded_up(along.step)
    else:  # they differ only by rounding, which should not ask for another graph
        steps = (_rounded_up(max(down.step, along.step)),) * 2
    margins = 2 * FILTERS[recipe.interpolation].radius
    height, width = (
        math.ceil((kept + margins) * step) + 2
        for kept, step in zip(recipe.size, steps, strict=True)
    )
    pixels = np.zeros((height, width, samples.shape[2]), np.uint8)
    copy_samples(samples[rows.pixels, columns.pixels], pixels[: down.length, : along.length])
    plan = Plan(steps, recipe.rows_first(*samples.shape[:2]))
    return Staged(plan, {"pixels": pixels, "samplings": np.array([down, along], np.float32)})


def _rounded_up(step: float) -> float:
    rung = math.ceil(math.log2(max(step, 1)) * _SIZES_PER_DOUBLING)
    return math.pow(2, rung / _SIZES_PER_DOUBLING)


class Preprocessor:
    """The backend's share. It keeps the graphs that were used last."""

    def __init__(self, context: MLContext, recipe: Recipe) -> None:
        self._context = context
        self._recipe = recipe
        self._resizers: dict[Plan, _Resizer] = {}

    def run(self, image: Staged, output: MLTensor) -> None:
        resizer = self._resizers.pop(image.plan, None) or self._build(image)
        self._resizers[image.plan] = resizer
        if len(self._resizers) > _MOST_GRAPHS:
            del self._resizers[next(iter(self._resizers))]
        for name, array in image.inputs.items():
            self._context.write_tensor(resizer.inputs[name], array)
        self._context.dispatch(resizer.graph, resizer.inputs, {"image": output})

    def _build(self, image: Staged) -> _Resizer:
        builder = MLGraphBuilder(self._context)
        operands, tensors = {}, {}
        for name, array in image.inputs.items():
            operands[name] = builder.input(name, array.shape, array.dtype)
            tensors[name] = self._context.create_tensor(array.shape, array.dtype, writable=True)
        result = self._recipe.apply(builder, **operands, plan=image.plan)
        return _Resizer(builder.build({"image": result}), tensors)
