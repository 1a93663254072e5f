"""Attributes and opsets that ONNX's node tests leave out, against ONNX Runtime."""

import itertools

import numpy as np
import pytest

import nnapi
from support.onnx_models import assert_same, integers, normal, one_node, reference

IMAGE = normal(2, 4, 7, 10)
CUBE = normal(2, 4, 5, 6, 5)
ROW = normal(2, 4, 11)
BYTES = integers(0, 256, 2, 3, 6, 7, dtype="uint8")
FLAGS = integers(0, 2, 3, 4, dtype="bool")
WIDE = np.float32([-3e30, -80, -1.5, -1, -0.3, -1e-9, 0, 1e-9, 0.2, 0.99, 1, 7, 89, 3e30])


def case(op, *arguments, **options):
    shown = ",".join(f"{name}={value}" for name, value in options.items())
    return pytest.param(op, arguments, options, id=f"{op}({shown})".replace(" ", ""))


def convolutions():
    for x, kernel in ((ROW, [3]), (IMAGE, [2, 3]), (CUBE, [3, 2, 2])):
        rank = len(kernel)
        for options in (
            {"strides": [2] * rank, "auto_pad": "SAME_LOWER"},
            {"strides": [2] * rank, "auto_pad": "SAME_UPPER"},
            {"dilations": [2] * rank, "pads": [1] * rank + [2] * rank},
            {"strides": [3] * rank, "pads": [0] * rank + [1] * rank},
        ):
            yield case("Conv", x, normal(6, 2, *kernel), normal(6), group=2, **options)
            yield case("ConvTranspose", x, normal(4, 3, *kernel), normal(6), group=2, **options)
    w = normal(4, 3, 3, 3)
    yield case("ConvTranspose", IMAGE, w, strides=[2, 3], output_padding=[1, 2], pads=[1, 0, 0, 1])
    yield case("ConvTranspose", IMAGE, w, strides=[2, 2], output_shape=[14, 18])


def pools():
    for x, ceil_mode in itertools.product((ROW, IMAGE, CUBE), (0, 1)):
        rank = x.ndim - 2
        window = {"kernel_shape": [3] * rank, "strides": [2] * rank, "ceil_mode": ceil_mode}
        window["pads"] = [1] * 2 * rank
        yield case("MaxPool", x, outputs=2, storage_order=ceil_mode, **window)
        yield case("AveragePool", x, **window)
        yield case("AveragePool", x, count_include_pad=1, **window)
        yield case("LpPool", x, p=3, **window)
    yield case("MaxPool", BYTES, kernel_shape=[2, 2], dilations=[2, 1])


def resizes():
    transformations = ("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel")
    for mode, transformation in itertools.product(("nearest", "linear", "cubic"), transformations):
        options = {"mode": mode, "coordinate_transformation_mode": transformation}
        yield case("Resize", IMAGE, None, [1, 1, 2.0, 3.0], **options)
        yield case("Resize", IMAGE, None, [1, 1, 1.7, 0.7], **options)
        yield case("Resize", IMAGE, None, None, [2, 4, 3, 17], **options)
    yield case("Resize", BYTES, None, [1, 1, 2.0, 2.0], nearest_mode="floor")
    yield case("Resize", CUBE, None, [1, 1, 2.0, 1.5, 2.0], mode="linear")
    yield case("Resize", IMAGE, [1, 1, 0.6, 2.0], opset=10)
    yield case("Upsample", IMAGE, scales=[1.0, 1.0, 2.0, 2.0], mode="linear", opset=7)


def recurrent():
    x, lengths = normal(5, 3, 2), np.int32([5, 2, 3])
    for op, gates, count in (("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3)):
        for direction, ways in (("reverse", 1), ("bidirectional", 2)):
            weights = (
                normal(ways, gates * 4, 2),
                normal(ways, gates * 4, 4),
                normal(ways, gates * 8),
            )
            options = {"direction": direction, "hidden_size": 4, "outputs": 3 if gates == 4 else 2}
            yield case(op, x, *weights, None, normal(ways, 3, 4), **options)
            yield case(op, x, *weights, lengths, normal(ways, 3, 4), clip=0.7, **options)
            activations = ["HardSigmoid", "Softsign", "Tanh"][:count] * ways
            parameters = {"activation_alpha": [0.3] * ways, "activation_beta": [0.4] * ways}
            yield case(op, x, *weights, activations=activations, **parameters, **options)
        if op == "GRU":
            yield case(op, x, *weights, linear_before_reset=1, **options)
            yield case(op, x, *weights, lengths, linear_before_reset=1, **options)
    yield case(op, x, *weights, None, None, normal(2, 3, 4), normal(2, 12), **options)
    yield case(op, x, *weights, input_forget=1, **options)


def quantized():
    """Sums of the largest products pass 2**24, where float32 is no longer exact."""
    left, right = (integers(250, 256, *it, dtype="uint8") for it in ((2, 3, 901), (901, 5)))
    yield case("MatMulInteger", left, right)
    yield case("MatMulInteger", left, right, np.array(1, "uint8"), integers(0, 3, 5, dtype="uint8"))
    image, w = (integers(250, 256, *it, dtype="uint8") for it in ((1, 202, 4, 4), (4, 101, 3, 3)))
    yield case("ConvInteger", image, w, np.uint8(2), group=2, pads=[1, 1, 1, 1])
    scales = np.abs(normal(2, 4, 7, 3)) / 50 + 0.01
    zeros = integers(-9, 9, 2, 4, 7, 3, dtype="int8")
    yield case("QuantizeLinear", IMAGE, scales, zeros, axis=3, block_size=4)
    yield case("DequantizeLinear", BYTES, normal(7), integers(0, 9, 7, dtype="uint8"), axis=-1)
    yield case("DynamicQuantizeLinear", IMAGE, outputs=3)


def others():
    for equation, *shapes in (
        ("bhqd,bhkd->bhqk", (2, 3, 4, 5), (2, 3, 6, 5)),
        ("...ij,...jk", (2, 1, 3, 4), (2, 5, 4, 2)),
        ("ij,jk,kl->li", (2, 3), (3, 4), (4, 5)),
        ("bii->bi", (2, 4, 4)),
        ("ba", (2, 3)),
        ("i,j->ij", (3,), (4,)),
        ("ij,k->", (2, 3), (4,)),
    ):
        yield case("Einsum", *(normal(*shape) for shape in shapes), equation=equation)
    for mode in ("constant", "edge", "reflect", "wrap"):
        yield case("Pad", IMAGE, [0, 1, 2, 3, 0, 0, 3, 1], mode=mode)
    yield case("Pad", IMAGE, [0, -1, 2, 0, 0, 0, -3, 1], np.array(7, "float32"))
    yield case("Slice", IMAGE, [-1, 8], [-(2**63), 1], [1, 3], [-1, -3])
    yield case("Slice", IMAGE, [-99], [-(2**63)], [2], [-1])
    yield case("TopK", np.float32([[-np.inf, 2, -np.inf, 2, -np.inf]]), [4], outputs=2)
    yield case("GatherElements", IMAGE, integers(-7, 7, 1, 3, 9, 4), axis=2)
    for reduction in ("add", "mul", "max"):
        places = integers(-4, 4, 1, 9, 5)
        yield case("ScatterElements", ROW, places, normal(1, 9, 5), axis=1, reduction=reduction)
        yield case("ScatterND", IMAGE, integers(-2, 2, 5, 2), normal(5, 7, 10), reduction=reduction)
    yield case("Det", normal(3, 5, 5))
    yield case("Compress", IMAGE, [True, False, True], axis=1)
    yield case("MatMul", integers(-9, 9, 2, 3, 4), integers(-9, 9, 4))
    yield case("ReduceMean", integers(-9, 9, 3, 4, dtype="int32"), [1])
    yield case("Concat", FLAGS, FLAGS, axis=0)
    yield case("Cast", np.float32([0, 0.5, -256, np.nan]), to=9)
    yield case("Cast", FLAGS, to=1)


def early_opsets():
    yield case("Softmax", IMAGE, axis=2, opset=11)
    yield case("LogSoftmax", IMAGE, opset=11)
    yield case("Hardmax", IMAGE, opset=11)
    yield case("Clip", IMAGE, min=-0.5, opset=6)
    yield case("Pad", ROW, pads=[0, 1, 0, 0, 0, 2], value=3.0, opset=7)
    yield case("Slice", IMAGE, starts=[1], ends=[-1], axes=[2], opset=9)
    yield case("Split", ROW, split=[3, 8], axis=-1, outputs=2, opset=11)
    yield case("Unsqueeze", ROW, axes=[-1, 0], opset=11)
    yield case("ReduceSum", ROW, axes=[0, 2], keepdims=0, opset=11)
    yield case("TopK", ROW, k=3, outputs=2, opset=9)
    yield case("Dropout", ROW, ratio=0.3, opset=10)


FAMILIES = (convolutions, pools, resizes, recurrent, quantized, others, early_opsets)


@pytest.mark.parametrize(("op", "arguments", "options"), [it for f in FAMILIES for it in f()])
def test_a_node_agrees_with_onnx_runtime(load, agrees, op, arguments, options):
    model, inputs = one_node(op, arguments, **options)
    agrees(load(model), **inputs)


@pytest.mark.parametrize("op", ["Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cosh", "Sinh"])
def test_a_composed_function_is_accurate_over_its_whole_range(save, backend_context, op):
    with np.errstate(all="ignore"):
        exact = getattr(np, op.lower())(WIDE.astype(np.float64)).astype(np.float32)
    defined = ~np.isnan(exact)
    model, inputs = one_node(op, [WIDE[defined]])
    actual = nnapi.load_onnx(save(model), backend_context).run(inputs)
    assert_same(actual, {"y0": exact[defined]}, rtol=2e-5, atol=0)


def test_a_float16_model(save, backend_context):
    text = """g (float16[2,8] x) => (float16[2,8] y) {
        h = Gemm<transB=1>(x, w, bias)
        n = LayerNormalization(h, bias)
        y = Softmax(n)
    }"""
    path = save(text, w=normal(8, 8, dtype="float16"), bias=normal(8, dtype="float16"))
    inputs = {"x": normal(2, 8, dtype="float16")}
    actual = nnapi.load_onnx(path, backend_context).run(inputs)
    assert_same(actual, reference(path, inputs), rtol=1e-2, atol=0)
