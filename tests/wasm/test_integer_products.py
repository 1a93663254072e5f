"""Products of 8-bit codes, which are exact."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.wasm import CHANNELS_LAST, Case
from support.wasm_integers import check, forms, operands, scalar


@settings(max_examples=24)
@given(
    rows=st.sampled_from([1, 1, 2, 4, 8, 171]),
    depth=st.sampled_from([1, 2, 7, 16, 37, 1283]),
    columns=st.sampled_from([3, 8, 24, 70]),
    form=forms,
)
def test_matmul(wasm_context, rows, depth, columns, form):
    case = Case(wasm_context)
    x, w = operands(case, (rows, depth), (depth, columns), form)
    check(case, x @ w, form, "matvec_integer" if rows == 1 else "matmul_integer")


@pytest.mark.parametrize("rows", [1, 6])
def test_the_largest_codes_do_not_saturate_and_their_sum_does_not_round(case, rows):
    """Either shows in what is left when the halves of the sum cancel."""
    builder, weights = case.builder, np.full((8001, 9), 127, np.int8)
    weights[4000:-1] = -127
    one = scalar(case, 2, 1)
    codes = case.given(np.full((rows, 8001), 255, np.uint8))
    x = builder.dequantize_linear(codes, one, scalar(case, 2, 0, "uint8"))
    w = builder.dequantize_linear(case.given(weights, True), one, scalar(case, 2, 0, "int8"))
    np.testing.assert_array_equal(case.compute(x @ w), np.full((rows, 9), 255 * 127))


pairs = st.tuples(st.integers(1, 2), st.integers(1, 2))
paddings = st.lists(st.integers(0, 3), min_size=4, max_size=4)
windows = st.fixed_dictionaries({"strides": pairs, "dilations": pairs, "padding": paddings})


@settings(max_examples=14)
@given(
    taps=st.sampled_from([(1, 2), (3, 3)]),
    channels=st.sampled_from([(2, 9), (3, 16), (33, 8), (150, 33)]),
    groups=st.sampled_from([1, 1, 2]),
    options=windows,
    form=forms,
)
def test_conv(wasm_context, taps, channels, groups, options, form):
    case, (inputs, outputs) = Case(wasm_context), channels
    x, w = operands(case, (2, 6, 7, inputs * groups), (*taps, inputs, outputs * groups), form)
    y = case.builder.conv2d(x, w, groups=groups, **options, **CHANNELS_LAST)
    check(case, y, form, "conv_integer")


@settings(max_examples=12)
@given(
    taps=st.sampled_from([7, 8, 11]),
    channels=st.sampled_from([(32, 36), (136, 32), (40, 140)]),
    dilation=st.integers(1, 3),
    padding=st.tuples(st.integers(0, 9), st.integers(0, 9)),
    form=forms,
)
def test_conv_along_one_axis(wasm_context, taps, channels, dilation, padding, form):
    case = Case(wasm_context)
    x, w = operands(case, (2, 1, 251, channels[0]), (1, taps, *channels), form)
    options = {"dilations": [1, dilation], "padding": [0, 0, *padding], **CHANNELS_LAST}
    check(case, case.builder.conv2d(x, w, **options), form, "conv_winograd_1d_integer")


@pytest.mark.parametrize("pattern", [[1], [1, 0], [1, 1, 0, 0], [1, 0, 0, 1]])
def test_the_largest_codes_do_not_overflow_winograds_transforms(case, pattern):
    """A zero point at one end of the range makes the codes at the other end 255 steps away."""
    builder, one = case.builder, scalar(case, 4, 1)
    codes = np.broadcast_to(np.resize(np.uint8(pattern) * 255, (203, 1)), (1, 1, 203, 256))
    x = builder.dequantize_linear(case.given(codes.copy()), one, scalar(case, 4, 0, "uint8"))
    weights = np.full((1, 16, 256, 32), 127, np.int8)
    weights[..., ::2] = -128
    zero_points = case.given(~weights[:, :1, :1], constant=True)
    scales = case.given(np.ones(zero_points.shape, np.float32), constant=True)
    w = builder.dequantize_linear(case.given(weights, constant=True), scales, zero_points)
    case.check(builder.conv2d(x, w, **CHANNELS_LAST), "conv_winograd_1d_integer")


@settings(max_examples=14)
@given(st.sampled_from([(3, 3), (1, 2), (5, 5)]), st.sampled_from([2, 16, 27, 300]), windows, forms)
def test_depthwise(wasm_context, taps, channels, options, form):
    case = Case(wasm_context)
    x, w = operands(case, (2, 9, 10, channels), (*taps, 1, channels), form)
    y = case.builder.conv2d(x, w, groups=channels, **options, **CHANNELS_LAST)
    check(case, y, form, "conv_depthwise_integer")


@pytest.mark.parametrize("data_type", ["uint8", "int8"])
def test_quantizing_rounds_to_even_saturates_and_takes_nan_as_zero(case, data_type):
    x = case.given(np.float32([[0.25, 0.75, -0.25, -0.75, 1e30, -np.inf, np.nan, 63.3, 1]]))
    coding = scalar(case, 2, 0.5), scalar(case, 2, 3, data_type)
    low, high = np.iinfo(data_type).min, np.iinfo(data_type).max
    expected = np.array([[3, 5, 3, 1, high, low, 3, min(130, high), 5]])
    identity = case.given(np.eye(9, dtype=np.int8), constant=True)
    w = case.builder.dequantize_linear(identity, scalar(case, 2, 2), scalar(case, 2, 0, "int8"))
    in_product = (
        case.builder.dequantize_linear(case.builder.quantize_linear(x, *coding), *coding) @ w
    )
    in_map = case.builder.quantize_linear(x, *coding)
    results = case.context.compute(case.builder.build({"a": in_product, "b": in_map}), case.inputs)
    np.testing.assert_array_equal(results["a"], expected - 3)
    np.testing.assert_array_equal(results["b"], expected)
