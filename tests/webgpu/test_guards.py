"""Checked mode catches a kernel that writes outside its tensor."""

from dataclasses import replace

import numpy as np
import pytest

import nnapi
from nnapi._compiler.program import Map
from nnapi.backends.webgpu import _kernels
from support.webgpu import build, check, integers


@pytest.fixture(scope="module")
def checked_gpu():
    with nnapi.create_context("webgpu", checked=True) as context:
        yield context


def negated_twice(builder, x):
    inner = builder.neg(x, label="culprit")
    return builder.concat([inner, builder.neg(inner)], 0)


@pytest.fixture
def plant_shift(monkeypatch):
    """Makes the culprit write that many elements away from its place."""
    rule = _kernels._RULES[Map]

    def plant(shift):
        def shifted(step, limits):
            for dispatch in rule(step, limits):
                moved = dispatch.output._replace(offset=dispatch.output.offset + shift)
                is_culprit = any(node.label == "culprit" for node in step.nodes)
                yield replace(dispatch, output=moved) if is_culprit else dispatch

        monkeypatch.setitem(_kernels._RULES, Map, shifted)

    return plant


@pytest.mark.parametrize("dtype", ["int32", "int8"])
def test_kernels_that_keep_to_their_tensors_pass(checked_gpu, dtype):
    check(checked_gpu, negated_twice, integers(50, 5, dtype=dtype))


@pytest.mark.parametrize("dtype", ["int32", "int8"])
@pytest.mark.parametrize("shift", [-1, 1])
def test_one_element_outside_names_the_node(checked_gpu, plant_shift, dtype, shift):
    plant_shift(shift)
    graph, inputs = build(checked_gpu, negated_twice, integers(50, 5, dtype=dtype))
    with pytest.raises(nnapi.OperationError, match=r"culprit.* map wrote outside its tensor"):
        checked_gpu.compute(graph, inputs)


def test_a_dispatch_is_checked_too(checked_gpu, plant_shift):
    plant_shift(1)
    graph, _ = build(checked_gpu, negated_twice, np.zeros(5, np.int32))
    x, y = (checked_gpu.create_tensor([size], "int32", readable=True) for size in (5, 10))

    def dispatch_and_read():
        checked_gpu.dispatch(graph, {"x0": x}, {"y": y})
        checked_gpu.read_tensor(y)

    with pytest.raises(nnapi.OperationError, match="wrote outside its tensor"):
        dispatch_and_read()
