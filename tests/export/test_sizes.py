"""What can be exported, and for which sizes."""

import json

import onnx
import pytest

import nnapi
from nnapi._cli import main
from support.browser import in_node
from support.exports import LOAD, RUN, contents, encoder, tokens
from support.onnx_models import assert_same, integers, normal, parse, reference


@pytest.fixture
def command(tmp_path, capsys):
    def command(model, *options):
        onnx.save(model, tmp_path / "model.onnx")
        status = main(
            ["export", str(tmp_path / "model.onnx"), "--output", str(tmp_path / "out"), *options]
        )
        return status, *capsys.readouterr()

    return command


def test_the_command_says_what_it_wrote(command, tmp_path):
    status, text, _ = command(encoder(), "--dim", "length=16,4")
    assert status == 0
    assert "ids    int64  [1, 4] [1, 16]" in text
    assert str(tmp_path).encode() not in b"".join(filter(None, contents(tmp_path / "out").values()))


def test_every_combination_of_sizes_is_exported(command):
    _, text, _ = command(encoder(), "--dim=length=4", "--dim=batch=1,2", "--dim=length=8", "--json")
    assert [it["ids"] for it in json.loads(text)["sizes"]] == [[1, 4], [1, 8], [2, 4], [2, 8]]


def test_sums_of_sizes_and_nameless_sizes(command):
    model = parse("m (float[?, past] a, float[?] b, float[1, n] c) => (float[?] y) { y = Neg(b) }")
    model.graph.input[2].type.tensor_type.shape.dim[1].dim_param = "past + 1"
    _, text, _ = command(model, "--dim=past=5", "--dim=b[0]=3", "--json")
    assert json.loads(text)["sizes"] == [{"a": [1, 5], "b": [3], "c": [1, 6]}]


@pytest.mark.parametrize(
    ("dims", "message"),
    [
        (None, "give the sizes to export for 'length', with dims= or --dim length="),
        ({"len": 4}, r"unknown symbolic size 'len' \(the model has: 'batch', 'length'\)"),
        ({"length": []}, "the sizes of 'length' must be whole numbers"),
        ({"length": "16"}, "the sizes of 'length' must be whole numbers"),
        ({"length": [-1]}, "the sizes of 'length' must be whole numbers"),
        ({"length": range(1, 100)}, "the sizes give 99 combinations"),
        ([4], "dims must be a mapping"),
    ],
)
def test_bad_sizes_are_refused_before_anything_is_written(dims, message, tmp_path):
    with pytest.raises((TypeError, ValueError), match=message):
        nnapi.export(encoder(), tmp_path / "out", dims)
    assert contents(tmp_path) == {}


def test_a_model_that_is_no_single_graph_is_refused(command):
    model = parse("m (float[6] x, int64[2] shape) => (float[?, ?] y) { y = Reshape(x, shape) }")
    status, _, errors = command(model)
    assert status == 2
    assert "'shape'" in errors


def test_bad_arguments_for_a_graph(wasm, tmp_path):
    builder = nnapi.MLGraphBuilder(wasm)
    graph = builder.build({"y": builder.relu(builder.input("x", [4]))})
    with pytest.raises(TypeError, match="a graph's shapes are fixed"):
        nnapi.export(graph, tmp_path, {"n": 1})
    with pytest.raises(TypeError, match="format is 'wasm'; choose from web"):
        nnapi.export(graph, tmp_path, format="wasm")
    graph.destroy()
    with pytest.raises(nnapi.InvalidStateError, match="destroyed"):
        nnapi.export(graph, tmp_path)


def test_a_loaded_model_gives_the_same_files_as_its_source(exported, wasm, tmp_path):
    model = nnapi.load_onnx(encoder(), wasm)
    model.run(tokens(3))
    nnapi.export(model, tmp_path / "encoder", {"length": [4, 16]})
    assert contents(tmp_path / "encoder") == contents(exported)


def test_each_size_runs_in_node(exported):
    inputs = [tokens(16), tokens(4), tokens(16)]
    result = in_node(exported, RUN, options={}, inputs=inputs)
    assert result["backend"] == "wasm"
    assert result["info"]["reasons"]["webgpu"] == "this engine has no WebGPU"
    for given, outputs in zip(inputs, result["outputs"], strict=True):
        assert_same(outputs, reference(encoder(), given))


def test_another_size_gets_a_list_of_those_available(exported):
    body = f"{LOAD} return rejection((await load()).run(inputs))"
    assert in_node(exported, body, inputs=tokens(5)) == (
        'TypeError: the model was not exported for "ids" [1, 5]. It takes:\n'
        '  "ids" [1, 4]\n'
        '  "ids" [1, 16]'
    )


def test_a_scatter_that_adds_runs_though_webnn_has_none(tmp_path):
    model = parse(
        """m (float[3000, 8] x, int64[9000, 8] at, float[9000, 8] updates) => (float[3000, 8] y) {
            y = ScatterElements<reduction = "add">(x, at, updates)
        }"""
    )
    nnapi.export(model, tmp_path)
    inputs = {"x": normal(3000, 8), "at": integers(0, 3000, 9000, 8), "updates": normal(9000, 8)}
    (outputs,) = in_node(tmp_path, RUN, options={}, inputs=[inputs])["outputs"]
    assert_same(outputs, reference(model, inputs))


def test_scalars_and_tensors_that_are_empty_or_unread(tmp_path):
    model = parse(
        """m (float s, float[n] x, float[2] unread) => (float y, float[n] z) {
            y = Neg(s)
            z = Mul(x, s)
        }"""
    )
    nnapi.export(model, tmp_path, {"n": [0, 3]})
    inputs = [{"s": normal(), "x": normal(n), "unread": normal(2)} for n in (0, 3)]
    results = in_node(tmp_path, RUN, options={}, inputs=inputs)["outputs"]
    for given, outputs in zip(inputs, results, strict=True):
        assert_same(outputs, reference(model, given))
