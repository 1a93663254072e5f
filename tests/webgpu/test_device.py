"""Sharing, resources and failures."""

import gc

import numpy as np
import pytest
import wgpu

import nnapi
from nnapi.backends.webgpu import _device
from nnapi.backends.webgpu._native import WgpuDriver
from support.graphs import affine, shared_tensor
from support.webgpu import backend_of, build, normal, plain_device

ONES = np.ones((2, 3), np.float32)


def counters(context):
    return backend_of(context).counters()


def live_objects():
    """Without the size of wgpu's pool of free ids, which depends on the tests before."""
    report = wgpu.diagnostics.wgpu_native_counts.get_dict()
    return {kind: it["count"] for kind, it in report.items()}


def changes(context, work):
    gc.collect()
    before = counters(context)
    work()
    gc.collect()
    after = counters(context)
    return {name: after[name] - before[name] for name in after if after[name] != before[name]}


def test_device_must_be_a_device():
    with pytest.raises(TypeError, match="GPUDevice, not str"):
        nnapi.create_context(device="cuda")


def test_contexts_share_a_device_and_its_pipelines(gpu):
    affine(gpu)
    for options in ({"backend": "webgpu"}, {"device": backend_of(gpu).device}):
        with nnapi.create_context(**options) as other:
            assert backend_of(other).device is backend_of(gpu).device
            before = counters(gpu)["pipelines_created"]
            affine(other, shape=(5, 7), factor=9.0)  # sizes and literals are not in the source
            assert counters(gpu)["pipelines_created"] == before


def test_labels_stay_out_of_shaders(gpu):
    build(gpu, lambda b, x: b.neg(x), ONES)
    label = '*/ } "\n\0 {{ 1 / 0 }}'
    made = changes(gpu, lambda: build(gpu, lambda b, x: b.neg(x, label=label), ONES))
    assert "pipelines_created" not in made


def test_a_run_is_one_submit_and_makes_nothing(gpu):
    graph, x, y = affine(gpu), shared_tensor(gpu), shared_tensor(gpu)
    assert changes(gpu, lambda: gpu.compute(graph, {"x": ONES})) == {"submits": 1}
    assert changes(gpu, lambda: gpu.dispatch(graph, {"x": x}, {"y": y})) == {"submits": 1}


@pytest.mark.parametrize("threads", [1, 4])
def test_a_large_input_goes_in_parcels_ahead_of_its_run(gpu, monkeypatch, threads):
    monkeypatch.setattr(_device, "_UPLOAD_THREADS", threads)
    large = np.random.default_rng(0).integers(0, 200, (8 << 20) + 3, np.uint8)
    graph, inputs = build(gpu, lambda b, x, y: b.cast(x, "int32") + y, large, np.ones(1, np.int32))
    for step in range(5):  # from the third on, runs are encoded ahead
        given = {"x0": large + step, "x1": inputs["x1"] * step}
        np.testing.assert_array_equal(gpu.compute(graph, given)["y"], given["x0"] + given["x1"])
    assert changes(gpu, lambda: gpu.compute(graph, inputs)) == {"submits": 3 + 1}


@pytest.mark.parametrize("shape", [(2, 3), (512, 1024)], ids=["copied", "bound"])
def test_dispatch_follows_whichever_tensors_it_is_given(gpu, shape):
    graph = affine(gpu, shape)
    a, b = shared_tensor(gpu, shape), shared_tensor(gpu, shape)
    for source, target in [(a, b), (a, b), (b, a), (a, b)]:
        gpu.dispatch(graph, {"x": source}, {"y": target})
    a.destroy()
    c = shared_tensor(gpu, shape)
    gpu.dispatch(graph, {"x": b}, {"y": c})
    assert (gpu.compute(graph, {"x": np.ones(shape, np.float32)})["y"] == 3).all()
    assert (gpu.read_tensor(b) == 7).all()
    assert (gpu.read_tensor(c) == 15).all()


@pytest.mark.parametrize("ending", ["rebinding", "the graph's release", "an input's release"])
def test_the_command_buffer_left_over_changes_no_tensor_and_is_freed(gpu, ending):
    shape = (512, 1024)  # large enough to be bound in place
    gc.collect()
    before = live_objects()["CommandBuffer"]
    with affine(gpu, shape) as graph, shared_tensor(gpu, shape) as y:
        x = shared_tensor(gpu, shape)
        for _ in range(5):
            gpu.dispatch(graph, {"x": x}, {"y": y})
        assert live_objects()["CommandBuffer"] != before
        gpu.write_tensor(y, np.full(shape, 7, np.float32))
        if ending == "rebinding":
            gpu.dispatch(graph, {"x": y}, {"y": x})
        else:
            (graph if "graph" in ending else x).destroy()
        assert (gpu.read_tensor(y) == 7).all()
        assert live_objects()["CommandBuffer"] == before


def test_a_software_adapter_gets_a_long_run_in_pieces(monkeypatch):
    batches, submit = [], WgpuDriver.submit
    monkeypatch.setattr(WgpuDriver, "submit", lambda *call: (batches.append(1), submit(*call)))
    with nnapi.create_context("webgpu", accelerated=False) as context:
        flip = lambda b, x: b.cumulative_sum(b.reverse(x), 1)  # noqa: E731
        graph, inputs = build(context, lambda b, x: flip(b, flip(b, x) + x), normal(1 << 16, 2))
        batches.clear()
        (x,), y = inputs.values(), context.compute(graph, inputs)["y"]
    assert len(batches) > 1
    np.testing.assert_allclose(y, np.flip(np.flip(x).cumsum(1) + x).cumsum(1), atol=1e-5)


def test_checked_contexts_compile_shaders_with_bounds_checks(monkeypatch):
    device, compiled = plain_device(), []
    standard = device.create_shader_module
    monkeypatch.setattr(
        device, "create_shader_module", lambda code: compiled.append(code) or standard(code=code)
    )
    monkeypatch.delenv("NNAPI_CHECKED", raising=False)
    unchecked = nnapi.create_context(device=device)
    affine(unchecked)
    assert not compiled
    monkeypatch.setenv("NNAPI_CHECKED", "1")
    checked = nnapi.create_context(device=device)
    assert (checked.compute(affine(checked), {"x": ONES})["y"] == 3).all()
    assert compiled


def test_activations_reuse_memory(gpu):
    def chain(builder, x):
        for _ in range(50):
            x = builder.softmax(x, 1)
        return x

    x, kept = normal(255, 1001), []
    assert changes(gpu, lambda: kept.append(build(gpu, chain, x)))["live_bytes"] < 7 * x.nbytes


@pytest.mark.parametrize("runs", [1, 5], ids=["once", "encoded ahead"])
def test_cycles_leave_nothing_behind(gpu, runs):
    def cycles():
        for _ in range(20):
            graph, x, y = affine(gpu), shared_tensor(gpu), shared_tensor(gpu)
            for _ in range(runs):
                gpu.compute(graph, {"x": ONES})
                gpu.dispatch(graph, {"x": x}, {"y": y})
            gpu.read_tensor(y)

    cycles()
    gc.collect()
    objects = live_objects()
    assert set(changes(gpu, cycles)) == {"submits"}
    assert live_objects() == objects


def test_a_pooled_buffer_comes_back_as_zeros(gpu):
    with shared_tensor(gpu) as tensor:
        gpu.write_tensor(tensor, ONES)
    assert not gpu.read_tensor(shared_tensor(gpu)).any()


def test_tensors_larger_than_one_transfer(gpu):
    data = np.resize(np.arange(251, dtype=np.uint8), (33 << 20) + 3)
    with shared_tensor(gpu, data.shape, "uint8") as tensor:
        gpu.write_tensor(tensor, data)
        assert np.array_equal(gpu.read_tensor(tensor), data)


def test_profile_names_nodes_and_counts_operations(gpu):
    graph, inputs = build(gpu, lambda b, x: b.matmul(x, x, label="square"), normal(32, 32))
    (line,) = gpu._profile(graph, inputs)
    assert ([node.label for node in line.nodes], line.flops) == (["square"], 2 * 32**3)
    assert 0 < line.seconds < 60


@pytest.mark.parametrize("call", ["record", "submit", "poll"])
def test_a_graph_runs_again_after_an_interruption(gpu, call, monkeypatch):
    graph, original = affine(gpu), getattr(WgpuDriver, call)

    def interrupted(*arguments, **options):
        original(*arguments, **options)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(WgpuDriver, call, interrupted)
        with pytest.raises(KeyboardInterrupt):
            gpu.compute(graph, {"x": ONES})
    assert (gpu.compute(graph, {"x": 2 * ONES})["y"] == 5).all()


def test_running_out_of_memory_fails_the_build_alone(gpu, monkeypatch):
    device = backend_of(gpu).device
    create_buffer = device.create_buffer

    def scarce(*, size, usage):
        if usage & wgpu.BufferUsage.MAP_READ:
            raise wgpu.GPUOutOfMemoryError("Not enough memory left.")
        return create_buffer(size=size, usage=usage)

    def fail():
        with pytest.raises(nnapi.OperationError, match="out of memory"):
            build(gpu, lambda b, x: x * b.constant(normal(777)), normal(777))

    monkeypatch.setattr(device, "create_buffer", scarce)
    assert "live_bytes" not in changes(gpu, fail)
    assert not gpu.lost.done()


@pytest.mark.parametrize("use", ["compute", "dispatch", "read", "write", "allocate", "build"])
def test_a_lost_device_loses_the_context_quietly(use, caplog):
    device = plain_device()
    context = nnapi.create_context(device=device)
    graph, x, y = affine(context), shared_tensor(context), shared_tensor(context)
    uses = {
        "compute": lambda: context.compute(graph, {"x": ONES}),
        "dispatch": lambda: context.dispatch(graph, {"x": x}, {"y": y}),
        "read": lambda: context.read_tensor(x),
        "write": lambda: context.write_tensor(x, ONES),
        "allocate": lambda: shared_tensor(context),
        "build": lambda: affine(context),
    }
    for _ in range(5):  # so that a command buffer is waiting
        uses[use]()
    device.destroy()
    with pytest.raises(nnapi.OperationError, match="lost"):
        uses[use]()
    assert "lost" in context.lost.result(0).message
    assert caplog.messages == []
