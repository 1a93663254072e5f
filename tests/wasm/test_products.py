"""Matrix products and convolutions, at sizes on both sides of every tile, block and pass."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.wasm import CHANNELS_LAST, Case, endings, finish

either_b = pytest.mark.parametrize("constant", [True, False], ids=["constant", "variable"])


@settings(max_examples=120)
@given(
    rows=st.sampled_from([1, 2, 3, 4, 5, 6, 11, 49, 171]),
    depth=st.sampled_from([1, 7, 8, 17, 640, 641, 1300]),
    columns=st.sampled_from([1, 3, 8, 9, 31, 32, 47, 70, 650]),
    batches=st.sampled_from([((), ()), ((2,), ()), ((), (2,)), ((2, 1), (1, 3))]),
    transposed=st.tuples(st.booleans(), st.booleans()),
    constant=st.booleans(),
    ending=endings,
)
def test_matmul(wasm_context, rows, depth, columns, batches, transposed, constant, ending):
    case = Case(wasm_context)

    def matrix(batch, height, width, flip, constant):
        if not flip:
            return case.random(*batch, height, width, constant=constant)
        order = [*range(len(batch)), len(batch) + 1, len(batch)]
        flipped = case.random(*batch, width, height, constant=constant)
        return case.builder.transpose(flipped, permutation=order)

    a = matrix(batches[0], rows, depth, transposed[0], False)
    b = matrix(batches[1], depth, columns, transposed[1], constant)
    case.check(finish(case, a @ b, ending), "matmul", rtol=2e-6, atol=1e-30)


def test_the_scale_of_gemm_reaches_every_pass(case):
    a, b, c = case.random(7, 2000), case.random(2000, 13), case.random(13)
    case.check(case.builder.gemm(a, b, c=c, alpha=0.5))


def test_a_long_inner_dimension_stays_accurate(case):
    a = case.given(np.full((2, 300_000), 0.1, np.float32))
    case.check(a @ case.given(np.full((300_000, 3), 0.3, np.float32)), rtol=1e-5)


def test_columns_beyond_the_edge_do_not_leak_in(case):
    poison = case.given(np.full((64, 64), np.nan, np.float32))
    case.compute(poison @ poison)
    clean = Case(case.context)
    clean.check(clean.random(6, 9) @ clean.random(9, 3))


pairs = st.tuples(st.integers(1, 3), st.integers(1, 3))
window_options = st.fixed_dictionaries(
    {
        "strides": pairs,
        "dilations": pairs,
        "padding": st.lists(st.integers(0, 4), min_size=4, max_size=4),
    }
)


@settings(max_examples=100)
@given(
    taps=st.sampled_from([(1, 2), (3, 3), (2, 5), (4, 1)]),
    channels=st.sampled_from([(1, 9), (3, 16), (15, 9), (16, 8), (90, 33)]),
    groups=st.sampled_from([1, 1, 2, 3]),
    options=window_options,
    constant=st.booleans(),
    ending=endings,
)
def test_conv(wasm_context, taps, channels, groups, options, constant, ending):
    case = Case(wasm_context)
    x = case.random(2, 10, 14, channels[0] * groups)
    w = case.random(*taps, channels[0], channels[1] * groups, constant=constant)
    y = case.builder.conv2d(x, w, groups=groups, **options, **CHANNELS_LAST)
    case.check(finish(case, y, ending), "conv", rtol=2e-6, atol=1e-30)


@either_b
@pytest.mark.parametrize("taps", [(31, 31), (2, 300), (300, 2)])
def test_conv_with_few_channels_and_a_window_of_several_passes(case, taps, constant):
    x, w = case.random(1, taps[0] + 2, taps[1] + 3, 3), case.random(*taps, 3, 4, constant=constant)
    case.check(case.builder.conv2d(x, w, padding=[1, 0, 2, 1], **CHANNELS_LAST), "conv")


@settings(max_examples=60)
@given(
    taps=st.sampled_from([(2, 2), (3, 3), (4, 5)]),
    channels=st.sampled_from([(1, 9), (2, 1), (3, 10), (70, 9)]),
    groups=st.sampled_from([1, 2]),
    options=window_options,
    ending=endings,
)
def test_transposed_conv(wasm_context, taps, channels, groups, options, ending):
    case = Case(wasm_context)
    x = case.random(2, 9, 11, channels[0] * groups)
    w = case.random(*taps, channels[1], channels[0] * groups, constant=True)
    layouts = {"input_layout": "nhwc", "filter_layout": "hwoi"}
    y = case.builder.conv_transpose2d(x, w, groups=groups, **options, **layouts)
    case.check(finish(case, y, ending), "conv_transpose", rtol=2e-6, atol=1e-30)


@settings(max_examples=100)
@given(
    taps=st.sampled_from([(3, 3), (3, 3), (1, 3), (5, 5), (2, 4)]),
    channels=st.sampled_from([1, 2, 7, 8, 13, 16, 27, 96]),
    options=window_options,
    dilated=st.booleans(),
    constant=st.booleans(),
    ending=endings,
)
def test_depthwise(wasm_context, taps, channels, options, dilated, constant, ending):
    case = Case(wasm_context)
    x, w = case.random(2, 13, 23, channels), case.random(*taps, 1, channels, constant=constant)
    options = options if dilated else {**options, "dilations": (1, 1)}
    y = case.builder.conv2d(x, w, groups=channels, **options, **CHANNELS_LAST)
    case.check(finish(case, y, ending), "conv_depthwise", rtol=2e-6, atol=1e-30)


@either_b
@pytest.mark.parametrize(("multiplier", "stride"), [(2, 1), (3, 2)])
def test_depthwise_with_a_channel_multiplier(case, multiplier, stride, constant):
    x, w = case.random(2, 9, 11, 7), case.random(3, 3, 1, 7 * multiplier, constant=constant)
    options = {"groups": 7, "strides": [stride] * 2, "padding": [1, 1, 1, 1]}
    y = case.builder.conv2d(x, w, **options, **CHANNELS_LAST)
    case.check(finish(case, y, "bias residual clamp"), "conv_depthwise")


@either_b
@pytest.mark.parametrize(
    ("multiplier", "options"),
    [
        (1, {"strides": [2, 2], "padding": [1, 1, 1, 1]}),
        (1, {"strides": [3, 2], "dilations": [2, 1], "output_padding": [2, 1]}),
        (2, {"padding": [2, 0, 0, 3]}),
    ],
)
def test_transposed_depthwise(case, multiplier, options, constant):
    x, w = case.random(2, 5, 6, 19), case.random(3, 4, multiplier, 19, constant=constant)
    layouts = {"input_layout": "nhwc", "filter_layout": "hwoi"}
    y = case.builder.conv_transpose2d(x, w, groups=19, **options, **layouts)
    case.check(finish(case, y, "bias residual clamp"), "conv_depthwise")
