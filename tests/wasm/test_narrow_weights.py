"""Products and lookups that decode float16 and quantized weights as they go."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nnapi
from support.wasm import CHANNELS_LAST, Case, endings, finish


def dequantized(case, shape, data_type, block_shape, has_zero_points=True, scale_type="float32"):
    """Scales are powers of two, so that sums of small whole numbers stay exact."""
    blocks = [size // block for size, block in zip(shape, block_shape, strict=True)]
    scales = case.given((2.0 ** case.integers(-2, 1, blocks)).astype(scale_type), constant=True)
    zero_points = case.codes(blocks, data_type, constant=True, is_uniform=not has_zero_points)
    codes = case.codes(shape, data_type, constant=True)
    weights = case.builder.dequantize_linear(codes, scales, zero_points)
    return weights if scale_type == "float32" else case.builder.cast(weights, "float32")


def halves(case, *shape):
    return case.builder.cast(case.random(*shape, constant=True, data_type="float16"), "float32")


rows = st.sampled_from([1, 1, 2, 7, 171])
columns = st.sampled_from([3, 8, 33, 70])


@settings(max_examples=20)
@given(
    rows=rows,
    depth_and_block=st.sampled_from([(16, 16), (96, 32), (128, 128), (1344, 64)]),
    columns=columns,
    data_type=st.sampled_from(["uint4", "int4", "uint8", "int8"]),
    has_zero_points=st.booleans(),
    scale_type=st.sampled_from(["float32", "float16"]),
    is_transposed=st.booleans(),
    ending=endings,
)
def test_blocks(
    wasm_context,
    rows,
    depth_and_block,
    columns,
    data_type,
    has_zero_points,
    scale_type,
    is_transposed,
    ending,
):
    case, (depth, block) = Case(wasm_context), depth_and_block
    order = slice(None, None, -1 if is_transposed else 1)
    shapes = (depth, columns)[order], (block, 1)[order]
    b = dequantized(case, shapes[0], data_type, shapes[1], has_zero_points, scale_type)
    y = case.random(rows, depth) @ (case.builder.transpose(b) if is_transposed else b)
    kernel = f"{'matvec' if rows == 1 else 'matmul'}_{data_type[-1]}bit"
    case.check(finish(case, y, ending), kernel, rtol=2e-6, atol=1e-30)


@settings(max_examples=12)
@given(
    rows, st.sampled_from([1, 6, 7, 641]), columns, st.sampled_from(["float16", "8bit"]), endings
)
def test_depths_that_end_within_a_word(wasm_context, rows, depth, columns, kind, ending):
    case, shape = Case(wasm_context), (depth, columns)
    b = halves(case, *shape) if kind == "float16" else dequantized(case, shape, "int8", (depth, 1))
    case.check(finish(case, case.random(rows, depth) @ b, ending), rtol=2e-6, atol=1e-30)


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")  # signalling NaNs
@pytest.mark.parametrize(("rows", "kernel"), [(1, "matvec_float16"), (2, "matmul_float16")])
def test_every_float16_is_decoded_exactly(case, rows, kernel):
    every = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    b = np.zeros((2, 2, every.size), np.float16)
    b[0, 0] = b[1, 1] = every
    b = case.builder.cast(case.given(b.reshape(2, -1), constant=True), "float32")
    case.check(case.given(np.ones((rows, 2), np.float32)) @ b, kernel)


@pytest.mark.filterwarnings("ignore:invalid value encountered")
@pytest.mark.parametrize("step", range(4))
def test_every_float16_is_decoded_exactly_among_normal_ones(case, step):
    """Normal numbers have a quicker way, which is chosen for four steps of a panel at a time."""
    b = np.ones((4, 1 << 16, 9), np.float16)  # so that each is alone, and comes in every lane
    b[step, :, 0] = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    b = case.builder.cast(case.given(b.reshape(4, -1), constant=True), "float32")
    case.check(case.given(np.eye(4, dtype=np.float32)[[step, step]]) @ b, "matmul_float16")


@pytest.mark.parametrize("kind", ["float16", "8bit"])
@pytest.mark.parametrize(("depth", "columns"), [(40, 1001), (700, 421)])
def test_one_thread_takes_neighbouring_blocks_together(kind, depth, columns):
    with nnapi.create_context("wasm", threads=1) as context:
        case, shape = Case(context), (depth, columns)
        b = halves(case, *shape) if kind == "float16" else dequantized(case, shape, "int8", shape)
        case.check(finish(case, case.random(2, 11, depth) @ b, "bias residual"), f"matmul_{kind}")


@pytest.mark.parametrize("kind", ["float16", "8bit"])
@pytest.mark.parametrize(
    ("taps", "channels", "groups"), [((3, 3), 3, 1), ((19, 19), 3, 1), ((2, 3), 131, 2)]
)
def test_convolutions(case, kind, taps, channels, groups):
    shape = (*taps, channels, 26)
    w = halves(case, *shape) if kind == "float16" else dequantized(case, shape, "int8", shape)
    x = case.random(1, 20, 19, channels * groups)
    y = case.builder.conv2d(x, w, groups=groups, padding=[1, 0, 2, 1], **CHANNELS_LAST)
    case.check(finish(case, y, "bias residual clamp"), f"conv_{kind}")


@pytest.mark.parametrize("kind", ["float16", "8bit"])
def test_narrow_filters_keep_winograd_and_stay_small(case, kind):
    shape = (3, 3, 64, 64)
    w = halves(case, *shape) if kind == "float16" else dequantized(case, shape, "int8", shape)
    before = case.context.info["weight_bytes"]
    y = case.builder.conv2d(case.normal(1, 10, 10, 64), w, **CHANNELS_LAST)
    case.check(y, "conv_winograd_2x2", atol=0.01)
    assert case.context.info["weight_bytes"] - before < 2.5 * np.prod(shape)


@pytest.mark.parametrize("kind", ["float16", "8bit"])
def test_narrow_filters_along_one_axis_keep_winograd_and_stay_small(case, kind):
    shape = (1, 7, 132, 76)
    w = halves(case, *shape) if kind == "float16" else dequantized(case, shape, "int8", shape)
    before = case.context.info["weight_bytes"]
    signal = np.random.default_rng(0).standard_normal((1, 1, 206, 132), np.float32) / 64
    signal[:, :, 90:120] = 0  # beside which tiles are convolved directly
    y = case.builder.conv2d(case.given(signal), w, **CHANNELS_LAST)
    case.check(y, f"conv_winograd_1d_{kind}", atol=1e-3)
    assert case.context.info["weight_bytes"] - before < 2.5 * np.prod(shape)


@pytest.mark.parametrize("data_type", ["uint4", "int8"])
def test_an_embedding_shares_its_weights_with_a_tied_product(case, data_type):
    table = dequantized(case, (43, 1056), data_type, (1, 32))
    before = case.context.info["weight_bytes"]
    looked_up = case.builder.gather(table, case.given(np.int32([42, 0, 13, 7])))
    y = case.builder.concat([looked_up, case.random(4, 1056) @ case.builder.transpose(table)], 1)
    case.check(y, f"lookup_{data_type[-1]}bit")
    assert case.context.info["weight_bytes"] - before < 1.5 * 43 * 1056 * int(data_type[-1]) / 8


@settings(max_examples=10)
@given(
    rows=st.sampled_from([1, 4, 11]),
    depth_and_block=st.sampled_from([(32, 32), (192, 64), (1536, 32)]),
    columns=columns,
    has_zero_points=st.booleans(),
    ending=endings,
)
def test_rounded_activations(wasm_context, rows, depth_and_block, columns, has_zero_points, ending):
    """Each run of these activations is whole numbers up to 127, so rounding changes nothing."""
    case, (depth, block) = Case(wasm_context), depth_and_block
    x = case.integers(-127, 128, (rows, depth // 32, 32)).astype(np.float32)
    x[..., 5] = -127
    x[-1, 0] = 127  # the largest dot product
    x[:, 1::3] *= 0.5
    x[:, 2::7] = 0
    b = dequantized(case, (depth, columns), "uint4", (block, 1), has_zero_points)
    y = case.builder.matmul(case.given(x.reshape(rows, depth)), b)
    nodes = case.builder._recording().nodes
    nodes[-1] = dataclasses.replace(nodes[-1], may_quantize=True)
    case.check(finish(case, y, ending), "matmul_rounded_4bit", rtol=2e-6, atol=1e-30)
