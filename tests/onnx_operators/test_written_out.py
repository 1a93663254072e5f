"""Normalizations that exporters write as arithmetic, whose squares overflow float16."""

import numpy as np
import pytest

import nnapi
from support.onnx_models import assert_same, normal, parse, reference

MEAN = "ReduceMean<axes=[-1]>"
MEAN_SQUARE = f"square = Pow(x, two) variance = {MEAN}(square) padded = Add(variance, epsilon)"
RMS_NORMS = {
    "divided": f"{MEAN_SQUARE} root = Sqrt(padded) y = Div(x, root)",
    "torchscript": f"{MEAN_SQUARE} root = Sqrt(padded) k = Div(one, root) y = Mul(x, k)",
    "dynamo": f"{MEAN_SQUARE} root = Sqrt(padded) k = Reciprocal(root) y = Mul(k, x)",
    "power": f"{MEAN_SQUARE} k = Pow(padded, minus_half) y = Mul(x, k)",
    "converted-t5": f"""a = Cast<to=10>(x) square = Mul(a, a) variance = {MEAN}(square)
        padded = Add(epsilon, variance) root = Sqrt(padded) k = Div(one, root)
        b = Cast<to=10>(x) y = Mul(b, k)""",
}
CENTRED = f"mean = {MEAN}(x) centred = Sub(x, mean)"
DEVIATION = "padded = Add(variance, epsilon) root = Sqrt(padded)"
VARIANCE = f"{CENTRED} square = Mul(centred, centred) variance = {MEAN}(square) {DEVIATION}"
FACTOR = "inverse = Reciprocal(root) k = Mul(inverse, scale)"
KERAS = "scaled = Mul(x, k) moved = Mul(mean, k) shift = Sub(bias, moved) y = Add(scaled, shift)"
LAYER_NORMS = {
    "torchscript": f"""{CENTRED} square = Pow(centred, two) variance = {MEAN}(square) {DEVIATION}
        unit = Div(centred, root) scaled = Mul(unit, scale) y = Add(scaled, bias)""",
    "keras": f"{VARIANCE} {FACTOR} {KERAS}",
    "keras-pooled": f"{VARIANCE} {FACTOR} {KERAS}".replace(MEAN, "GlobalAveragePool"),
    "keras-3": f"""{VARIANCE} {FACTOR} minus = Neg(mean) moved = Mul(minus, k)
        shift = Add(moved, bias) scaled = Mul(x, k) y = Add(scaled, shift)""",
    "flax": f"""{CENTRED} square = Mul(x, x) moment = {MEAN}(square) squared = Mul(mean, mean)
        difference = Sub(moment, squared) variance = Max(zero, difference) {DEVIATION} {FACTOR}
        scaled = Mul(centred, k) y = Add(scaled, bias)""",
}
NUMBERS = {"zero": 0, "one": 1, "two": 2, "minus_half": -0.5, "epsilon": 1e-5}
SCALE, BIAS = normal(2, 64, dtype="float16")


def written(body, data_type="float16", **others):
    name = {"float16": "float16", "float32": "float"}[data_type]
    numbers = {key: np.full([1], value, data_type) for key, value in NUMBERS.items()}
    numbers |= {"scale": SCALE.astype(data_type), "bias": BIAS.astype(data_type), **others}
    return parse(f"g ({name}[] x) => ({name}[] y) {{ {body} }}", opset=13, **numbers)


def operators(model, x):
    return [node.op for node in model._translator.static_graph({"x": x.shape}).graph.nodes]


def with_outlier():
    x = normal(2, 3, 64, dtype="float16")
    x[:, :, 5] = 400
    return x


def check(model, x, expected):
    np.testing.assert_allclose(model.run({"x": x})["y"], expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("form", RMS_NORMS)
def test_rms_norm_of_a_large_value(backend_context, form):
    x, model = with_outlier(), nnapi.load_onnx(written(RMS_NORMS[form]), backend_context)
    exact = x.astype(float)
    check(model, x, exact / np.sqrt((exact**2).mean(-1, keepdims=True) + 1e-5))
    assert operators(model, x)[-7:] == ["cast", "mul", "reduce_mean", "add", "sqrt", "div", "cast"]


@pytest.mark.parametrize("form", LAYER_NORMS)
def test_layer_norm_of_a_large_value(backend_context, form):
    x, model = with_outlier(), nnapi.load_onnx(written(LAYER_NORMS[form]), backend_context)
    centred = x - x.mean(-1, float, keepdims=True)
    check(model, x, centred / np.sqrt(centred.var(-1, keepdims=True) + 1e-5) * SCALE + BIAS)
    assert operators(model, x) == ["layer_normalization"]


def test_a_root_mean_square_is_right_whatever_uses_it(backend_context):
    model = nnapi.load_onnx(written(f"{MEAN_SQUARE} y = Sqrt(padded)"), backend_context)
    x = with_outlier()
    check(model, x, np.sqrt((x.astype(float) ** 2).mean(-1, keepdims=True)))
    assert model.run({"x": x[:0]})["y"].shape == (0, 3, 1)


@pytest.mark.parametrize(
    ("body", "changes"),
    [
        (RMS_NORMS["divided"], {"epsilon": np.full((1, 1, 1, 1), 0.1, "float32")}),
        (RMS_NORMS["divided"], {"epsilon": np.float32([[0.1], [0.2], [0.3]])}),
        (RMS_NORMS["divided"], {"two": np.float32(4)}),
        (RMS_NORMS["torchscript"], {"one": np.float32(3)}),
        (RMS_NORMS["divided"].replace("y = Div(x,", "z = Neg(x) y = Div(z,"), {}),
        (LAYER_NORMS["keras"].replace("Mul(mean, k)", "Mul(mean, inverse)"), {}),
        (LAYER_NORMS["keras"].replace("Sub(bias, moved)", "Sub(moved, bias)"), {}),
    ],
)
def test_what_only_looks_like_a_normalization_keeps_its_meaning(wasm, body, changes):
    model, inputs = written(body, data_type="float32", **changes), {"x": normal(2, 3, 64)}
    assert_same(nnapi.load_onnx(model, wasm).run(inputs), reference(model, inputs))
