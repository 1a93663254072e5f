import asyncio

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nnapi
from nnapi import InvalidStateError, MLGraphBuilder
from nnapi._graph.data_types import DATA_TYPES
from support.graphs import affine, shared_tensor

DATA = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.mark.parametrize("data_type", DATA_TYPES)
@pytest.mark.parametrize("shape", [(), (3,), (2, 5)])
def test_a_tensor_starts_as_zeros_and_keeps_the_last_write(backend_context, data_type, shape):
    with shared_tensor(backend_context, shape, data_type) as tensor:
        assert (tensor.shape, tensor.data_type, tensor.constant) == (shape, data_type, False)
        zeros = np.zeros(shape, data_type)
        assert_array_equal(backend_context.read_tensor(tensor), zeros, strict=True)
        backend_context.write_tensor(tensor, np.full(shape, 5, data_type))
        backend_context.write_tensor(tensor, np.full(shape, 7, data_type).tobytes())
        assert_array_equal(backend_context.read_tensor(tensor), zeros + 7, strict=True)


@pytest.mark.parametrize("descriptor", [([0],), ([2**31],), ([1] * 9,), ([1], "float64"), (3,)])
def test_bad_descriptors(backend_context, descriptor):
    with pytest.raises(TypeError):
        backend_context.create_tensor(*descriptor)


def test_reads_and_writes_are_checked(backend_context):
    context = backend_context
    tensor, private = shared_tensor(context), context.create_tensor([2, 3])
    foreign, destroyed = shared_tensor(nnapi.create_context("wasm")), shared_tensor(context)
    destroyed.destroy()
    for bad, problem in ((private, "=True"), (foreign, "another"), (destroyed, "destroyed")):
        with pytest.raises(TypeError, match=problem):
            context.read_tensor(bad)
        with pytest.raises(TypeError, match=problem):
            context.write_tensor(bad, DATA)
    for data in (bytes(23), DATA.T, DATA.astype(np.int32)):
        with pytest.raises(TypeError):
            context.write_tensor(tensor, data)


def test_reading_into_a_buffer(backend_context):
    tensor = shared_tensor(backend_context)
    backend_context.write_tensor(tensor, DATA)
    for buffer in (np.empty_like(DATA), bytearray(24)):
        backend_context.read_tensor(tensor, buffer)
        assert bytes(buffer) == DATA.tobytes()
    for buffer in (bytearray(20), bytearray(28), bytes(24), np.empty((3, 2), np.float32).T):
        with pytest.raises(TypeError):
            backend_context.read_tensor(tensor, buffer)


def test_dispatches_chain_in_order_and_leave_inputs_alone(backend_context):
    context = backend_context
    double, triple = affine(context), affine(context, factor=3)
    first, a, b = (shared_tensor(context) for _ in range(3))
    context.write_tensor(first, DATA)
    context.dispatch(double, {"x": first}, {"y": a})
    expected = DATA * 2 + 1
    for _ in range(3):
        context.dispatch(triple, {"x": a}, {"y": b})
        context.dispatch(double, {"x": b}, {"y": a})
        expected = (expected * 3 + 1) * 2 + 1
    context.write_tensor(b, DATA)
    double.destroy()
    assert_array_equal(context.read_tensor(a), expected)
    assert_array_equal(context.read_tensor(first), DATA)


def test_each_dispatch_may_bind_new_tensors(backend_context):
    graph = affine(backend_context)
    for value in range(4):
        with shared_tensor(backend_context) as x, shared_tensor(backend_context) as y:
            backend_context.write_tensor(x, DATA + value)
            backend_context.dispatch(graph, {"x": x}, {"y": y})
            x.destroy()
            assert_array_equal(backend_context.read_tensor(y), (DATA + value) * 2 + 1)


def test_bindings_are_checked(backend_context):
    context = backend_context
    builder = MLGraphBuilder(context)
    p, q = builder.input("p", [2, 3]), builder.input("q", [2, 3])
    graph = builder.build({"sum": p + q, "product": p * q})
    x, y, z = (shared_tensor(context) for _ in range(3))
    inputs, outputs = {"p": x, "q": x}, {"sum": y, "product": z}
    for changed_inputs, changed_outputs, problem in (
        ({"r": x}, {}, "unknown input 'r'"),
        ({"p": shared_tensor(context, (3, 2))}, {}, r"expected float32\[2, 3\]"),
        ({"p": context.create_constant_tensor(DATA)}, {}, "constant"),
        ({"p": DATA}, {}, "must be an MLTensor"),
        ({}, {"sum": shared_tensor(context, data_type="int32")}, "got int32"),
        ({}, {"sum": z}, "bound again"),
        ({}, {"sum": x}, "bound again"),
    ):
        with pytest.raises(TypeError, match=problem):
            context.dispatch(graph, inputs | changed_inputs, outputs | changed_outputs)
    context.write_tensor(x, DATA)
    context.dispatch(graph, inputs, outputs)
    assert_array_equal(context.read_tensor(z), DATA * DATA)


def test_graphs_outlive_the_constant_tensor_that_they_share(backend_context):
    builders = [MLGraphBuilder(backend_context) for _ in range(3)]
    with backend_context.create_constant_tensor(DATA) as tensor:
        assert tensor.constant and not tensor.readable
        sums = [builder.constant(tensor) + builder.input("x", [2, 3]) for builder in builders]
        first, second = (builders[index].build({"y": sums[index]}) for index in (0, 1))
    first.destroy()
    assert_array_equal(backend_context.compute(second, {"x": DATA})["y"], 2 * DATA)
    with pytest.raises(TypeError, match="constant tensor was destroyed"):
        builders[2].build({"y": sums[2]})


def test_an_async_read_keeps_its_place_in_the_order(backend_context):
    tensor = shared_tensor(backend_context)

    async def main():
        reads = []
        for value in range(5):
            backend_context.write_tensor(tensor, DATA + value)
            reads.append(backend_context.read_tensor_async(tensor))
        return await asyncio.gather(*reads)

    assert [result[0, 0] for result in asyncio.run(main())] == list(range(5))


@pytest.mark.parametrize("destroyed", ["tensor", "context"])
def test_destroying_rejects_pending_reads(backend, destroyed):
    context = nnapi.create_context(backend)
    tensor = shared_tensor(context)
    pending = context.read_tensor_async(tensor)
    (tensor if destroyed == "tensor" else context).destroy()
    with pytest.raises(InvalidStateError):
        asyncio.run(pending)


def test_a_tensor_from_a_descriptor():
    with nnapi.create_context("wasm", threads=1) as context:
        stated = {"dataType": "int8", "shape": [2], "readable": True}
        described = nnapi.MLOperandDescriptor((2,), "int8")
        tensors = context.create_tensor(stated), context.create_tensor(described, writable=True)
        assert [(it.shape, it.data_type, it.readable, it.writable) for it in tensors] == [
            ((2,), "int8", True, False),
            ((2,), "int8", False, True),
        ]
