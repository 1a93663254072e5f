from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest

import nnapi
from nnapi._conform.case import Sketch
from nnapi._conform.generated import own_cases
from nnapi._conform.generated.accuracy import expectations
from nnapi._graph.data_types import numpy_type
from nnapi.backends.onnxruntime import _saving

CASES = {case.name: case for case in own_cases()}
ODD_TEXT = 'a\0b "c"\n\x1b[0m 名前'


@pytest.fixture(scope="module")
def ort():
    with nnapi.create_context("onnxruntime") as context:
        yield context


def saved(ort, case, path):
    sketch = Sketch(ort, all_variable=case.all_variable)
    graph = sketch.build(case.draw(sketch))
    graph.save_onnx(path)
    return graph, {name: sketch.feeds[name] for name in graph.inputs}


def dense(ort, weights, names=("x", "y"), label=""):
    builder = nnapi.MLGraphBuilder(ort)
    x = builder.input(names[0], [1, len(weights)])
    product = builder.matmul(x, builder.constant(weights), label=label)
    return builder.build({names[1]: builder.relu(product, label=label)})


def check_round_trip(ort, case, path):
    graph, feeds = saved(ort, case, path)
    onnx.checker.check_model(path, full_check=True)
    results = nnapi.load_onnx(path, ort).run(feeds)
    for name, expected in expectations(graph._graph, feeds).items():
        # A model gives the file's own 4-bit types, where a graph gives bytes.
        found = results[name].astype(numpy_type(results[name].dtype.name))
        assert expected.failure(found) is None


# A stride that shares no factor with the number of types reaches them all.
@pytest.mark.parametrize("name", list(CASES)[::5])
def test_saved_model_is_valid_and_loads_back(ort, name, tmp_path):
    check_round_trip(ort, CASES[name], tmp_path / "model.onnx")


def operators_of(ort, name, path):
    saved(ort, CASES[name], path)
    return Counter(node.op_type for node in onnx.load(path).graph.node)


def test_residual_block_becomes_the_obvious_nodes(ort, tmp_path):
    found = operators_of(ort, "own/subgraph: residual block, float32", tmp_path / "model.onnx")
    obvious = Counter(Conv=2, BatchNormalization=2, Relu=2, Add=1, MaxPool=1, Reshape=1)
    nan_guard = Counter(Clip=1, AveragePool=1, Add=1)
    assert found == obvious + Counter(GlobalAveragePool=1) + nan_guard


def test_attention_becomes_the_obvious_nodes(ort, tmp_path):
    name = "own/subgraph: attention block, float32, queries=37"
    assert operators_of(ort, name, tmp_path / "model.onnx") == Counter(
        MatMul=6, Add=6, Reshape=4, Transpose=4, Div=1, Softmax=1, LayerNormalization=1
    )


def test_names_and_labels_are_kept(ort, tmp_path):
    path = tmp_path / "my model 名.onnx"
    dense(ort, np.eye(2, dtype=np.float32), (ODD_TEXT, "y"), ODD_TEXT).save_onnx(path)
    model = onnx.load(path)
    assert [node.name for node in model.graph.node] == [ODD_TEXT, f"{ODD_TEXT}_1"]
    result = nnapi.load_onnx(path, ort).run({ODD_TEXT: np.array([[-1, 2]], np.float32)})
    assert result["y"].tolist() == [[0, 2]]


def test_made_up_names_avoid_the_callers(ort, tmp_path):
    path = tmp_path / "model.onnx"
    dense(ort, np.eye(2, dtype=np.float32), ("matmul_constant", "matmul_output")).save_onnx(path)
    onnx.checker.check_model(path, full_check=True)


@pytest.mark.parametrize("names", [("x", "x"), ("\ud800", "y")])
def test_names_that_onnx_cannot_hold(ort, names, tmp_path):
    with pytest.raises(nnapi.NotSupportedError, match="ONNX"):
        dense(ort, np.eye(2, dtype=np.float32), names).save_onnx(tmp_path / "model.onnx")
    assert list(tmp_path.iterdir()) == []


def test_weights_that_do_not_fit_go_beside_the_model(ort, tmp_path, monkeypatch):
    monkeypatch.setattr(_saving, "_LARGEST_FILE_BYTES", 10_000)
    weights = np.arange(64 * 64, dtype=np.float32).reshape(64, 64)
    path, feeds = tmp_path / "model.onnx", {"x": np.eye(1, 64, 3, np.float32)}
    dense(ort, weights).save_onnx(path)
    assert path.stat().st_size < 1000
    onnx.checker.check_model(path, full_check=True)
    assert (onnxruntime.InferenceSession(path).run(None, feeds)[0] == weights[3]).all()
    assert (nnapi.load_onnx(path, ort).run(feeds)["y"] == weights[3]).all()


def test_interrupted_save_keeps_the_older_model(ort, tmp_path, monkeypatch):
    monkeypatch.setattr(_saving, "_LARGEST_FILE_BYTES", 10_000)
    path, weights = tmp_path / "model.onnx", np.ones((64, 64), np.float32)
    dense(ort, weights).save_onnx(path)
    write_beside = _saving._write_beside

    def interrupted(*arguments):
        write_beside(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(_saving, "_write_beside", interrupted)
    with pytest.raises(KeyboardInterrupt):
        dense(ort, weights * 2).save_onnx(path)
    assert (onnx.numpy_helper.to_array(onnx.load(path).graph.initializer[0]) == 1).all()
