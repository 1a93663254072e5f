"""The 4 GiB of linear memory: sharing it, reusing it, filling it and giving it back."""

import itertools
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nnapi
from nnapi.backends.wasm._heap import Block, Heap
from support.graphs import shared_tensor
from support.processes import python
from support.wasm import Case

GIB = 1 << 30


@pytest.fixture
def fresh():
    with nnapi.create_context("wasm", threads=2) as context:
        yield context


def linear(context, weights, rows):
    builder = nnapi.MLGraphBuilder(context)
    x = builder.input("x", [rows, weights.shape[0]])
    return builder.build({"y": builder.softmax(x @ builder.constant(weights), 1)})


@given(st.lists(st.integers(0, 1000), max_size=40), st.randoms())
def test_the_heap_never_overlaps_and_always_heals(sizes, random):
    heap, live = Heap(0, 1 << 16), []
    for size in sizes:
        live.append(heap.allocate(size))
        assert live[-1].end - live[-1].start >= size
        assert all(a.end <= b.start for a, b in itertools.pairwise(sorted(live)))
        if random.random() < 0.4:
            heap.free(live.pop(random.randrange(len(live))))
    for block in live:
        heap.free(block)
    assert heap.allocate(1 << 16) == Block(0, 1 << 16)


def test_graphs_share_packed_weights_until_the_last_is_gone(fresh):
    weights = fresh.create_constant_tensor(np.ones((256, 512), np.float32))
    first = linear(fresh, weights, 1)
    packed = fresh.info["weight_bytes"]
    assert packed == pytest.approx(256 * 512 * 4, rel=0.01)
    second = linear(fresh, weights, 9)
    first.destroy()
    assert fresh.info["weight_bytes"] == packed
    result = fresh.compute(second, {"x": np.ones((9, 256), np.float32)})["y"]
    np.testing.assert_array_equal(result, np.full((9, 512), 1 / 512))
    second.destroy()
    assert fresh.info["weight_bytes"] == 0


def test_graphs_share_the_memory_of_activations(fresh):
    weights = fresh.create_constant_tensor(np.ones((8, 1024), np.float32))
    graphs = {rows: linear(fresh, weights, rows) for rows in range(500, 520)}
    for rows, graph in graphs.items():
        fresh.compute(graph, {"x": np.ones((rows, 8), np.float32)})
    one_graph = 2 * 520 * 1024 * 4
    assert fresh.info["memory_bytes"] < 1.5 * one_graph


def test_cycles_of_build_run_and_drop_leave_memory_flat(fresh):
    sizes = []
    for cycle in range(400):
        graph = linear(fresh, np.ones((64, 64 + cycle % 7), np.float32), 30)
        fresh.compute(graph, {"x": np.ones((30, 64), np.float32)})
        tensor = fresh.create_tensor([5000 + cycle % 5])
        if cycle % 2:
            graph.destroy()
            tensor.destroy()
        sizes.append(fresh.info["memory_bytes"])
    assert sizes[-1] == sizes[80]


def test_a_graph_follows_its_arena_and_its_tensors_when_they_move(fresh):
    case = Case(fresh)
    x = case.random(40, 40)
    expected = case.compute(x @ x @ x)
    for _ in range(3):
        source, result = shared_tensor(fresh, (40, 40)), shared_tensor(fresh, (40, 40))
        assert not fresh.read_tensor(source).any()  # though the memory has been used
        fresh.write_tensor(source, case.inputs["x0"])
        fresh.dispatch(case.graph, {"x0": source}, {"y": result})
        np.testing.assert_array_equal(fresh.compute(case.graph, case.inputs)["y"], expected)
        np.testing.assert_array_equal(fresh.read_tensor(result), expected)


@pytest.mark.parametrize("variant", ["scalar", "relaxed-simd-threads"])
def test_addresses_beyond_two_gib_work_and_the_end_is_a_clear_error(variant):
    with nnapi.create_context("wasm", variant=variant, threads=2) as context:
        untouched = [context.create_tensor([GIB], "uint8") for _ in range(3)]
        with pytest.raises(nnapi.OperationError, match=r"out of WASM memory: 1,073,741,824 bytes"):
            context.create_tensor([GIB], "uint8")
        case = Case(context)
        x, w = case.random(1, 32, 24, 24), case.random(32, 32, 3, 3, constant=True)
        y = case.builder.max_pool2d(case.builder.conv2d(x, w), window_dimensions=[2, 2])
        case.check(case.builder.reverse(y) @ case.random(21, 30), atol=0.1)
        assert context.info["memory_bytes"] > len(untouched) * GIB


def test_a_graph_that_cannot_fit_is_refused_before_memory_grows(fresh):
    before = fresh.info
    case = Case(fresh)
    wide = case.random(22_000, 2) @ case.random(2, 22_000, constant=True)
    y = case.builder.softmax(wide, 1) @ wide
    with pytest.raises(nnapi.OperationError, match="out of WASM memory"):
        case.builder.build({"y": case.builder.reduce_sum(y)})
    assert fresh.info == before
    after = Case(fresh)
    after.check(after.random(9, 2) @ after.random(2, 9, constant=True))


def test_destroying_a_context_unmaps_its_memory_while_graphs_remain(fresh):
    memory = weakref.ref(fresh._timeline.backend._runtime.memory.extern)
    case = Case(fresh)
    case.compute(case.random(9, 2) @ case.random(2, 9, constant=True))
    tensor = shared_tensor(fresh)
    fresh.destroy()
    assert memory() is None
    assert tensor.shape == (2, 3)
    assert fresh.info["memory_bytes"] == 0


def test_a_view_of_the_memory_may_outlive_the_modules_at_exit():
    source = """
import os, nnapi
context = nnapi.create_context("wasm", threads=1)
view = context._timeline.backend._runtime.memory.array(0, (1,), "uint8")
from wasmtime import _ffi
os.kept = _ffi, view  # Python empties this module after wasmtime's
context.destroy()
"""
    done = python("-c", source)
    assert (done.returncode, done.stderr) == (0, "")
