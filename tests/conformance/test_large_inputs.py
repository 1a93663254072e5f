"""Sizes past the limits of a dispatch, a binding, a loop, a float16 or a double."""

from operator import attrgetter

import numpy as np
import pytest

from nnapi import MLGraphBuilder
from nnapi._conform.generated.family import FLOAT32, Family

LONG = 100_003
MANY = 70_001  # a dimension of a dispatch takes 65,535 workgroups
family = Family()


@family.add("softmax", "arg_max", "cumulative_sum", types=FLOAT32)
def many_rows(s):
    return s.call(s.input(MANY, 5), 1)


@family.add("layer_normalization", "reduce_sum", types=FLOAT32)
def many_rows_by_axes(s):
    return s.call(s.input(MANY, 9), axes=[1])


@family.add("matmul", types=FLOAT32)
def many_batches(s):
    return s.input(MANY, 2, 3) @ s.input(MANY, 3, 2)


@family.add("conv2d", types=FLOAT32)
def many_images(s):
    return s.call(s.input(MANY, 2, 2, 3), s.weight(3, 2, 2, 2, terms=8))


@family.add("softmax", "arg_min", "cumulative_sum", types=("float32", "int64"))
def long_axis(s):
    return [s.call(s.input(2, LONG), 1), s.call(s.input(LONG, 2), 0)]


@family.add("layer_normalization", "reduce_log_sum_exp", "reduce_l2", types=FLOAT32)
@family.add("reduce_sum", "reduce_max", types=("float32", "uint64"))
def long_axes(s):
    return [s.call(s.input(2, LONG), axes=[1]), s.call(s.input(LONG, 2), axes=[0])]


@family.add("reduce_mean", types=FLOAT32)
def million_equal_terms(s):
    """Adding them one by one would be out by a percent."""
    return s.call(s.given(np.full(1_000_000, 1.1)))


@family.add("matmul", types=FLOAT32, also_variable=True, rows=(1, 5))
def long_inner_dimension(s, rows):
    return s.input(rows, LONG) @ s.weight(LONG, 3, terms=LONG)


@family.add("conv2d", types=FLOAT32, groups=(1, 2))
def filter_as_large_as_the_image(s, groups):
    kernel = s.weight(2, 2 // groups, 260, 259, terms=LONG)
    return s.call(s.input(1, 2, 261, 260), kernel, groups=groups)


@family.add("average_pool2d", "max_pool2d", "instance_normalization", types=FLOAT32)
def whole_large_image(s):
    return s.call(s.input(1, 2, 331, 317))


@family.add("scatter_nd", types=("int32",))
def many_updates_of_few_places(s):
    return s.call(s.input(7), s.given(s.random.integers(0, 7, (LONG, 1))), s.input(LONG))


@family.add("concat", types=("float32", "uint8"))
def hundred_inputs(s):
    return s.call([s.input(3, 1 + index % 3) for index in range(100)], 1)


@family.add("split", types=FLOAT32)
def hundreds_of_outputs(s):
    return s.builder.split(s.input(3, 600), 200, axis=1)


@family.add("conv2d", types=FLOAT32, size=[(5, 301), (211, 7), (70, 131)])
def oblong_output(s, size):
    return s.call(s.input(1, 8, *size), s.weight(70, 8, 3, 3, terms=72), padding=[1, 1, 1, 1])


@family.add("layer_normalization", "instance_normalization", "reduce_mean", types=("float16",))
def sums_past_the_largest_float16(s):
    return s.call(s.given(s.array((1, 2, 64, 65), spread=300) + 500))


@family.add("add", "sub", "mul", "div", "max", "min", "equal", "lesser", types=("int64", "uint64"))
def integers_that_doubles_confuse(s):
    values = np.array([base + step for base in (2**53, 2**62) for step in range(-1, 3)] + [1, 3])
    return s.call(s.given(values[:, None]), s.given(values))


@family.add("average_pool2d", "l2_pool2d", "reduce_log_sum_exp", types=FLOAT32)
def four_million_terms(s):
    return s.call(s.given(s.between(0, 1, (1, 1, 2048, 2048))))


@family.add("reduce_log_sum_exp", types=FLOAT32)
def long_rows_with_special_values(s):
    rows = s.array((4, LONG)) + 200
    rows[0], rows[1, 5], rows[2, 7] = -np.inf, np.inf, np.nan
    return s.call(s.given(rows), axes=[1])


@family.add("resample2d", types=("uint8",))
def positions_that_float32_confuses(s):
    return s.call(s.input(1, 1, 1, 3_000_000), scales=[1, 3])


@pytest.mark.parametrize("case", family.cases, ids=attrgetter("name"))
def test_large_case(context, case):
    assert case.failure(context) is None


def test_add_of_144_megabytes(context):
    """Unlike the W3C's case, this one would show elements in the wrong place."""
    a = np.arange(6000 * 6000, dtype=np.int32).astype(np.float32).reshape(6000, 6000)
    row = np.arange(6000, dtype=np.float32) * 64
    builder = MLGraphBuilder(context)
    with builder.build({"sum": builder.input("a", a.shape) + builder.constant(row)}) as graph:
        result = context.compute(graph, {"a": a})["sum"]
    a += row
    assert np.array_equal(result, a)
