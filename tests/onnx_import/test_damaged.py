"""Damaged files give one of our errors, quickly, and never another exception."""

import contextlib

import numpy as np
import onnx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import nnapi
from nnapi._onnx.converters import CONVERTERS
from support.onnx_models import normal, parse
from support.processes import script

MODEL = parse(
    """g (float[1,2,4,4] x) => (float[1,8] y)
        <int64[2] shape = {1, -1}, int64[8] pads = {0,0,1,1,0,0,1,1}, bool yes = {1}> {
        padded = Pad<mode="reflect">(x, pads)
        h = Conv<strides=[1,1], group=1>(padded, w)
        pooled = MaxPool<kernel_shape=[2,2], strides=[2,2]>(h)
        row = Reshape(pooled, shape)
        leaked = local.Leak<slope=0.5>(row)
        normed = MeanVarianceNormalization<axes=[1]>(leaked)
        y = If(yes) <
            then_branch = a () => (float[1,8] u) { u = Softmax<axis=1>(normed) },
            else_branch = b () => (float[1,8] v) { v = Neg(normed) }
        >
    }
    <domain: "local", opset_import: ["": 21]>
    Leak <slope> (x) => (y) { y = LeakyRelu<alpha: float = @slope>(x) }""",
    w=normal(2, 2, 3, 3),
)
BYTES = MODEL.SerializeToString()
FUNCTION = '<domain: "local", opset_import: ["": 21, "local": 1]> '

many_examples = settings(
    max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


def run_or_refuse(path, context):
    with contextlib.suppress(nnapi.OperationError, nnapi.NotSupportedError):
        model = nnapi.load_onnx(path, context)
        if model.inputs == {"x": ((1, 2, 4, 4), "float32")}:
            try:
                assert list(model.run({"x": normal(1, 2, 4, 4)})) == list(model.outputs)
            except TypeError as error:  # the damage has made the input's values decide a shape
                assert model._runner.has_cuts or model._runner.root.keys.deciding
                assert "does not take these inputs" in str(error)


def test_the_model_runs_before_it_is_damaged(load, agrees):
    agrees(load(MODEL), x=normal(1, 2, 4, 4))


def test_every_truncation_is_an_error(tmp_path, wasm):
    path = tmp_path / "cut.onnx"
    for length in range(len(BYTES)):
        path.write_bytes(BYTES[:length])
        with pytest.raises((nnapi.OperationError, nnapi.NotSupportedError)):
            nnapi.load_onnx(path, wasm)


@many_examples
@given(st.dictionaries(st.integers(0, len(BYTES) - 1), st.integers(0, 255), min_size=1, max_size=2))
def test_changed_bytes(tmp_path, wasm, changes):
    path = tmp_path / "changed.onnx"
    path.write_bytes(bytes(changes.get(position, byte) for position, byte in enumerate(BYTES)))
    run_or_refuse(path, wasm)


@many_examples
@given(st.data())
def test_changed_nodes(save, wasm, data):
    model = onnx.ModelProto.FromString(BYTES)
    nodes = model.graph.node
    node = nodes[data.draw(st.integers(0, len(nodes) - 1))]
    names = st.sampled_from(["", "x", "w", "shape", "nowhere", *(it.output[0] for it in nodes)])
    numbers = st.sampled_from([-(2**63), -5, -1, 0, 1, 3, 2**31, 2**63 - 1])
    match data.draw(st.sampled_from(["operator", "inputs", "outputs", "numbers"])):
        case "operator":
            node.op_type = data.draw(st.sampled_from(sorted(CONVERTERS)))
            del node.attribute[:]
        case "inputs":
            node.input[:] = data.draw(st.lists(names, max_size=4))
        case "outputs":
            node.output[:] = data.draw(st.lists(names, max_size=3))
        case "numbers":
            for attribute in node.attribute:
                attribute.i, attribute.ints[:] = (
                    data.draw(numbers),
                    data.draw(st.lists(numbers, max_size=3)),
                )
            model.graph.initializer[1].int64_data[2] = data.draw(numbers)
    run_or_refuse(save(model), wasm)


@pytest.mark.parametrize("contents", [b"", b"<html>Not found</html>", b"\x93NUMPY\x01\x00"])
def test_a_file_that_is_not_onnx(tmp_path, wasm, contents):
    (tmp_path / "page.onnx").write_bytes(contents)
    with pytest.raises(nnapi.OperationError, match=r"page\.onnx': it is not an ONNX model"):
        nnapi.load_onnx(tmp_path / "page.onnx", wasm)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("{ h = Neg(y) y = Neg(h) }", "a cycle through the node"),
        ("{ y = Add(x, nowhere) }", "uses the tensor 'nowhere', which nothing defines"),
        ("{ h = Neg(x) }", "uses the tensor 'y', which nothing defines"),
        ("{ y = Neg(x) y = Abs(x) }", "two nodes write the tensor 'y'"),
        ("{ y = Add(x) }", "the Add node 'Add y' has 1 inputs"),
        ("{ y = Concat(x) }", "lacks its attribute axis"),
        ("{ y = Softmax<axis=0.5>(x) }", "axis in the wrong type"),
        ("{ y = Softmax<axis=3>(x) }", "'Softmax y' fails: axis 3 is out of range"),
        ("{ y = Shape(x) }", "the output 'y' is int64, not float32"),
        ("{ y = local.F(x) }" + FUNCTION + "F (x) => (y) { y = local.F(x) }", "calls itself"),
    ],
)
def test_a_broken_graph_is_explained(load, body, message):
    with pytest.raises(nnapi.OperationError, match=message):
        load("g (float[2] x) => (float[2] y) " + body).graph()


def test_arguments_that_onnxs_own_function_rejects(load):
    text = "g (uint8[8] x) => (uint8[N] y) { y = Pack<bits=99>(x) }"
    with pytest.raises(nnapi.OperationError, match=r"'Pack y' fails.*bits"):
        load(text, opset=29).graph()


def test_sizes_that_lie_are_refused_before_memory_is_taken(save):
    head = "g (float[1] x) => (float[N] y) <int64[1] n = {1000000000000}, int64 one = {1}>"
    lying = parse(head + "{ y = Add(x, w) }", w=np.float32([1]))
    lying.graph.initializer[-1].dims[0] = 2**28
    doubling = "".join(
        f"{FUNCTION} F{n + 1} (x) => (y) {{ h = local.F{n}(x) y = local.F{n}(h) }}"
        for n in range(30)
    )
    models = {
        "'w' is damaged": lying,
        "ConstantOfShape": head + "{ y = ConstantOfShape(n) }",
        "Expand": head + "{ y = Expand(x, n) }",
        "Tile": head + "{ y = Tile(x, n) }",
        "Range": head + "{ r = Range(one, n, one) y = Cast<to=1>(r) }",
        "Resize": head + '{ y = Resize(x, "", "", n) }',
        "4,194,304": "g (float[1,9,1] x) => (float[1,N,2] y) <int64 n = {9999999}> {y = DFT(x, n)}",
        "1,024": "g (float[20000,20000] x) => (float y) { y = Det(x) }",
        "500,000 nodes": head + "{ y = local.F30(x) }" + doubling,
    }
    source = """
        import resource, sys, nnapi
        context, load = nnapi.create_context("onnxruntime", threads=1), nnapi.load_onnx
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
        for path in sys.argv[1:]:
            try:
                load(path, context).graph()
            except nnapi.MLError as error:
                print(repr(error))
    """
    messages = script(source, *map(save, models.values())).splitlines()
    for expected, message in zip(models, messages, strict=True):
        assert expected in message
