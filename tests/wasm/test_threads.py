"""Workers: what they compute, when they sleep, and how they end."""

import gc
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nnapi
from nnapi.backends import BackendOptions, open_backend
from nnapi.backends.wasm import _runtime
from support.graphs import affine
from support.wasm import Case, worker_threads


def network(case):
    """A little of every kernel that adds things up."""
    builder = case.builder
    x = case.normal(1, 3, 60, 52)
    for shape, groups in [((32, 3, 3, 3), 1), ((32, 32, 3, 3), 1), ((32, 1, 3, 3), 32)]:
        weights = case.normal(*shape, constant=True)
        x = builder.gelu(builder.conv2d(x, weights, groups=groups, padding=[1, 1, 1, 1]))
    x = builder.reshape(builder.average_pool2d(x, window_dimensions=[3, 3]), [32, 58 * 50])
    x = builder.layer_normalization(x) @ case.normal(58 * 50, 300, constant=True)
    return builder.softmax(x / 50, 1) + builder.reduce_mean(x)


def network_result(threads):
    with nnapi.create_context("wasm", threads=threads) as context:
        case = Case(context)
        return case.compute(network(case))


def cpu_seconds(threads):
    return [time.clock_gettime(time.pthread_getcpuclockid(thread.ident)) for thread in threads]


def wait_until_asleep(threads):
    for _ in range(200):
        before = cpu_seconds(threads)
        time.sleep(0.05)
        if cpu_seconds(threads) == before:
            return before
    pytest.fail("the workers never slept")


@pytest.mark.parametrize("threads", [2, 3, 16, 64])
def test_results_do_not_depend_on_the_thread_count(threads):
    np.testing.assert_array_equal(network_result(threads), network_result(1))


def test_many_contexts_at_once():
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(network_result, [1, 2, 3, 4] * 4))
    assert all(np.array_equal(result, results[0]) for result in results)


def test_workers_wake_for_large_steps_only_and_then_sleep():
    others = worker_threads()
    with nnapi.create_context("wasm", threads=2) as context:
        workers = worker_threads() - others
        at_rest = wait_until_asleep(workers)
        tiny = affine(context)
        for _ in range(100):
            context.compute(tiny, {"x": np.ones((2, 3), np.float32)})
        assert cpu_seconds(workers) == at_rest
        case = Case(context)
        case.compute(network(case))
        assert wait_until_asleep(workers) > at_rest


@pytest.mark.parametrize("close", [True, False], ids=["closed", "collected"])
def test_workers_end_with_their_backend(close):
    others = worker_threads()
    backend = open_backend("wasm", BackendOptions(threads=4))
    assert len(worker_threads() - others) == 3
    if close:
        backend.close()
    else:
        del backend
        gc.collect()
    assert worker_threads() <= others


@pytest.mark.parametrize(
    ("variant", "broken", "message"),
    [
        ("simd", 0, "a WASM kernel failed"),
        ("simd-threads", 0, "a WASM kernel failed"),
        ("simd-threads", 2, "a WASM worker failed"),
    ],
)
def test_a_trap_loses_the_context_and_strands_no_thread(monkeypatch, variant, broken, message):
    others, instances = worker_threads(), []
    take_stack = _runtime._Instance.take_stack

    def take_a_bad_stack(instance, heap, memory):
        take_stack(instance, heap, memory)
        if len(instances) == broken:
            instance._exports["__stack_pointer"].set_value(instance._store, 3 << 30)
        instances.append(instance)

    monkeypatch.setattr(_runtime._Instance, "take_stack", take_a_bad_stack)
    context = nnapi.create_context("wasm", variant=variant, threads=3)
    monkeypatch.undo()
    case = Case(context)
    graph = case.builder.build({"y": network(case)})
    with pytest.raises(nnapi.OperationError, match=f"{message}.*out of bounds"):
        for _ in range(10_000):  # until the broken thread gets some of the work
            context.compute(graph, case.inputs)
    assert message in context.lost.result(0).message
    assert worker_threads() <= others
    assert np.isfinite(network_result(2)).all()


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_one_long_step_and_the_context_survives(threads):
    with nnapi.create_context("wasm", threads=threads) as context:
        case = Case(context)
        hours_of_work = case.builder.conv2d(
            case.random(1, 1, 3000, 3000), case.random(1, 1, 999, 999)
        )
        graph = case.builder.build({"y": hours_of_work})
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            context.compute(graph, case.inputs)
        after = Case(context)
        after.check(after.random(200, 300) @ after.random(300, 100))


def test_the_interpreter_exits_with_contexts_idle_and_running():
    script = """
import threading, time, numpy as np, nnapi
idle, busy = (nnapi.create_context("wasm", threads=3) for _ in range(2))
builder = nnapi.MLGraphBuilder(busy)
x = builder.input("x", [500, 500])
graph = builder.build({"y": x @ x})
def work():
    while True:
        busy.compute(graph, {"x": np.ones((500, 500), np.float32)})
threading.Thread(target=work, daemon=True).start()
time.sleep(0.1)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
