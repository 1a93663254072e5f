"""int4 and uint4: two elements to a byte, the low nibble first."""

import ml_dtypes
import numpy as np
import pytest

from nnapi import MLGraphBuilder
from support.graphs import shared_tensor
from support.oracle_backend import oracle_context

VALUES = [[-8, 7, -1], [0, 3, -2], [5, 1, -7]]
PACKED = bytes([0x78, 0x0F, 0xE3, 0x15, 0x09])


def as_floats(builder, codes):
    scale, zero_point = (
        builder.constant([[1.0]], "float32"),
        builder.constant([[0]], codes.data_type),
    )
    return builder.dequantize_linear(codes, scale, zero_point)


@pytest.mark.parametrize(
    "data",
    [
        PACKED,
        np.frombuffer(PACKED, np.uint8),
        VALUES,
        np.array(VALUES),
        np.array(VALUES, np.int8),
        np.array(VALUES, ml_dtypes.int4),
    ],
    ids=["bytes", "packed array", "lists", "int64", "int8", "ml_dtypes"],
)
def test_constants_and_inputs_from(data):
    context = oracle_context()
    builder = MLGraphBuilder(context)
    operands = {
        "c": builder.constant(data, "int4", shape=[3, 3]),
        "x": builder.input("x", [3, 3], "int4"),
    }
    graph = builder.build({name: as_floats(builder, it) for name, it in operands.items()})
    assert [it.tolist() for it in context.compute(graph, {"x": data}).values()] == [VALUES] * 2


def test_an_array_of_ml_dtypes_brings_its_own_type():
    assert (
        MLGraphBuilder(oracle_context()).constant(np.zeros(3, ml_dtypes.uint4)).data_type == "uint4"
    )


@pytest.mark.parametrize(
    ("data", "data_type", "message"),
    [
        (np.array([1, 8, 2]), "int4", "8 does not fit int4"),
        ([1, -1, 2], "uint4", "-1 does not fit uint4"),
        (np.array([1, 16, 2], np.uint8), "uint4", "16 does not fit uint4"),
        (np.zeros(3, np.float32), "int4", "expected int4 data, got float32"),
        (bytes(3), "int4", "takes 2 bytes, got 3"),
        ([1, 2], "uint4", r"expected shape \[3\], got \[2\]"),
    ],
)
def test_data_that_does_not_fit(data, data_type, message):
    with pytest.raises(TypeError, match=message):
        MLGraphBuilder(oracle_context()).constant(data, data_type, shape=[3])


def test_only_quantization_takes_or_gives_them():
    builder = MLGraphBuilder(oracle_context())
    with pytest.raises(TypeError, match="input is int4"):
        builder.identity(builder.input("codes", [2], "int4"))
    with pytest.raises(TypeError, match="only quantize_linear gives uint4"):
        builder.cast(builder.input("x", [2]), "uint4")


def test_tensors_hold_the_packed_bytes(backend_context):
    context = backend_context
    builder = MLGraphBuilder(context)
    x = as_floats(builder, builder.input("x", [3, 3], "int4"))
    steps = builder.constant([[1.0]], "float32"), builder.constant([[8]], "uint4")
    graph = builder.build({"y": builder.quantize_linear(x, *steps)})
    source, target = (shared_tensor(context, (3, 3), it) for it in ("int4", "uint4"))
    context.write_tensor(source, PACKED)
    context.dispatch(graph, {"x": source}, {"y": target})
    assert context.read_tensor(source).tolist() == VALUES
    assert context.read_tensor(target).tolist() == (np.array(VALUES) + 8).tolist()
    context.read_tensor(target, packed := bytearray(5))
    assert packed == bytes([0xF0, 0x87, 0x6B, 0x9D, 0x01])
    assert "int4" in context.op_support_limits()["input"]["data_types"]
