import asyncio
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nnapi
from nnapi import InvalidStateError, MLGraphBuilder
from support.graphs import affine, shared_tensor

ONES = np.ones((2, 3), np.float32)


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"backend": "cuda"}, "unknown backend 'cuda'; choose from onnxruntime, wasm, webgpu"),
        ({"backend": {"device": "gpu"}}, "must be a name, not dict; .* keyword arguments"),
        ({"power_preference": "max"}, "power_preference"),
        ({"threads": 0}, "threads"),
        ({"backend": "webgpu", "variant": "simd"}, "variant"),
    ],
)
def test_bad_options(arguments, problem):
    with pytest.raises(TypeError, match=problem):
        nnapi.create_context(**arguments)


def test_auto_takes_a_gpu_only_if_it_is_hardware_and_allowed():
    on_hardware = nnapi.create_context("webgpu", power_preference="high-performance").accelerated
    assert nnapi.create_context().backend == ("webgpu" if on_hardware else "wasm")
    assert nnapi.create_context(accelerated=False).backend == "wasm"


def test_a_backend_registers_by_entry_point(tmp_path, monkeypatch):
    (tmp_path / "other-1.dist-info").mkdir()
    (tmp_path / "other-1.dist-info/METADATA").write_text("Name: other\nVersion: 1\n")
    (tmp_path / "other-1.dist-info/entry_points.txt").write_text(
        "[nnapi.backends]\nother = nnapi.backends.onnxruntime:open_reference\n"
        "broken = absent_package:open_backend\n"
        "interrupted = interrupted:open_backend\n"
    )
    (tmp_path / "interrupted.py").write_text("raise ImportError from KeyboardInterrupt()")
    monkeypatch.syspath_prepend(tmp_path)
    context = nnapi.create_context("other")
    assert context.backend == "other"
    assert_array_equal(context.compute(affine(context), {"x": ONES})["y"], 3 * ONES)
    with pytest.raises(nnapi.NotSupportedError, match=r"broken backend .* 'absent_package'"):
        nnapi.create_context("broken")
    with pytest.raises(KeyboardInterrupt):  # rather than a backend for the diff to pass over
        nnapi.create_context("interrupted")


def test_support_limits_are_what_the_builder_enforces(backend_context):
    limits = backend_context.op_support_limits()
    assert limits["conv2d"]["filter"] == {
        "data_types": ["float32", "float16"],
        "rank_range": {"min": 4, "max": 4},
    }
    builder = MLGraphBuilder(backend_context)
    for data_type in limits["input"]["data_types"]:
        x = builder.input(data_type, [1] * limits["input"]["rank_range"]["max"], data_type)
        if data_type in limits["abs"]["input"]["data_types"]:
            assert builder.abs(x).data_type == data_type
        else:
            with pytest.raises(TypeError, match=data_type):
                builder.abs(x)
    with pytest.raises(TypeError, match="limit"):
        builder.input("large", [limits["max_tensor_byte_length"] // 4 + 1])


@pytest.mark.parametrize(
    ("inputs", "problem"),
    [
        ({}, "missing input 'x'"),
        ({"x": ONES, "z": ONES}, "unknown input 'z'"),
        ({"x": ONES.T}, r"input 'x': expected shape \[2, 3\], got \[3, 2\]"),
        ({"x": ONES.astype(np.float64)}, "input 'x': expected float32 data, got float64"),
        ([ONES], "inputs must be a mapping"),
    ],
)
def test_wrong_inputs_are_named(backend_context, inputs, problem):
    with pytest.raises(TypeError, match=problem):
        backend_context.compute(affine(backend_context), inputs)


def test_results_are_never_overwritten(backend_context):
    builder = MLGraphBuilder(backend_context)
    x = builder.input("x", [2, 3])
    y = -x
    graph = builder.build({"y": y, "again": y, "same": builder.identity(x)})
    first = backend_context.compute(graph, {"x": ONES})
    backend_context.compute(graph, {"x": 5 * ONES})
    first["again"][:] = 0
    assert_array_equal(first["y"], -ONES)
    assert_array_equal(first["same"], ONES)
    assert not np.shares_memory(first["same"], ONES)


def test_any_text_serves_as_a_name(backend_context):
    name = "a\0b\n\"'*/ {{ x }} \x1b[31m 名前"
    builder = MLGraphBuilder(backend_context)
    first, second = builder.input(name, [1]), builder.input("a", [1])
    graph = builder.build({name: builder.sub(first, second, label=name)})
    assert backend_context.compute(graph, {name: [5], "a": [2]}) == {name: [3]}


def test_a_graph_runs_only_on_its_own_living_context(backend):
    context = nnapi.create_context(backend)
    with affine(context) as graph, pytest.raises(TypeError, match="another context"):
        nnapi.create_context(backend).compute(graph, {"x": ONES})
    graph.destroy()
    with pytest.raises(InvalidStateError, match="graph was destroyed"):
        context.compute(graph, {"x": ONES})


def test_a_destroyed_context_is_lost_and_refuses_work(backend):
    context = nnapi.create_context(backend)
    graph, x, y = affine(context), shared_tensor(context), shared_tensor(context)
    builder = MLGraphBuilder(context)
    pending = -builder.input("x", [1])
    context.dispatch(graph, {"x": x}, {"y": y})
    assert not context.lost.done()
    context.destroy()
    context.destroy()
    assert "destroyed" in context.lost.result(0).message
    for call in (
        lambda: MLGraphBuilder(context),
        lambda: builder.input("z", [1]),
        lambda: builder.build({"y": pending}),
        lambda: context.create_tensor([1]),
        lambda: context.dispatch(graph, {"x": x}, {"y": y}),
        lambda: context.compute(graph, {"x": ONES}),
    ):
        with pytest.raises(InvalidStateError):
            call()
    for call in (lambda: context.read_tensor(y), lambda: context.write_tensor(x, ONES)):
        with pytest.raises(TypeError, match="destroyed"):
            call()
    graph.destroy()
    x.destroy()


def test_lost_can_be_awaited_after_another_waiter_gave_up():
    context = nnapi.create_context("wasm")

    async def main():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(context.lost, 0.01)
        asyncio.get_running_loop().call_soon(context.destroy)
        return await context.lost

    assert "destroyed" in asyncio.run(main()).message


def test_compute_async_takes_its_inputs_at_the_call(backend_context):
    graph, data = affine(backend_context), ONES.copy()

    async def main():
        pending = []
        for value in range(8):
            data[:] = value
            pending.append(backend_context.compute_async(graph, {"x": data}))
        return await asyncio.gather(*pending)

    assert [result["y"][0, 0] for result in asyncio.run(main())] == list(range(1, 17, 2))


def test_a_context_says_that_it_cannot_be_pickled():
    with pytest.raises(TypeError, match="MLContext"):
        pickle.dumps(nnapi.create_context("wasm"))
