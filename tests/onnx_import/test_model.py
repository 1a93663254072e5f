"""The model's interface: its inputs, its cache of graphs, threads and pickling."""

import gc
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nnapi
from nnapi._onnx.stages.segment import GRAPHS_KEPT
from support.onnx_models import normal

SUM = "g (float[B,3] x, float[B,3] z) => (float[B,3] y) { y = Add(x, z) }"
PROJECTION = """g (float[N,256] x) => (float[N,256] y) <float scale = {0.5}> {
    columns = Transpose(w)
    h = MatMul(x, columns)
    unpacked = DequantizeLinear(packed, scale)
    y = MatMul(h, unpacked)
}"""
RESHAPE = "g (float[6] x, int64[2] shape) => (float[?,?] y) { y = Reshape(x, shape) }"


def test_inputs_and_outputs_are_as_declared(load, wasm):
    model = load("g (bool[batch,?,3] x) => (bool[] y) { y = Not(x) }")
    assert model.inputs == {"x": (("batch", None, 3), "bool")}
    assert (model.outputs["y"].shape, model.outputs["y"].data_type) == (None, "bool")
    assert model.context is wasm
    assert model.run({"x": [[[True, False, True]]]})["y"].tolist() == [[[False, True, False]]]


def test_arrays_in_any_layout(load):
    x = normal(2, 3)
    outputs = load(SUM).run({"x": np.asfortranarray(x), "z": x.astype(">f4")[::-1]})
    np.testing.assert_array_equal(outputs["y"], x + x[::-1])


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"x": normal(2, 3), "w": normal(2, 3)}, "unknown input 'w'; missing input 'z'"),
        ({"x": normal(2, 4), "z": normal(2, 3)}, r"'x': expected shape \['B', 3\], got \[2, 4\]"),
        ({"x": np.ones((2, 3)), "z": normal(2, 3)}, "'x': expected float32 data, got float64"),
        ({"x": normal(2, 3), "z": normal(4, 3)}, "does not take these inputs.*'Add y'.*broadcast"),
        (
            {"x": np.broadcast_to(np.float32(1), (2**30, 2**10)), "z": normal(2, 3)},
            "'x': expected shape",
        ),
        (normal(2, 3), "must be a mapping by name"),
    ],
)
def test_wrong_inputs_are_named(load, inputs, message):
    with pytest.raises(TypeError, match=message):
        load(SUM).run(inputs)


def test_a_graph_takes_named_sizes_from_the_shapes_given(load):
    model = load(SUM)
    assert model.graph({"x": [5, 3]}).inputs["z"].shape == (5, 3)
    assert model.graph({"x": [5, 3]}) is model.graph({"z": (5, 3)})
    with pytest.raises(TypeError, match=r"give a shape for the input 'x', which is \['B', 3\]"):
        model.graph()
    with pytest.raises(TypeError, match="unknown input 'w'"):
        model.graph({"w": [1]})


def test_the_values_of_an_input_may_decide_shapes(load, agrees):
    model, shape = load(RESHAPE), np.int64([2, 3])
    agrees(model, x=normal(6), shape=shape)
    shape[:] = 6, 1
    agrees(model, x=normal(6), shape=shape)
    assert list(model._trace({"x": normal(6), "shape": shape})[1][0].inputs) == ["x"]
    with pytest.raises(TypeError, match="depends on the values of 'shape'"):
        model.graph()
    with pytest.raises(TypeError, match=r"cannot take the shape \[4, 4\]"):
        model.run({"x": normal(6), "shape": [4, 4]})


def test_the_cache_is_bounded_and_graphs_outlive_it(load, wasm):
    model = load(SUM)
    first = model.graph({"x": [1, 3]})
    for batch in range(2, GRAPHS_KEPT + 3):
        model.graph({"x": [batch, 3]})
    assert len(model._runner.root.entries) == GRAPHS_KEPT
    assert wasm.compute(first, {"x": [[1, 2, 3]], "z": [[1, 1, 1]]})["y"].tolist() == [[2, 3, 4]]


def test_a_graph_that_the_caller_destroys_is_built_again(load, agrees):
    model = load(SUM)
    model.graph({"x": [2, 3]}).destroy()
    agrees(model, x=normal(2, 3), z=normal(2, 3))


def test_twenty_lengths_hold_one_copy_of_the_weights(save):
    path = save(PROJECTION, w=normal(256, 256), packed=np.ones((256, 256), "int8"))
    with nnapi.create_context("wasm", threads=1) as context:
        model = nnapi.load_onnx(path, context)
        for length in range(1, 21):
            model.run({"x": normal(length, 256)})
        assert 1 <= context.info["weight_bytes"] / (256 * 256 * (4 + 1)) < 1.1
        del model
        gc.collect()
        assert context.info["weight_bytes"] == 0


def test_threads_share_a_model_while_its_cache_turns_over(load):
    model = load("g (float[N] x, int64[1] n) => (float[M] y) { h = Neg(x) y = Tile(h, n) }")

    def check(number):
        x, count = normal(number % 7 + 1), number % 5 + 1
        np.testing.assert_array_equal(model.run({"x": x, "n": [count]})["y"], np.tile(-x, count))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(check, range(200)))


@pytest.mark.parametrize("options", [{"backend": "onnxruntime"}, {"variant": "scalar"}])
def test_a_model_pickles_as_its_source_and_options(save, monkeypatch, agrees, options):
    path = save(PROJECTION, w=normal(256, 256) / 16, packed=np.eye(256, dtype="int8"))
    monkeypatch.chdir(path.parent)
    model = nnapi.load_onnx(path.name, nnapi.create_context(threads=1, **options))
    pickled = pickle.dumps(model)
    monkeypatch.chdir("/")
    copy = pickle.loads(pickled)
    assert len(pickled) < 1000
    assert copy.context._options == model.context._options
    assert copy.context._requested_backend == options.get("backend", "auto")
    agrees(copy, x=normal(2, 256))
