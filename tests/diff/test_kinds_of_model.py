"""Narrow weights, stages, models in memory, and backends that support only some operators."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest

import nnapi
from nnapi._cli.isolated import isolated_context
from nnapi._diff import store
from nnapi._diff.trace import Trace
from nnapi._onnx.emitter import Emitter
from nnapi.backends import BackendOptions, open_backend
from support.planted import Plant, PlantedBackend, bias, planted

RANDOM = np.random.default_rng(0)


def parsed(text):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {text}')
    for node in model.graph.node:
        node.name = node.output[0]
    return model


def blamed(report):
    return [(fault.kind, [node.label for node in fault.nodes]) for fault in report.faults]


@pytest.fixture(scope="module", params=["float32", "float16"])
def four_bit(request, build):
    def layer(builder, x):
        codes = builder.constant(RANDOM.integers(0, 16, (64, 128)), "uint4")
        scale = builder.constant(RANDOM.uniform(0.01, 0.02, (64, 4)).astype(request.param))
        zero = builder.constant(np.full((64, 4), 8), "uint4")
        weights = builder.dequantize_linear(codes, scale, zero, label="unpack")
        return builder.matmul(x, builder.transpose(weights), label="product")

    return build(layer, x=np.zeros((3, 128), request.param))


def double(shape):
    return "mul", np.array(2)


def test_a_product_is_run_with_its_narrow_weights_and_the_right_one_is_blamed(four_bit, tmp_path):
    assert nnapi.diff(four_bit, backends=["wasm"], save=tmp_path / "a.npz").ok
    assert nnapi.diff(four_bit, backends=[], against=tmp_path / "a.npz").ok
    for label in ("unpack", "product"):
        report = nnapi.diff(four_bit, backends=[planted(Plant(label, double))])
        assert blamed(report) == [("node", [label])]


def test_the_number_of_builds_does_not_grow_with_the_quantized_layers(build, monkeypatch):
    def builds(count):
        def layers(builder, x):
            for _ in range(count):
                codes = builder.constant(np.eye(64, dtype="int8"))
                scale = builder.reshape(builder.constant(0.02, "float32"), [1, 1])
                x @= builder.dequantize_linear(codes, scale, builder.constant([[0]], "int8"))
            return x

        graph, built = build(layers, x=np.zeros((1, 64), "float32"))._graph, []
        backend = open_backend("wasm", BackendOptions())
        compile = backend.compile
        monkeypatch.setattr(backend, "compile", lambda it: (built.append(it), compile(it))[1])
        Trace(graph, {"x": np.ones((1, 64), "float32")}).record(nnapi.MLContext("wasm", backend))
        return len(built)

    assert builds(2) == builds(6)


STAGED = """m (float[24] x) => (float[1, n] y) {
    square = Mul(x, x)
    one = Constant<value = float {1}>()
    large = Greater(square, one)
    places = NonZero(large)
    picked = Gather(x, places)
    y = Tanh(picked)
}"""


def test_every_stage_is_compared_and_the_host_operators_are_shown(tmp_path):
    model = parsed(STAGED)
    with isolated_context("wasm") as isolated:
        report = nnapi.diff(model, backends=[isolated], save=tmp_path / "a.npz")
    assert report.ok and list(report.backends["wasm"].outputs) == list(
        report.onnx_file.outputs
    ) == ["y"]
    assert [(it.label, it.op) for it in report.host_operators] == [("places", "NonZero")]
    assert "in 2 stages" in str(report) and "places (NonZero)" in str(report)

    backend = planted(Plant("square", bias), Plant("y", bias))
    report = nnapi.diff(model.SerializeToString(), backends=[backend], against=tmp_path / "a.npz")
    assert blamed(report) == [("node", ["square"]), ("node", ["y"])]
    assert report.backends["wasm@a.npz"].ok


def test_another_number_of_results_is_a_difference_with_a_cause():
    backend = planted(Plant("square", lambda shape: ("mul", np.array(1 + 2**-23))))
    x = np.tile(np.float32([1, 2]), 12)
    report = nnapi.diff(parsed(STAGED), {"x": x}, [backend])
    assert (report.verdict, report.cause.kind, report.cause.node.label) == (
        "differ",
        "comparison",
        "large",
    )


def test_what_follows_another_size_in_the_file_is_not_compared(monkeypatch):
    record = Emitter._record_all

    def misread(builder, op, *rest, **options):
        return record(builder, op.replace("greater", "lesser"), *rest, **options)

    monkeypatch.setattr(Emitter, "_record_all", misread)
    summed = STAGED.replace("[1, n]", "[1, 1]").replace("Tanh", "ReduceSum")
    report = nnapi.diff(parsed(summed), {"x": np.arange(24, dtype="float32")}, ["wasm"])
    assert blamed(report) == [("import", ["large"])]
    assert [it.label for it in report.onnx_file.nodes] == ["square", "large"]
    assert "the data gives places another size" in str(report)


def test_an_index_out_of_range_is_bad_input():
    model = parsed("m (float[3] x, int64[1] i) => (float[1] y) { y = Gather(x, i) }")
    with pytest.raises((TypeError, nnapi.OperationError), match="index 7"):
        nnapi.diff(model, {"i": [7]}, ["wasm"])


def test_updates_of_a_row_may_be_added_in_any_order():
    model = parsed("""m (float[4, 8] x, int64[500, 1] i, float[500, 8] u) => (float[4, 8] y) {
        y = ScatterND<reduction = "add">(x, i, u) }""")
    inputs = {"i": RANDOM.integers(0, 4, (500, 1))}
    with nnapi.create_context("wasm") as context:
        graph = nnapi.load_onnx(model, context).graph()
        assert "scatter_reduce" in {node.op for node in graph._graph.nodes}
        slight = planted(Plant("y", lambda shape: ("mul", np.array(1 + 2**-21))))
        report = nnapi.diff(graph, inputs, [slight, planted(Plant("y", bias))])
    assert [run.ok for run in report.backends.values()] == [True, False]


def test_a_backend_is_compared_on_the_operators_that_it_reports(build):
    def model(builder, x):
        return builder.tanh(builder.erf(builder.exp(x), label="refused"), label="last")

    limits = nnapi.create_context("wasm").op_support_limits()
    del limits["erf"]
    backend = PlantedBackend(
        open_backend("wasm", BackendOptions()), [Plant("refused", bias), Plant("last", bias)]
    )
    context = nnapi.MLContext("some", backend, BackendOptions(limits=limits))
    report = nnapi.diff(build(model, x=np.zeros(8, "float32")), backends=[context])
    assert blamed(report) == [("node", ["last"])] and report.first_divergence.position == 2
    assert list(report.backends["some"].not_compared) == [1]
    assert "not compared on: 1 erf" in str(report)


def test_tensors_beyond_the_budget_go_to_a_file(network, monkeypatch):
    expected = nnapi.diff(network, backends=[planted(Plant("conv1", bias))])
    monkeypatch.setattr(store, "_BUDGET", 20_000)
    actual = nnapi.diff(network, backends=[planted(Plant("conv1", bias))])
    assert actual.backends["planted"].nodes == expected.backends["planted"].nodes


def test_the_json_keeps_its_keys(network_file):
    document = json.loads(
        json.dumps(nnapi.diff(network_file, backends=[planted(Plant("conv1", bias))]).to_dict())
    )
    run = document["backends"]["planted"]
    for part, keys in (
        (document, "ok model reference tolerance first_divergence first_non_finite"),
        (document, "backends onnx_file skipped"),
        (run, "ok description error remark seconds outputs faults nodes"),
        (run["faults"][0], "kind nodes difference"),
        (run["nodes"][0], "ok backend position label op local accumulated makes_non_finite"),
        (
            run["outputs"]["y"],
            "absolute relative ulp tolerance scaled mismatches size index expected actual",
        ),
    ):
        assert part.keys() >= set(keys.split())


# The release that wrote version 1 imported these nodes one by one, and not as an RMS norm.
RMS_NORM = """m (float[2, 8] x) => (float[2, 8] y) {
    two = Constant<value = float {2}>()
    epsilon = Constant<value = float {0.001}>()
    wave = Sin(x)
    positive = Exp(wave)
    square = Pow(positive, two)
    mean = ReduceMean<axes = [-1]>(square)
    padded = Add(mean, epsilon)
    root = Sqrt(padded)
    normal = Div(positive, root)
    y = Tanh(normal)
}"""


@pytest.mark.parametrize(("file", "text"), [("version-1.npz", RMS_NORM), ("version-2.npz", STAGED)])
def test_stored_runs_open_and_are_judged(file, text, tmp_path):
    stored = Path(__file__).with_name("stored") / file
    report = nnapi.diff(parsed(text), backends=[], against=stored)
    assert report.ok and list(report.backends) == [f"onnxruntime@{file}"]

    with np.load(stored) as archive:
        np.savez(tmp_path / file, **{**archive, "run/0/node/0/0": archive["run/0/node/0/0"] * 2})
    spoilt = nnapi.diff(parsed(text), backends=[], against=tmp_path / file)
    assert spoilt.first_divergence.position == 0
    other = re.sub("square|large|picked|wave|positive", r"other_\g<0>", text)
    with pytest.raises(nnapi.OperationError, match="another model"):
        nnapi.diff(parsed(other), backends=[], against=stored)
