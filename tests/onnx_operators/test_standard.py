"""ONNX's own operators, on values and shapes that its node tests leave out."""

import numpy as np
import pytest

import nnapi
from support.onnx_models import assert_same, normal, one_node, parse, reference


def run(context, model, **inputs):
    return nnapi.load_onnx(model, context).run(inputs)


def any_floats(count, seed, data_type, subnormal):
    """Finite values with every exponent."""
    width = np.dtype(data_type).itemsize
    values = np.frombuffer(np.random.default_rng(seed).bytes(count * width), data_type)
    usable = np.isfinite(values) & (subnormal | (np.abs(values) > 1e-30))
    return np.where(usable, values, np.ones_like(values))


@pytest.mark.parametrize(("name", "data_type"), [("float", "float32"), ("float16", "float16")])
def test_a_float_remainder_is_exact(backend_context, name, data_type):
    info, subnormal = np.finfo(data_type), backend_context.backend != "webgpu"
    edges = [0, -0.0, 1, 6, -6, 0.1, 0.2, -0.3, 2, 4 - 2 * info.eps, info.max, np.inf, np.nan]
    pairs = np.meshgrid(*[np.array([*edges, info.smallest_subnormal * subnormal], data_type)] * 2)
    x, y = (
        np.concatenate([it.ravel(), any_floats(5000, seed, data_type, subnormal)])
        for seed, it in enumerate(pairs)
    )
    model = parse(f"g ({name}[n] x, {name}[n] y) => ({name}[n] z) {{ z = Mod<fmod=1>(x, y) }}")
    with np.errstate(invalid="ignore"):
        expected = np.fmod(x, y)
    actual = run(backend_context, model, x=x, y=y)["z"]
    np.testing.assert_array_equal(actual, expected, strict=True)
    zeros = expected == 0
    np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros]))


@pytest.mark.parametrize("data_type", ["int16", "uint16"])
def test_bit_operations_on_16_bits(backend_context, data_type):
    x, y = np.frombuffer(np.random.default_rng(0).bytes(128), data_type).reshape(2, -1)
    text = "g (T[32] x, T[32] y) => (T[32] z) { z = BitwiseXor(x, y) }".replace(
        "T[", f"{data_type}["
    )
    assert_same(run(backend_context, parse(text), x=x, y=y), {"z": x ^ y})


@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_ranks_nan_above_everything(backend_context, largest):
    nan, inf = np.nan, np.inf
    x = np.float32([[nan, 3, inf, -inf, nan, 1, inf], [nan, nan, nan, nan, nan, nan, 2]])
    text = f"""g (float[2,7] x) => (float[2,7] values, int64[2,7] places) <int64[1] k = {{7}}> {{
        values, places = TopK<largest={largest}>(x, k) }}"""
    places = [
        [[3, 5, 1, 2, 6, 0, 4], [6, 0, 1, 2, 3, 4, 5]],
        [[0, 4, 2, 6, 1, 5, 3], [0, 1, 2, 3, 4, 5, 6]],
    ][largest]
    expected = {"values": np.take_along_axis(x, np.array(places), 1), "places": np.array(places)}
    assert_same(run(backend_context, parse(text), x=x), expected)


@pytest.mark.parametrize("onesided", [0, 1])
def test_stft_of_a_signal_without_an_axis_for_its_parts(backend_context, onesided):
    signal, window = normal(2, 64), np.hanning(16).astype(np.float32)
    text = f"""g (float[2,64] x) => (float[] y) <int64 step = {{8}}> {{
        y = STFT<onesided={onesided}>(x, step, window) }}"""
    frames = np.lib.stride_tricks.sliding_window_view(signal, 16, 1)[:, ::8] * window
    spectra = (np.fft.rfft if onesided else np.fft.fft)(frames)
    expected = {"y": np.stack([spectra.real, spectra.imag], -1).astype(np.float32)}
    assert_same(run(backend_context, parse(text, window=window), x=signal), expected)


@pytest.mark.parametrize(("name", "data_type"), [("float", "float32"), ("float16", "float16")])
def test_mean_variance_normalization_far_from_zero(backend_context, name, data_type):
    x = (normal(2, 3, 4, 5) * 4 + 300).astype(data_type)
    model = parse(f"g ({name}[2,3,4,5] x) => ({name}[] y) {{ y = MeanVarianceNormalization(x) }}")
    centred = x - x.mean((0, 2, 3), float, keepdims=True)
    expected = (centred / centred.std((0, 2, 3), keepdims=True)).astype(data_type)
    assert_same(run(backend_context, model, x=x), {"y": expected}, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(("op", "outputs"), [("LayerNormalization", 3), ("RMSNormalization", 1)])
def test_float16_normalizations_of_a_large_value(backend_context, op, outputs):
    x = normal(2, 3, 16, dtype="float16") * 200
    model, inputs = one_node(op, [x, normal(3, 16, dtype="float16")], outputs, opset=23, axis=1)
    assert_same(run(backend_context, model, **inputs), reference(model, inputs), 2e-3, 1e-4)
