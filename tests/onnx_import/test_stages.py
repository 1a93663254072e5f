"""Models whose shapes and branches follow their data."""

import _thread
import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nnapi
from nnapi._api.tensor import TransientTensor
from nnapi._onnx.stages.trace import HostStep
from support.onnx_models import assert_same, integers, normal, one_node, parse, reference

POSITIVES = """g (float[N] x) => (float[M] y, float total) <float zero = {0}> {
    h = Sin(x)
    is_positive = Greater(h, zero)
    [find] where = NonZero(is_positive)
    places = Transpose(where)
    y = GatherND(h, places)
    total = ReduceSum<keepdims=0>(y)
}"""
BRANCH = """g (float[5000] x, float limit) => (float[5000] y) {
    largest = ReduceMax<keepdims=0>(x)
    is_large = Greater(largest, limit)
    [choose] y = If(is_large) <
        then_branch = a () => (float[5000] u) { u = Mul(x, w) },
        else_branch = b () => (float[5000] v) { v = Neg(x) }
    >
}"""
HALVING = """g (float[3] x) => (float[3] y, float[K] peaks) <bool go = {1}, float one = {1}> {
    y, peaks = Loop("", go, x) <body = b (int64 i, bool c, float[3] h) =>
        (bool more, float[3] next, float peak) <float two = {2}> {
        next = Div(h, two)
        peak = ReduceMax<keepdims=0>(next)
        more = Greater(peak, one)
    }>
}"""
GROWING = """g (float[30,2] x, int64 n) => (float[K,2] y)
    <int64[1] zero = {0}, int64[1] one = {1}> {
    first = Slice(x, zero, one)
    y = Loop(n, "", first) <body = b (int64 i, bool c, float[?,2] all) =>
        (bool d, float[?,2] more) {
        d = Identity(c)
        start = Unsqueeze(i, zero)
        end = Add(start, one)
        row = Slice(x, start, end)
        mean = ReduceMean(all, zero)
        new = Add(row, mean)
        more = Concat<axis=0>(all, new)
    }>
}"""
NESTED = """g (int64 n, float[2] x) => (float[2] y, float[?,2] all) <int64 two = {2}> {
    none = SequenceEmpty()
    y, listed = Loop(n, "", x, none) <body = outer (int64 i, bool c, float[2] h, seq(float[2]) s) =>
        (bool c2, float[2] next, seq(float[2]) longer) {
        c2 = Identity(c)
        rest = Mod(i, two)
        is_odd = Cast<to=9>(rest)
        next = If(is_odd) <
            then_branch = a () => (float[2] u) {
                u = Loop(i, "", h) <body = inner (int64 j, bool d, float[2] k) =>
                    (bool e, float[2] l) {
                    e = Identity(d)
                    l = Add(k, x)
                }>
            },
            else_branch = b () => (float[2] v) { v = Cos(h) }
        >
        longer = SequenceInsert(s, next)
    }>
    all = ConcatFromSequence<axis=0, new_axis=1>(listed)
}"""
COUNTED = """g (float[4,2] x) => (float[2,2] y)
    <int64 three = {3}, int64 two = {2}, int64 last = {-1}> {
    parts = SplitToSequence(x, two)
    part = SequenceAt(parts, last)
    y = Loop(three, "", part) <body = b (int64 i, bool c, float[2,2] h) => (bool d, float[2,2] k) {
        d = Identity(c)
        k = Mul(h, part)
    }>
}"""
NOISE = "g (float[N] x) => (float[N] y) { noise = RandomNormalLike SEED (x) y = Add(x, noise) }"


def test_counts_that_differ_at_every_run_share_a_graph(save, backend_context, agrees, builds):
    model = nnapi.load_onnx(save(POSITIVES), backend_context)
    for shift in (0, 1, 2, 3):
        agrees(model, x=np.linspace(-shift, 3 - shift, 40, dtype="float32"))
    agrees(model, x=np.full(40, -1, "float32"))
    assert len(builds) == 2


def test_a_staged_model_takes_new_input_sizes_without_a_build_for_each(load, agrees, builds):
    model = load(POSITIVES)
    for size in range(100, 160):
        agrees(model, x=normal(size))
    assert len(builds) <= 4


def test_a_first_count_of_zero_costs_later_ones_no_builds(load, builds):
    text = """g (float[50,4] x, bool[50] c) => (float[?,4] y) <int64[2] shape = {-1, 4}> {
        h = Compress<axis=0>(x, c)
        t = Transpose(h)
        y = Reshape(t, shape)
    }"""
    model = load(text)
    for count in (0, 5, 0, 7, 9):
        y = model.run({"x": normal(50, 4), "c": np.arange(50) < count})["y"]
        np.testing.assert_array_equal(y, normal(50, 4)[:count].T.reshape(-1, 4))
    assert len(builds) <= 2


def test_only_what_the_host_needs_leaves_the_device(load, wasm, monkeypatch):
    read, sizes = wasm.read_tensor, []
    monkeypatch.setattr(wasm, "read_tensor", lambda it: sizes.append(it.shape) or read(it))
    load(BRANCH, w=normal(5000)).run({"x": normal(5000), "limit": 0})
    assert sizes == [(), (5000,)]


def test_a_branch_is_built_once_for_all_the_values_that_take_it(
    save, backend_context, agrees, builds
):
    model = nnapi.load_onnx(save(BRANCH, w=normal(5000)), backend_context)
    for limit in (0, 1, 2, 9, 8):
        agrees(model, x=normal(5000), limit=np.array(limit, "float32"))
    assert len(builds) == 3


def test_a_loop_on_a_computed_condition_compiles_its_body_once(
    save, backend_context, agrees, builds
):
    model = nnapi.load_onnx(save(HALVING), backend_context)
    for peak in (1000, 1, 40):
        agrees(model, x=np.float32([1, peak, 3]))
    assert len(builds) == 1


def test_a_carried_value_that_grows_and_a_window_that_moves(load, agrees, builds):
    model = load(GROWING)
    for count in (30, 0, 7):
        agrees(model, x=normal(30, 2), n=np.array(count))
    assert len(builds) == 3  # before the loop, its first iteration, and all the others


def test_nested_loops_with_a_branch_and_a_sequence(load, agrees, builds):
    model = load(NESTED)
    agrees(model, n=np.array(4), x=normal(2))
    builds.clear()
    agrees(model, n=np.array(9), x=normal(2))
    assert not builds


def test_a_loop_that_never_runs_gives_empty_scan_outputs(load):
    outputs = load(HALVING.replace("go = {1}", "go = {0}")).run({"x": [1, 2, 3]})
    assert (outputs["y"].tolist(), outputs["peaks"].shape) == ([1, 2, 3], (0,))


def test_ctrl_c_stops_a_long_loop(load):
    """It has an end, so that a lost interrupt fails the test rather than filling the memory."""
    limited = HALVING.replace("<bool go", "<int64 most = {300000}, bool go")
    model = load(limited.replace('Loop("",', "Loop(most,"))
    model.run({"x": [1, 2, 3]})
    threading.Timer(0.05, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        model.run({"x": [np.inf, 0, 0]})
    assert model.run({"x": [4, 2, 0]})["y"].tolist() == [1, 0.5, 0]


def test_a_loop_runs_no_finalizer_that_could_swallow_ctrl_c(load, wasm, monkeypatch):
    model, finalized = load(HALVING), []
    model.run({"x": [1e9, 0, 0]})
    gc.collect()
    wasm._timeline.release_dropped()
    held, finalize = len(wasm._timeline._resources), weakref.finalize.__call__
    monkeypatch.setattr(weakref.finalize, "__call__", lambda *it: finalized.append(finalize(*it)))
    assert model.run({"x": [1e9, 0, 0]})["peaks"].shape == (30,)
    assert (finalized, len(wasm._timeline._resources)) == ([], held)


def test_any_call_releases_the_tensors_that_a_run_left_behind(wasm):
    with wasm.create_tensor([1], readable=True) as other:
        storage = TransientTensor(wasm, other._value)._storage
        wasm.read_tensor(other)
        assert storage.handle is None


def test_what_shapes_and_constants_decide_is_one_graph(load, agrees):
    model = load(COUNTED)
    agrees(model, x=normal(4, 2))
    assert model.graph().outputs["y"].shape == (2, 2)
    text = """g (float[N] x) => (int64[1,N] y) {
        shape = Shape(x)
        ones = ConstantOfShape<value = float[1] {1}>(shape)
        y = NonZero(ones)
    }"""
    assert load(text).graph({"x": [5000]}).outputs["y"].shape == (1, 5000)


def test_a_cut_inside_a_function(load, agrees):
    text = """g (float[9] x) => (float[N] y) { h = local.Distinct(x) y = Neg(h) }
        <domain: "local", opset_import: ["": 21]>
        Distinct (a) => (c) { b = Round(a) c = Unique(b) }"""
    agrees(load(text), x=normal(9))


def test_the_error_for_one_graph_names_the_node_and_a_remedy(load):
    with pytest.raises(
        nnapi.NotSupportedError, match=r"NonZero node 'find' .* 'x'.* at 'is_positive'"
    ):
        load(POSITIVES).graph({"x": [9]})
    flagged = BRANCH.replace("Greater(largest, limit)", "Cast<to=9>(limit)")
    with pytest.raises(TypeError, match=r"If node 'choose' .* values of 'limit'"):
        load(flagged, w=normal(5000)).graph()


def test_a_large_k_runs_on_the_host_and_can_still_be_one_graph(load, agrees):
    proto, inputs = one_node("TopK", [integers(0, 40, 500).astype("float32"), [30]], outputs=2)
    model = load(proto)
    agrees(model, **inputs)
    assert [type(it) for it in model._trace(inputs)[1]] == [HostStep]
    assert_same(model.context.compute(model.graph(), inputs), reference(proto, inputs))


@pytest.mark.parametrize("most", [5, 10_000])
def test_suppression_among_many_boxes(load, agrees, most):
    corners = integers(0, 30, 1, 900, 2) + integers(0, 4, 1, 900, 1) * 50
    boxes = np.concatenate([corners, corners + integers(0, 12, 900, 2)], axis=2).astype("float32")
    proto, inputs = one_node("NonMaxSuppression", [boxes, normal(1, 2, 900), [most], [0.3], [-1.0]])
    agrees(load(proto), **inputs)


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("ratio", [0, 3])
def test_roi_align(load, agrees, mode, ratio):
    regions = np.float32([[0, 0, 20, 15], [3.5, 2, 5, 3], [-6, -6, 4, 40]])
    options = {"output_height": 3, "output_width": 2, "spatial_scale": 0.5, "sampling_ratio": ratio}
    proto, inputs = one_node(
        "RoiAlign", [normal(2, 3, 9, 11), regions, np.int64([1, 0, 1])], mode=mode, **options
    )
    agrees(load(proto), **inputs)


def test_random_numbers_are_fresh_unless_seeded(load):
    model, inputs = load(NOISE.replace("SEED", "")), {"x": np.full(4000, 3, "float32")}
    first, second = (model.run(inputs)["y"] for _ in range(2))
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.2
    seeded = model.run(inputs, seed=7)["y"]
    assert abs(seeded.mean() - 3) < 0.1 and abs(seeded.std() - 1) < 0.1
    assert (model.run(inputs, seed=7)["y"] == seeded).all()
    assert (model.run(inputs, seed=8)["y"] != seeded).any()


def test_a_nodes_seed_gives_the_same_series_at_each_load(load):
    models = [load(NOISE.replace("SEED", "<seed=1.5>")) for _ in range(2)]
    series = [[model.run({"x": [0, 0]})["y"].tolist() for _ in range(2)] for model in models]
    assert series[0] == series[1] and series[0][0] != series[0][1]


@pytest.mark.parametrize(
    ("node", "data_type", "mean"),
    [
        ("RandomUniform<shape=[2,4000], low=2.0, high=3.0>()", "float", 2.5),
        ("Bernoulli(p)", "float", 0.25),
        ("Multinomial<sample_size=8000>(logits)", "int32", 0.75),
    ],
)
def test_the_distributions(load, node, data_type, mean):
    weights = {"p": np.full(8000, 0.25, "float32"), "logits": np.log(np.float32([[1, 3]]))}
    model = load(f"g () => ({data_type}[] y) {{ y = {node} }}", **weights)
    assert model.run({}, seed=0)["y"].mean() == pytest.approx(mean, abs=0.02)


@pytest.mark.parametrize(
    ("reduction", "data_type"), [("add", "float32"), ("max", "float32"), ("add", "int64")]
)
def test_a_scatter_with_a_reduction_is_linear(save, backend_context, reduction, data_type):
    targets = np.repeat(integers(-2708, 2708, 10_556, 1), 32, axis=1)
    scale = 2**40 if data_type == "int64" else 1
    nodes, messages = ((normal(rows, 32) * scale).astype(data_type) for rows in (2708, 10_556))
    proto, inputs = one_node("ScatterElements", [nodes, targets, messages], reduction=reduction)
    model = nnapi.load_onnx(proto, backend_context)
    assert_same(model.run(inputs), reference(proto, inputs))
    assert (
        max(it.size for node in model.graph()._graph.nodes for it in node.outputs) == messages.size
    )


def test_float64_is_computed_in_float32_with_one_warning(backend_context):
    text = "g (double[N] x) => (double[N] y) <double k = {0.1}> { h = Mul(x, k) y = Sqrt(h) }"
    model = nnapi.load_onnx(parse(text), backend_context)
    with pytest.warns(UserWarning, match="float64, which is computed in float32") as warned:
        outputs = [model.run({"x": np.full(size, 40.0)}) for size in (1, 2)]
    assert len(warned) == 1
    assert_same(outputs[1], {"y": np.float64([2, 2])})


@pytest.mark.parametrize("data_type", ["int16", "uint16"])
def test_16_bit_integers_wrap_around(backend_context, data_type):
    text = "g (T[4] x) => (T[4] y) { h = Mul(x, x) y = Div(h, x) }".replace("T", data_type)
    inputs = {"x": np.int64([3, 200, 300, -7]).astype(data_type)}
    assert_same(
        nnapi.load_onnx(parse(text), backend_context).run(inputs), reference(parse(text), inputs)
    )


def test_threads_share_the_stages(load):
    model = load(POSITIVES)

    def check(size):
        sines = np.sin(normal(size))
        np.testing.assert_allclose(model.run({"x": normal(size)})["y"], sines[sines > 0], 1e-5)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(1, 60)))
