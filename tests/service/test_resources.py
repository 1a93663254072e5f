import gc
import weakref

import numpy as np
import pytest

import nnapi
from nnapi._graph.constant import Constant
from nnapi._graph.graph import Value
from nnapi._util.files import atomic_write
from nnapi.backends import (
    BackendLostError,
    BackendOptions,
    CountsResources,
    ImportsTextures,
    open_backend,
    provides,
)
from support.graphs import affine, shared_tensor
from support.processes import script


class Watched:
    """A real backend that records which of its tensors are alive, and can be made to fail."""

    def __init__(self):
        self.backend = open_backend("wasm", BackendOptions(threads=1))
        self.alive, self.closed, self.failure = 0, False, None

    def __getattr__(self, name):
        return getattr(self.backend, name)

    def allocate(self, value):
        if self.failure:
            raise self.failure
        gc.collect()  # finalizers may run in the middle of any call
        self.alive += 1
        return self.backend.allocate(value)

    def release(self, storage):
        self.alive -= 1
        self.backend.release(storage)

    def close(self):
        self.closed = True
        self.backend.close()


def test_what_is_collected_during_a_call_is_released_after_it():
    backend = Watched()
    context = nnapi.MLContext("watched", backend)
    cycle = [shared_tensor(context)]
    cycle.append(cycle)
    del cycle
    kept = shared_tensor(context)
    assert backend.alive == 1
    del context
    assert not backend.closed
    del kept
    assert (backend.alive, backend.closed) == (0, True)


def test_optional_abilities_are_seen_through_a_wrapper():
    wrapper = Watched()
    for backend, expected in (
        (wrapper.backend, False),
        (open_backend("webgpu", BackendOptions()), True),
    ):
        wrapper.backend = backend
        assert provides(wrapper, ImportsTextures) == provides(wrapper, CountsResources) == expected


def test_a_lost_backend_resolves_lost_and_a_new_context_works():
    backend = Watched()
    context = nnapi.MLContext("watched", backend)
    graph = affine(context)
    backend.failure = MemoryError("none left")
    with pytest.raises(nnapi.OperationError, match="out of memory"):
        shared_tensor(context)
    assert not context.lost.done()
    backend.failure = BackendLostError("unplugged")
    with pytest.raises(nnapi.OperationError, match="unplugged"):
        shared_tensor(context)
    assert "unplugged" in context.lost.result(0).message
    with pytest.raises(nnapi.InvalidStateError, match="unplugged"):
        context.compute(graph, {"x": np.zeros((2, 3), np.float32)})
    assert backend.closed
    assert shared_tensor(nnapi.create_context("wasm")).shape == (2, 3)


def test_destroying_a_graph_lets_go_of_its_constants(backend_context):
    data = np.ones((64, 64), np.float32)
    builder = nnapi.MLGraphBuilder(backend_context)
    value = Value(data.shape, data.dtype.name, Constant.of(data))  # which does not copy it
    tensor = nnapi.MLTensor(backend_context, value)
    graph = builder.build({"y": builder.input("x", [1, 64]) @ builder.constant(tensor)})
    watch = weakref.ref(data)
    del data, value, tensor
    graph.destroy()
    gc.collect()
    assert watch() is None


def test_input_past_a_limit_is_refused_before_memory_is_taken():
    source = """
        import resource, numpy, nnapi
        context = nnapi.create_context("onnxruntime", threads=1)
        builder = nnapi.MLGraphBuilder(context)
        x, sequence = builder.input("x", [1]), builder.input("sequence", [40_000, 1, 1])
        weight, pixel = builder.input("weight", [1, 3, 1]), builder.input("pixel", [1] * 4)
        long = builder.slice(sequence, [0, 0, 0], [30_000, 1, 1])
        layers = {str(n): builder.gru(long, weight, weight, 30_000, 1)[0] for n in range(5)}
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
        for call in (
            lambda: context.create_tensor([2**20, 2**20]),
            lambda: builder.constant(numpy.broadcast_to(numpy.float32(0), [2**30])),
            lambda: builder.expand(x, [2**31 - 1]),
            lambda: builder.reshape(x, [1] * 9),
            lambda: builder.concat([x] * 8193, 0),
            lambda: builder.gru(sequence, weight, weight, 40_000, 1),
            lambda: builder.reshape(x, range(1, 2**31)),
            lambda: builder.build({"y": builder.resample2d(pixel, sizes=[1, 2**28])}),
            lambda: builder.build(layers),
        ):
            try:
                call()
            except (TypeError, nnapi.NotSupportedError) as error:
                print(error)
    """
    limits = ["2,147,483,647"] * 3 + ["8 axes", "8192 tensors", "32768"]
    limits += ["a short list", "67,108,864", "150,000 steps in all; the limit is 131,072"]
    for limit, message in zip(limits, script(source).splitlines(), strict=True):
        assert limit in message


def test_a_long_pad_builds_without_a_table_of_its_positions():
    source = """
        import resource, nnapi
        builder = nnapi.MLGraphBuilder(nnapi.create_context("wasm", threads=1))
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
        x = builder.pad(builder.input("x", [4], "uint8"), [0], [2**30], mode="edge")
        print(builder.build({"y": builder.pad(x, [1], [1], mode="reflection")}).outputs["y"].shape)
    """
    assert script(source) == f"({2**30 + 6},)\n"


@pytest.mark.parametrize("cpu_backend", ["onnxruntime", "wasm"])
def test_a_pool_costs_nothing_for_the_part_of_its_window_that_is_padding(cpu_backend):
    context = nnapi.create_context(cpu_backend)
    builder = nnapi.MLGraphBuilder(context)
    x = builder.input("x", [1, 1, 1, 2])
    y = builder.average_pool2d(x, window_dimensions=[2**30 + 1] * 2, padding=[2**29] * 4)
    result = context.compute(builder.build({"y": y}), {"x": [[[[1, 5]]]]})
    assert result["y"].tolist() == [[[[3, 3]]]]


def test_the_node_limit(monkeypatch):
    monkeypatch.setattr("nnapi._graph.recorder.MAX_NODES", 2)
    builder = nnapi.MLGraphBuilder(nnapi.create_context("wasm"))
    x = builder.relu(builder.relu(builder.input("x", [1])))
    with pytest.raises(nnapi.NotSupportedError, match="at most 2 nodes"):
        builder.relu(x)


def test_a_chain_deeper_than_pythons_stack_builds_and_runs(backend_context):
    builder = nnapi.MLGraphBuilder(backend_context)
    x, one = builder.input("x", [2]), builder.constant(np.ones(2, np.float32))
    for _ in range(3000):
        x = x + one
    result = backend_context.compute(builder.build({"y": x}), {"x": [0, 1]})
    assert result["y"].tolist() == [3000, 3001]


def test_an_interrupted_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "results"
    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert {each.name: each.read_bytes() for each in tmp_path.iterdir()} == {"results": b"old"}
