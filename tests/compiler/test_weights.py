"""Narrow weights stay narrow, in the program and while they are read."""

import tracemalloc

import numpy as np
import pytest

from nnapi import MLGraphBuilder
from nnapi._compiler import compile_graph
from nnapi._compiler.program import is_basic
from support.interpreter import interpreter_context, takes_all

ROWS, COLUMNS = 2048, 2048


def stored_weights(b, codes):
    """Float32 weights, and the bytes that they come from."""
    if codes == "float16":
        return b.cast(
            b.constant(np.ones((ROWS, COLUMNS), np.float16)), "float32"
        ), 2 * ROWS * COLUMNS
    blocks = (ROWS, COLUMNS // 32)
    values, zero_points = (
        b.constant(
            np.resize(np.arange(7, dtype=np.int8 if "u" not in codes else np.uint8), it), codes
        )
        for it in ((ROWS, COLUMNS), blocks)
    )
    scales = b.constant(np.ones(blocks, np.float32))
    nbytes = sum(it._value.nbytes for it in (values, zero_points, scales))
    return b.dequantize_linear(values, scales, zero_points), nbytes


def constants_of(codes, use, takes):
    b = MLGraphBuilder(interpreter_context())
    weights, nbytes = stored_weights(b, codes)
    if use == "matmul":
        y = b.input("x", [1, COLUMNS]) @ b.transpose(weights)
    else:
        y = b.gather(weights, b.input("x", [3], "int32"))
    steps = compile_graph(b.build({"y": y})._graph, takes).steps
    buffers = {view.buffer for step in steps for view in step.inputs if view.is_constant}
    return buffers, steps, nbytes


@pytest.mark.parametrize("takes", [takes_all, is_basic])
@pytest.mark.parametrize("use", ["matmul", "gather"])
@pytest.mark.parametrize("codes", ["float16", "uint8", "uint4"])
def test_constants_are_hardly_larger_than_their_source(codes, use, takes):
    buffers, steps, nbytes = constants_of(codes, use, takes)
    assert sum(buffer.nbytes for buffer in buffers) <= 1.05 * nbytes
    if takes is takes_all or use == "gather":
        assert max(step.output.size for step in steps) <= 3 * COLUMNS


@pytest.mark.parametrize("codes", ["uint8", "int4"])
def test_recoding_weights_never_holds_them_wide(codes):
    buffers, _, nbytes = constants_of(codes, "matmul", takes_all)
    tracemalloc.start()
    try:
        for buffer in buffers:
            buffer.constant.read()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 1.8 * nbytes
