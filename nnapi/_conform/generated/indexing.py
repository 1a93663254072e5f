"""Cases for gathers and scatters. Their indices repeat, and fall outside on both sides."""

import numpy as np

from nnapi import MLOperand
from nnapi._conform.generated.family import FLOAT32, Family, Outputs
from nnapi._conform.generated.samples import SHAPES, Sampler, edge_values
from nnapi._graph.data_types import Shape

family = Family()

_OPERATORS = ("gather", "gather_elements", "gather_nd", "scatter_elements", "scatter_nd")


def _indices(s: Sampler, shape: Shape, size: int, data_type: str) -> MLOperand:
    near = s.random.integers(-size - 2, size + 2, shape).astype(data_type)
    far = s.random.choice(edge_values(data_type), shape)
    return s.fixed(np.where(s.random.random(shape) < 0.2, far, near), data_type)


def _indexed(s: Sampler, shape: Shape, axis: int, count: int, index_type: str) -> Outputs:
    """`count` positions along the axis, or in all the axes up to it."""
    x = s.input(*shape)
    if s.operator.endswith("_nd"):
        indices = _indices(s, (count, axis + 1), max(shape[: axis + 1]), index_type)
        picked, options = (count, *shape[axis + 1 :]), {}
    else:
        picked, options = (*shape[:axis], count, *shape[axis + 1 :]), {"axis": axis}
        index_shape = (count,) if s.operator == "gather" else picked
        indices = _indices(s, index_shape, shape[axis], index_type)
    updates = [s.input(*picked)] if s.operator.startswith("scatter") else []
    return s.call(x, indices, *updates, **options)


@family.add(*_OPERATORS)
def constant_indices(s: Sampler) -> Outputs:
    return _indexed(s, (3, 7, 5), 1, 19, "int32")


@family.add(*_OPERATORS, types=FLOAT32, indices=("int32", "uint32", "int64"), also_variable=True)
def along_the_last_axis(s: Sampler, indices: str) -> Outputs:
    return _indexed(s, (4, 9), 1, 61, indices)


@family.add(*_OPERATORS, types=FLOAT32, rank=(1, 8))
def lowest_and_highest_rank(s: Sampler, rank: int) -> Outputs:
    return _indexed(s, SHAPES[rank], rank // 4, 5, "int64")


@family.add(*_OPERATORS, types=("uint8", "float32"), also_variable=True)
def across_threads(s: Sampler) -> Outputs:
    return _indexed(s, (301, 67), 0, 1031, "int32")


@family.add("gather", types=FLOAT32, also_variable=True)
def from_a_constant_table(s: Sampler) -> Outputs:
    table = s.weight(50, 24)
    return [s.call(table, s.given(it, "int64")) for it in (-3, [[0, 49, 50], [-50, -51, 7]])]
