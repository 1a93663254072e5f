"""Cases for reductions, scans, softmax and the normalizations."""

import numpy as np

from nnapi import MLOperand
from nnapi._conform.generated.family import FLOAT32, Family, Outputs
from nnapi._conform.generated.samples import SHAPES, Sampler
from nnapi._graph.data_types import FLOAT_TYPES, Shape

family = Family()

_REDUCTIONS = tuple(
    f"reduce_{name}"
    for name in (
        *("l1", "l2", "log_sum", "log_sum_exp", "max", "mean", "min", "product", "sum"),
        "sum_square",
    )
)
_LONG_AXES = [((3, 4099), 1), ((1031, 37), 0), ((131, 67, 5), 1), ((2053, 7), 1)]


def _terms(s: Sampler, shape: Shape) -> MLOperand:
    """Data whose reduction is finite, and which is not all zero bits once multiplied."""
    if s.operator == "reduce_product":
        return s.given(s.between(0.9, 1.1, shape) if s.is_float else s.array(shape) | 1)
    return s.given(s.between(0, 2, shape) if s.operator == "reduce_log_sum" else s.array(shape))


def _rows_with_special_values(s: Sampler) -> MLOperand:
    rows = np.abs(s.array((8, 37)))
    rows[0, 0] = rows[1, 17] = rows[1, 30] = rows[2, 36] = np.nan
    rows[3, 5] = rows[4, 9] = np.inf
    rows[4, 20] = rows[5, 36] = rows[6] = -np.inf
    return s.given(rows)


@family.add(*_REDUCTIONS)
def inner_and_outer_axes(s: Sampler) -> Outputs:
    x = _terms(s, (5, 3, 19))
    return [s.call(x, axes=[2]), s.call(x, axes=[1, 0], keep_dimensions=True)]


@family.add(*_REDUCTIONS, types=FLOAT32)
def no_axes_and_rank_8(s: Sampler) -> Outputs:
    x = _terms(s, SHAPES[8])
    return [s.call(_terms(s, ())), s.call(x, axes=[]), s.call(x, axes=[7, 0, 2, 5])]


@family.add(*_REDUCTIONS, types=FLOAT32)
def nan_and_infinities(s: Sampler) -> Outputs:
    x = _rows_with_special_values(s)
    return [s.call(x, axes=[axis]) for axis in (0, 1)]


@family.add("reduce_max", "reduce_mean", "reduce_sum", types=("float32", "float16", "int64"))
def across_vectors_and_threads(s: Sampler) -> Outputs:
    return [s.call(_terms(s, shape), axes=[axis]) for shape, axis in _LONG_AXES]


@family.add("reduce_log_sum_exp")
def terms_whose_exp_overflows(s: Sampler) -> Outputs:
    return s.call(s.given(s.array((2, 9)) + np.array([[200], [-200]])), axes=[1])


@family.add("arg_max", "arg_min")
def first_of_equals(s: Sampler) -> Outputs:
    x = s.given(s.edges((23, 29)))
    return [s.call(x, 0), s.call(x, 1, keep_dimensions=True, output_data_type="int64")]


@family.add("arg_max", "arg_min", types=FLOAT32)
def long_axes_and_nan(s: Sampler) -> Outputs:
    ties = [s.call(s.given(s.array(shape).round()), axis) for shape, axis in _LONG_AXES]
    return [*ties, s.call(_rows_with_special_values(s), 1), s.call(s.input(*SHAPES[8]), 2)]


@family.add("cumulative_sum")
def in_both_directions(s: Sampler) -> Outputs:
    x = s.input(5, 7, 19)
    return [s.call(x, 2, exclusive=True), s.call(x, 1, reversed=True)]


@family.add("cumulative_sum", types=("float32", "int32"))
def long_axes_and_rank_8(s: Sampler) -> Outputs:
    shapes = [*_LONG_AXES, (SHAPES[8], 2)]
    return [s.call(s.input(*shape), axis, exclusive=True, reversed=True) for shape, axis in shapes]


@family.add("softmax")
def every_kind_of_axis(s: Sampler) -> Outputs:
    shapes = [*_LONG_AXES, (SHAPES[8], 2), ((1,), 0)]
    return [s.call(s.given(s.array(shape, spread=3)), axis) for shape, axis in shapes]


@family.add("softmax")
def masked_and_large_scores(s: Sampler) -> Outputs:
    scores = s.array((5, 21)) + np.array([[0], [1000], [-1000], [0], [0]])
    scores[0, ::2], scores[3, 3:], scores[4, 11] = -np.inf, np.finfo(s.data_type).min, np.nan
    return s.call(s.given(scores), 1)


@family.add("batch_normalization", also_variable=True, axis=(0, 1, 3))
def along_each_axis(s: Sampler, axis: int) -> Outputs:
    shape = (3, 19, 5, 9)
    x, size = s.input(*shape), shape[axis]
    statistics = s.weight(size), s.fixed(s.between(0.5, 2, [size]))
    return [
        s.call(x, *statistics, axis=axis, scale=s.weight(size), bias=s.weight(size), epsilon=0.01),
        s.call(x, *statistics, axis=axis),
    ]


@family.add("batch_normalization", types=FLOAT32, rank=(1, 8))
def lowest_and_highest_rank(s: Sampler, rank: int) -> Outputs:
    size = SHAPES[rank][-1]
    return s.call(s.input(*SHAPES[rank]), s.weight(size), s.fixed([2] * size), axis=rank - 1)


@family.add("instance_normalization", also_variable=True, layout=("nchw", "nhwc"))
def in_each_layout(s: Sampler, layout: str) -> Outputs:
    x = s.input(2, 19, 23, 19)
    return [
        s.call(x, layout=layout, scale=s.weight(19), bias=s.weight(19), epsilon=0.01),
        s.call(x, layout=layout),
    ]


@family.add(
    "layer_normalization", types=FLOAT32, also_variable=True, axes=([], [2], [0], [2, 0], [1, 2])
)
def over_any_axes(s: Sampler, axes: list[int]) -> Outputs:
    x = s.input(5, 13, 35)
    shape = [x.shape[axis] for axis in axes]
    return [
        s.call(x, axes=axes, scale=s.weight(*shape), bias=s.weight(*shape)),
        s.call(x, axes=axes),
    ]


@family.add("layer_normalization", types=FLOAT_TYPES)
def mean_far_from_zero(s: Sampler) -> Outputs:
    """The mean of the squares less the square of the mean would lose the variance."""
    rows = s.given(s.array((67, 384)) + 40)
    return [s.call(rows, bias=s.weight(384)), s.call(s.input(*SHAPES[8])), s.call(s.input())]


@family.add("layer_normalization", types=FLOAT32)
def constant_rows(s: Sampler) -> Outputs:
    """With so small an epsilon, an error of one ulp in the mean is most of the deviation."""
    rows = np.array([[3.3], [-0.1], [1234.567]])
    return [s.call(s.given(rows.repeat(size, 1)), epsilon=1e-12) for size in (384, 1001)]
