import inspect
import json
import pickle

import numpy as np
import pytest

import nnapi
from nnapi._graph.operators import OPERATORS
from nnapi._graph.operators.idl import idl_name, signature
from support.vectors import vectors_folder

FLOATS = {"dataTypes": ["float32", "float16", "float8"], "rankRange": {"min": 0, "max": 2**32 - 1}}
NPU = {
    "preferredInputLayout": "nchw",
    "maxTensorByteLength": 1024,
    **dict.fromkeys(("input", "constant", "output"), FLOATS),
    "relu": {"input": {"dataTypes": ["float16"]}, "output": {"dataTypes": ["float16"]}},
    "tanh": {"input": FLOATS | {"rankRange": {"min": 1, "max": 2}}, "output": FLOATS},
    "equal": {"a": FLOATS, "b": FLOATS, "output": {"dataTypes": ["uint8"]}},
    "split": {"input": FLOATS, "outputs": {"dataTypes": ["float16"]}},
}


@pytest.fixture(scope="module")
def npu():
    with nnapi.create_context("wasm", threads=1, limits=NPU) as context:
        yield context


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda b, x: b.relu(x, label="act"), r"\[act\] relu: input is float32\[2\].* float16$"),
        (lambda b, x: b.erf(x), "allow no data type"),
        (lambda b, x: b.tanh(b.input("y", [1, 1, 1])), "ranks 1 to 2"),
        (lambda b, x: b.split(x, 2), "outputs is float32"),
        (lambda b, x: b.input("y", [2], "int64"), "int64.* float32, float16$"),
        (lambda b, x: b.input("y", [257]), "the limit is 1,024"),
        (lambda b, x: b.constant(np.int8(1)), "int8"),
        (lambda b, x: b.build({"y": b.equal(x, x)}), "output 'y': uint8"),
        (lambda b, x: b._context.create_tensor([2], "int32"), "int32"),
    ],
)
def test_a_context_refuses_what_the_device_would(npu, call, message):
    builder = nnapi.MLGraphBuilder(npu)
    x = builder.tanh(builder.input("x", [2]))
    with pytest.raises(TypeError, match=message):
        call(builder, x)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_in_either_spelling_gives_the_same_limits(npu, tmp_path, encoding):
    reported = npu.op_support_limits()
    assert reported["input"] == {
        "data_types": ["float32", "float16"],
        "rank_range": {"min": 0, "max": 8},
    }
    assert reported["preferred_input_layout"] == "nchw"
    for saved in (NPU, reported):
        (tmp_path / "npu.json").write_text(json.dumps(saved), encoding)
        with nnapi.create_context("wasm", threads=1, limits=tmp_path / "npu.json") as context:
            assert context.op_support_limits() == reported


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "Expecting"),
        ('"{}"', "must have the members"),
        (json.dumps(NPU | {"relu": {"input": {"dataTypes": "float16"}}}), "in relu.input, dataT"),
    ],
)
def test_a_file_that_is_something_else_is_named(tmp_path, text, message):
    (tmp_path / "npu.json").write_text(text)
    with pytest.raises(ValueError, match=f"npu.json is not a result of .*{message}"):
        nnapi.create_context("wasm", limits=tmp_path / "npu.json")


def test_a_pickled_model_keeps_its_limits(npu, tmp_path):
    builder = nnapi.MLGraphBuilder(npu)
    builder.build({"y": builder.tanh(builder.input("x", [2]))}).save_onnx(tmp_path / "m.onnx")
    copy = pickle.loads(pickle.dumps(nnapi.load_onnx(tmp_path / "m.onnx", npu)))
    assert copy.context.op_support_limits() == npu.op_support_limits()


def test_signatures_are_the_builders():
    for op in OPERATORS:
        _, *parameters = inspect.signature(getattr(nnapi.MLGraphBuilder, op)).parameters.values()
        positional = [it.name for it in parameters if it.kind != it.KEYWORD_ONLY]
        assert [it.name for it in signature(op).positional] == positional
        options = {it.name for it in parameters} - {*positional, "label"}
        assert {it.name for it in signature(op).options} == options


def test_signatures_are_the_specifications():
    kinds = {
        "MLOperand": "operand",
        "sequence<MLOperand>": "operands",
        "MLNumber": "number",
        "long": "integer",
        "unsigned long": "integer",
        "sequence<unsigned long>": "integers",
        "(unsigned long or sequence<unsigned long>)": "integerOrIntegers",
        "sequence<float>": "doubles",
        "sequence<MLRecurrentNetworkActivation>": "strings",
    }
    table = json.loads((vectors_folder() / "operators.json").read_bytes())
    kinds |= dict.fromkeys(table["enums"], "string") | {"double": "double", "boolean": "boolean"}
    assert set(map(idl_name, OPERATORS)) == set(table["operators"])
    for op in OPERATORS:
        stated, (positional, options, returns_list) = (
            table["operators"][idl_name(op)],
            signature(op),
        )
        assert [(idl_name(name), kind) for name, kind in positional] == [
            (it["name"], kinds[it["type"]]) for it in stated["parameters"]
        ]
        assert {idl_name(name): kind for name, kind in options} == {
            name: kinds[it["type"]] for name, it in stated["options"].items() if name != "label"
        }
        assert returns_list == (stated["returns"] != "MLOperand")
