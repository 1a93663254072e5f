"""Narrow weights, integer products and attention, in the forms that have code of their own."""

import numpy as np
import pytest

from support.webgpu import backend_of, build, check, normal
from support.webgpu_cases import CASES, blocks, coding, times


@pytest.mark.parametrize("name", CASES)
def test_case(gpu, name):
    kernels, function, arrays = CASES[name]
    assert [kernel.split()[0] for kernel in check(gpu, function, *arrays)] == kernels


def test_narrow_weights_take_little_more_than_their_codes(gpu):
    before = backend_of(gpu).counters()["live_bytes"]
    product = times(blocks, "uint4", 512, 1024, 32, symmetric=True)
    with build(gpu, product, normal(2, 1024))[0]:
        taken = backend_of(gpu).counters()["live_bytes"] - before
    codes_and_scales = 512 * 1024 // 2 + 512 * 32 * 4
    assert codes_and_scales <= taken < 1.15 * codes_and_scales


def test_float16_weights_keep_their_subnormals_and_infinities(gpu):
    weights = np.zeros((131, 35), np.float16)
    weights[0, :3] = 2.0**-24, -(2.0**-15), np.inf

    def product(builder, x):
        return x @ builder.cast(builder.constant(weights), "float32")

    graph, inputs = build(gpu, product, np.ones((1, 131), np.float32))
    np.testing.assert_array_equal(gpu.compute(graph, inputs)["y"][0], weights[0])


def test_an_integer_product_quantizes_ties_as_a_division_does(gpu):
    scale = np.float32(0.03)
    ties = (np.arange(-130, 140, dtype=np.float32) + 0.5) * scale
    near = [ties, np.nextafter(ties, 99), np.nextafter(ties, -99)]
    x = np.concatenate([*near, [np.nan, np.inf, -np.inf, 3e38, 0, 0]], dtype=np.float32)

    def through_identity(builder, x):
        parameters = coding(builder, x, scale, 120)
        quantized = builder.dequantize_linear(builder.quantize_linear(x, *parameters), *parameters)
        identity = builder.constant(np.eye(12, dtype=np.uint8))
        return quantized @ builder.dequantize_linear(identity, *coding(builder, x, 1, 0))

    assert "integer" in check(gpu, through_identity, x.reshape(-1, 12))[0]


@pytest.mark.parametrize("size", [384, 70_001])
def test_layer_norm_of_a_constant_row_is_zero(gpu, size):
    rows = np.repeat(np.array([[3.3], [-1e4], [0.1]], np.float32), size, axis=1)
    graph, inputs = build(gpu, lambda b, x: b.layer_normalization(x, epsilon=1e-12), rows)
    assert not gpu.compute(graph, inputs)["y"].any()


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64"])
def test_integers_become_the_even_float_on_a_tie(gpu, dtype):
    bits = np.iinfo(dtype).max.bit_length()
    values = [
        sign * ((1 << top) + (odd << top - 24) + nudge)
        for sign in ((1, -1) if dtype[0] == "i" else (1,))
        for top in range(24, bits)
        for odd in (1, 3)
        for nudge in (-1, 0, 1)
    ]
    graph, inputs = build(gpu, lambda b, x: b.cast(x, "float32"), np.array(values, dtype))
    np.testing.assert_array_equal(gpu.compute(graph, inputs)["y"], inputs["x0"].astype(np.float32))


@pytest.mark.parametrize("shape", [(1023, 1024), (349_500, 3), (25_573, 41), (1025, 1024)], ids=str)
def test_windows_are_placed_exactly_up_to_a_million_pixels_and_beyond(gpu, shape):
    """Up to there, an index is divided by way of floats."""
    pixels = np.arange(np.prod(shape), dtype=np.float32).reshape(1, 1, *shape)

    def pool(builder, x):
        return builder.max_pool2d(x, window_dimensions=[2, 2], padding=[1, 0, 1, 0])

    graph, inputs = build(gpu, pool, pixels)
    with graph:
        np.testing.assert_array_equal(gpu.compute(graph, inputs)["y"], pixels)
