import os
import signal
import threading
from pathlib import Path

import numpy as np
import pytest

import nnapi
from nnapi._conform.generated import chains, conversions
from nnapi.backends import BackendOptions
from nnapi.backends.onnxruntime import _session, open_reference


@pytest.fixture
def ort():
    with nnapi.create_context("onnxruntime", threads=1) as context:
        yield context


def test_reference_passes_the_cases_that_optimizers_rewrite():
    context = nnapi.MLContext("reference", open_reference(BackendOptions()))
    cases = [*chains.family.cases, *conversions.family.cases]
    assert {case.name: reason for case in cases if (reason := case.failure(context))} == {}


def test_any_names_and_outputs_that_share_a_value(ort, capfd):
    builder = nnapi.MLGraphBuilder(ort)
    a, b = (builder.input(name, [1]) for name in ("x\0a", "x\0b"))
    y = builder.sub(a, b, label="\ud800\0")
    folded = builder.neg(builder.constant([4], "float32"))
    graph = builder.build({"x\0a": y, "\ud800": y, "same": builder.identity(a), "folded": folded})
    results = ort.compute(graph, {"x\0a": [5], "x\0b": [3]})
    assert {name: it.tolist() for name, it in results.items()} == {
        "x\0a": [2],
        "\ud800": [2],
        "same": [5],
        "folded": [-4],
    }
    assert all(it.flags.owndata for it in results.values())
    assert capfd.readouterr() == ("", "")


def test_its_errors_are_ours_and_are_not_printed(capfd):
    with pytest.raises(nnapi.OperationError, match="ONNX Runtime failed"):
        _session.Session(b"not a model", {}, _session.Settings(1, optimize=True))
    assert capfd.readouterr() == ("", "")


@pytest.mark.skipif(not Path("/proc/self/task").is_dir(), reason="counts threads in /proc")
@pytest.mark.parametrize("threads", [1, 4])
def test_threads(threads):
    def running():
        return set(Path("/proc/self/task").iterdir())

    with nnapi.create_context("onnxruntime", threads=threads) as context:
        builder, before = nnapi.MLGraphBuilder(context), running()
        with builder.build({"y": -builder.input("x", [1])}):
            assert len(running() - before) == threads - 1


def test_graphs_read_a_shared_constant_in_place(ort):
    """A change to the one array, which no caller could make, shows in both graphs."""
    table = ort.create_constant_tensor(np.zeros((512, 8), np.float32))
    graphs = []
    for count in (1, 2):
        builder = nnapi.MLGraphBuilder(ort)
        rows = builder.gather(builder.constant(table), builder.input("i", [count], "int32"))
        graphs.append(builder.build({"rows": rows}))
    table._value.constant.read().base[...] = 7
    for count, graph in enumerate(graphs, 1):
        assert (ort.compute(graph, {"i": [0] * count})["rows"] == 7).all()


def test_ctrl_c_stops_a_run_and_leaves_the_graph_usable(ort, monkeypatch):
    builder = nnapi.MLGraphBuilder(ort)
    x = y = builder.input("x", [384, 384])
    for _ in range(200):
        y = y @ x
    graph, identity = builder.build({"y": y}), np.eye(384, dtype=np.float32)
    run, errors = _session.Session._run, []

    def run_after_ctrl_c(*arguments):
        threading.Timer(0.01, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            run(*arguments)
        except nnapi.OperationError as error:
            errors.append(str(error))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(_session.Session, "_run", run_after_ctrl_c)
        ort.compute(graph, {"x": identity})
    assert "terminate" in errors[0]
    assert (ort.compute(graph, {"x": identity})["y"] == identity).all()


def test_profile_names_the_nodes(ort):
    builder = nnapi.MLGraphBuilder(ort)
    x = builder.input("x", [8, 8])
    graph = builder.build({"y": builder.softmax(builder.matmul(x, x, label="square"), 1)})
    steps = graph._executable().profile({"x": np.ones((8, 8), np.float32)})
    assert [(it.kernel, [node.label for node in it.nodes]) for it in steps] == [
        ("MatMul", ["square"]),
        ("Softmax", [""]),
    ]
