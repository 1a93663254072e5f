"""An index out of range is an error, as in ONNX, and not WebNN's clamped element."""

import numpy as np
import pytest

import nnapi
from support.onnx_models import assert_same, integers, normal, parse, reference

CONSTANTS = "<int64[1] zero = {0}, int64[1] one = {1}, int64[2] column = {2, 1}, int64 four = {4}>"
WITH_INDICES_K = {
    "Gather": "y = Gather(x, k)",
    "GatherElements": "y = GatherElements(x, k)",
    "GatherND": "y = GatherND(x, k)",
    "ScatterElements": "u = Cast<to=1>(k) y = ScatterElements(x, k, u)",
    "ScatterND": 'u = GatherND(x, safe) y = ScatterND<reduction="add">(x, k, u)',
}
WAYS = {
    "reshaped": "k = Reshape(i, column)",
    "cast": "narrow = Cast<to=6>(i) wide = Cast<to=7>(narrow) k = Unsqueeze(wide, one)",
    "computed": "far = Add(i, four) near = Sub(far, four) k = Unsqueeze(near, one)",
}


def model_of(way, nodes):
    text = f"g (float[5,3] x, int64[2] i) => (float[] y) {CONSTANTS} {{ {way} {nodes} }}"
    return parse(text, safe=np.int64([[0], [1]]))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("op", WITH_INDICES_K)
def test_the_error_names_the_node_the_index_and_the_size(wasm, op, way):
    proto = model_of(WAYS[way], WITH_INDICES_K[op])
    model, x = nnapi.load_onnx(proto, wasm), normal(5, 3)
    for index in (5, -6):
        with pytest.raises(TypeError, match=f"{op} node '{op} y' .* index {index}, .* size 5"):
            model.run({"x": x, "i": [0, index]})
    inputs = {"x": x, "i": np.int64([-5, 4])}
    assert_same(model.run(inputs), reference(proto, inputs))


def test_on_every_backend_while_the_graph_clamps(backend_context):
    model = nnapi.load_onnx(model_of(WAYS["computed"], "y = Gather(x, k)"), backend_context)
    inputs = {"x": normal(5, 3), "i": np.int64([0, 9])}
    with pytest.raises(TypeError, match="index 9"):
        model.run(inputs)
    [clamped] = backend_context.compute(model.graph(), inputs).values()
    np.testing.assert_array_equal(clamped[1, 0], inputs["x"][4])


def test_indices_that_are_an_input_add_nothing_to_the_graph(wasm, builds):
    model = nnapi.load_onnx(model_of(WAYS["cast"], "y = Gather(x, k)"), wasm)
    model.run({"x": normal(5, 3), "i": [0, 1]})
    assert [list(graph.outputs) for graph in builds] == [["y"]]


def test_only_the_part_of_an_input_that_is_used_is_checked(wasm):
    proto = model_of("k = Slice(i, zero, one)", "y = Gather(x, k)")
    assert nnapi.load_onnx(proto, wasm).run({"x": normal(5, 3), "i": [4, 99]})["y"].shape == (1, 3)


def test_each_coordinate_has_its_own_size_among_many_computed_ones(load):
    model = load(
        "g (float[9,3] x, int64[3000,2] i) => (float[] y) { k = Abs(i) y = GatherND(x, k) }"
    )
    inputs = {"x": normal(9, 3), "i": integers(0, 3, 3000, 2)}
    inputs["i"][7] = 8, 2
    model.run(inputs)
    inputs["i"][7] = 2, 8
    with pytest.raises(TypeError, match=r"index 8, .* size 3"):
        model.run(inputs)


@pytest.mark.parametrize("count", [1, 5000])
def test_constant_indices(load, count):
    model = load("g (float[5] x) => (float[] y) { y = Gather(x, k) }", k=np.full(count, 7))
    with pytest.raises(nnapi.OperationError, match=r"index 7, .* size 5"):
        model.run({"x": normal(5)})


def test_the_size_is_the_true_one_where_a_tensor_is_padded(load):
    model = load(
        "g (float[9] x, bool[9] c, int64 i) => (float y) { h = Compress(x, c) y = Gather(h, i) }"
    )
    with pytest.raises(TypeError, match=r"index 3, .* size 3"):
        model.run({"x": normal(9), "c": np.arange(9) < 3, "i": 3})
