"""The forms that exporters give to whole graphs."""

from types import SimpleNamespace

import numpy as np
import onnx
import pytest

import nnapi
from support.onnx_models import normal, parse, reference


def operators(model, **inputs):
    return [node.op for node in model._trace(inputs)[1][0].graph.nodes]


def test_shape_arithmetic_is_folded_in_any_type(load, agrees):
    model = load("""g (float[B,N,6] x) => (float[B,M] y) <double half = {0.5}, int16[1] two = {2}> {
        batch = Shape<end=1>(x)
        rest = Shape<start=1>(x)
        size = ReduceProd(rest)
        wide = Cast<to=11>(size)
        halved = Mul(wide, half)
        narrow = Cast<to=5>(halved)
        doubled = Mul(narrow, two)
        columns = Cast<to=7>(doubled)
        shape = Concat<axis=0>(batch, columns)
        y = Reshape(x, shape)
    }""")
    agrees(model, x=normal(2, 5, 6))
    assert operators(model, x=normal(3, 1, 6)) == ["reshape"]


def test_a_shape_that_no_converter_folds_is_evaluated(load, agrees):
    text = """g (float[N] x) => (float[M] y) <int64 axis = {0}> {
        size = Shape(x)
        repeats = CumSum(size, axis)
        y = Tile(x, repeats)
    }"""
    agrees(load(text), x=normal(3))


def test_unsorted_nodes_and_initializers_listed_as_inputs(load):
    text = "g (float[2] x, float[2] w) => (float[2] y) { y = Mul(h, w) h = Neg(x) }"
    model = load(text, w=np.float32([2, 3]))
    assert list(model.inputs) == ["x"]
    assert model.run({"x": [1, 1], "w": [5, 6]})["y"].tolist() == [-5, -6]
    assert model.run({"x": [1, 1]})["y"].tolist() == [-2, -3]


def test_outputs_that_are_inputs_constants_or_each_other(load, agrees):
    text = """g (float[2] x) => (float[2] x, float[2] w, int64[1] s, float[2] a, float[2] b) {
        s = Shape(x)
        a = Relu(x)
        b = Identity(a)
    }"""
    model = load(text, w=normal(2))
    model.run({"x": normal(2)})["w"][:] = 0
    agrees(model, x=normal(2))


def test_local_functions_with_attributes_and_defaults(load):
    model = load("""g (float[2] x) => (float[2] y) {
            h = local.Twice<slope=0.5>(x)
            y = local.Leak(h)
        }
        <domain: "local", opset_import: ["": 21]>
        Leak <slope: float = 0.1> (x) => (y) { y = LeakyRelu<alpha: float = @slope>(x) }
        <domain: "local", opset_import: ["": 21, "local": 1]>
        Twice <slope> (x) => (y) {
            h = local.Leak<slope: float = @slope>(x)
            y = local.Leak<slope: float = @slope>(h)
        }""")
    np.testing.assert_allclose(model.run({"x": [-80, 3]})["y"], [-2, 3])


def test_if_takes_the_branch_for_the_shape_and_ignores_the_other(load):
    model = load("""g (float[N] x) => (float[M] y) <int64 two = {2}> {
        size = Size(x)
        short = Less(size, two)
        y = If(short) <
            then_branch = a () => (float[M] u) { u = local.Custom(x) },
            else_branch = b () => (float[M] v) { v = Neg(x) }
        >
    }""")
    assert model.run({"x": [1, 2, 3]})["y"].tolist() == [-1, -2, -3]
    with pytest.raises(nnapi.NotSupportedError, match="Custom"):
        model.run({"x": normal(1)})


def test_an_empty_cache_and_an_empty_output(load, agrees):
    model = load("""g (float[1,P,4] past, float[1,1,4] x) => (float[1,T,4] all, float[1,P,4] old) {
        old = Tanh(past)
        all = Concat<axis=1>(old, x)
    }""")
    for length in (0, 2):
        agrees(model, past=normal(1, length, 4), x=normal(1, 1, 4))
    assert list(model.graph({"past": [1, 0, 4]}).inputs) == ["x"]


def test_an_empty_batch_passes_through(load, agrees):
    text = """g (float[B,3,5,5] x) => (float[B,2,3,3] y, float total) {
        h = Conv(x, w)
        y = Softmax(h)
        total = ReduceSum<keepdims=0>(y)
    }"""
    model = load(text, w=normal(2, 3, 3, 3))
    outputs = model.run({"x": normal(0, 3, 5, 5)})
    assert (outputs["y"].shape, outputs["total"]) == ((0, 2, 3, 3), 0)


LAYER_NORM = """g (float[2,3,8] x) => (float[2,3,8] y) <float two = {2}, float epsilon = {0.01}> {
    mean = ReduceMean<axes=[AXIS]>(x)
    centred = Sub(x, mean)
    square = SQUARE
    variance = ReduceMean<axes=[-1]>(square)
    padded = Add(epsilon, variance)
    deviation = Sqrt(padded)
    unit = Div(centred, deviation)
    scaled = Mul(scale, unit)
    y = Add(scaled, bias)
}"""


@pytest.mark.parametrize("square", ["Pow(centred, two)", "Mul(centred, centred)"])
@pytest.mark.parametrize(
    ("axis", "scale", "expected"),
    [
        ("-1", [8], ["layer_normalization"]),
        ("-1", [3, 1], ["layer_normalization", "mul", "add"]),
        ("1", [8], ["reduce_mean", "sub", "mul", "reduce_mean"]),
    ],
)
def test_a_decomposed_layer_norm_becomes_one_operator(load, agrees, square, axis, scale, expected):
    text = LAYER_NORM.replace("AXIS", axis).replace("SQUARE", square)
    model = load(text, opset=13, scale=normal(*scale), bias=normal(8))
    assert operators(model, x=normal(2, 3, 8))[:4] == expected
    agrees(model, x=normal(2, 3, 8))


@pytest.mark.parametrize(
    "product", ["h = Mul(x, gate) y = Mul(h, half)", "h = Mul(half, x) y = Mul(gate, h)"]
)
@pytest.mark.parametrize(("root", "fused"), [(1.4142135, True), (1.42, False)])
def test_a_decomposed_gelu_becomes_one_operator(load, agrees, product, root, fused):
    text = "g (float[9] x) => (float[9] y) { z = Div(x, root) e = Erf(z) gate = Add(e, one) ... }"
    numbers = {"root": root, "one": 1, "half": 0.5}
    model = load(text.replace("...", product), **{k: np.float32(v) for k, v in numbers.items()})
    assert (operators(model, x=normal(9)) == ["gelu"]) == fused
    agrees(model, x=normal(9))


def test_nodes_are_labelled_by_name_or_by_operator_and_output(load):
    model = load("g (float[2] x) => (float[2] y) { [first] h = Mish(x) y = Selu(h) }")
    _, [specialised] = model._trace({"x": normal(2)})
    assert [node.label for node in specialised.graph.nodes] == ["first"] * 3 + ["Selu y"] * 2
    assert specialised.tensors["h"] is specialised.graph.nodes[2].outputs[0]


@pytest.mark.parametrize("name", ['"quoted"', "two\nlines", "nul\0", "名前", "{0}%s\\"])
def test_odd_names_are_only_text(save, backend_context, name):
    model = parse("g (float[N] x) => (float[N] y) { y = Neg(x) }")
    graph, node = model.graph, model.graph.node[0]
    node.name = graph.input[0].type.tensor_type.shape.dim[0].dim_param = name
    node.input[0] = graph.input[0].name = name
    node.output[0] = graph.output[0].name = name * 2
    outputs = nnapi.load_onnx(save(model), backend_context).run({name: [1, 2]})
    assert outputs[name * 2].tolist() == [-1, -2]


def test_a_reversed_chain_deeper_than_pythons_stack(load):
    nodes = " ".join(f"t{n + 1} = Add(t{n}, one)" for n in reversed(range(1200)))
    model = load(f"g (int32[1] t0) => (int32[1] t1200) <int32 one = {{1}}> {{ {nodes} }}")
    assert model.run({"t0": [5]})["t1200"] == 1205


def test_a_sparse_initializer(load):
    model = parse("g (float[2,2] x) => (float[2,2] y) { y = Add(x, w) }")
    values = onnx.numpy_helper.from_array(np.float32([5, 6]), "w")
    positions = onnx.numpy_helper.from_array(np.int64([1, 2]))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, positions, [2, 2]))
    assert load(model).run({"x": np.ones((2, 2), "float32")})["y"].tolist() == [[1, 6], [7, 1]]


@pytest.mark.parametrize("form", ["dynamic", "QDQ", "QOperator"])
def test_what_onnx_runtimes_quantizer_writes(save, wasm, tmp_path, form):
    from onnxruntime import quantization

    text = """g (float[1,3,8,8] x) => (float[1,16,6,5] y) {
        h = Conv(x, filters, bias)
        y = MatMul(h, w)
    }"""
    source = save(text, filters=normal(16, 3, 3, 3), bias=normal(16), w=normal(6, 5))
    inputs, path = {"x": normal(1, 3, 8, 8)}, tmp_path / "quantized.onnx"
    if form == "dynamic":
        quantization.quantize_dynamic(source, path, weight_type=quantization.QuantType.QUInt8)
    else:
        batches = iter([inputs])
        reader = SimpleNamespace(get_next=lambda: next(batches, None))
        layout = quantization.QuantFormat[form]
        quantization.quantize_static(source, path, reader, layout, per_channel=True)
    expected = reference(path, inputs)["y"]
    actual = nnapi.load_onnx(path, wasm).run(inputs)["y"]
    assert np.linalg.norm(actual - expected) < 2e-3 * np.linalg.norm(expected)
