"""Streams of other models, and the graphs that new shapes get."""

import numpy as np
import pytest

import nnapi
from support.onnx_models import normal, parse

RECURRENT = """
    g (float[?, 4] x, float[2, ?, 4] state) => (float[?, 4] y, float[2, ?, 4] next) {
        sum = Add(state, x)
        next = Tanh(sum)
        axes = Constant<value_ints = [0]>()
        y = ReduceSum<keepdims = 0>(next, axes)
    }
"""
# Padding would change the mean, the largest, the last row, the softmax and the product.
WHOLE_HISTORY = """
    g (float[B, N, 2] x, float[B, P, 2] past) => (float[B, 1, 2] y, float[B, T, 2] present) {
        present = Concat<axis = 1>(past, x)
        axis = Constant<value_ints = [1]>()
        last = Constant<value_ints = [-1]>()
        mean = ReduceMean(present, axis)
        largest = ReduceMax(present, axis)
        newest = Gather<axis = 1>(present, last)
        logs = Neg(present)
        infinite = Log(logs)
        weights = Softmax<axis = 1>(present)
        across = Transpose<perm = [0, 2, 1]>(weights)
        mixed = MatMul(across, infinite)
        total = ReduceSum(mixed, axis)
        y = Sum(mean, largest, newest, total)
    }
"""
SCALED = "g (float[N, 4] x) => (float[N, 4] y) { y = Softmax<axis = 0>(x) }"


def test_recurrent_state_starts_at_zero_or_where_it_is_given(backend_context):
    stream = nnapi.load_onnx(parse(RECURRENT), backend_context).stream({"next": "state"})
    for state in (np.zeros((2, 3, 4), np.float32), normal(2, 3, 4)):
        given = {"state": state} if state.any() else {}
        for x in normal(3, 3, 4):
            state = np.tanh(state + x)
            np.testing.assert_allclose(stream.run({"x": x} | given)["y"], state.sum(0), atol=1e-5)
            given = {}


def test_a_model_that_padding_would_get_wrong(backend_context):
    stream = nnapi.load_onnx(parse(WHOLE_HISTORY), backend_context).stream()
    history = -1 - np.abs(normal(1, 12, 2))
    for start, end in [(0, 2), (2, 3), (3, 4), (4, 7), (7, 12)]:
        seen = history[0, :end]
        weights = np.exp(seen) / np.exp(seen).sum(0)
        expected = seen.mean(0) + seen.max(0) + seen[-1] + (weights.T @ np.log(-seen)).sum(0)
        actual = stream.run({"x": history[:, start:end]})["y"]
        np.testing.assert_allclose(actual[0, 0], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r"no present\* output with a past\* input"),
        ({"carry": {"state": "next"}}, "unknown output 'state'"),
        ({"carry": {"next": "y"}}, "unknown input 'y'"),
        ({"carry": {"next": "state", "y": "state"}}, "two outputs feed one input"),
        ({"carry": ["next"]}, "must map output names to input names"),
        ({"carry": {"next": "state"}, "capacity": 0}, "capacity"),
    ],
)
def test_bad_arguments(load, options, message):
    model = nnapi.load_onnx(parse(RECURRENT), load("llama-optimum").context)
    with pytest.raises(TypeError, match=message):
        model.stream(**options)


def test_new_lengths_share_graphs_and_a_steady_one_gets_its_own(load):
    model = nnapi.load_onnx(parse(SCALED), load("llama-optimum").context)
    exact, padded = model._runner.root.entries, model._runner.padded_root.entries
    for length in [*range(2, 40), 2]:
        x = normal(length, 4)
        np.testing.assert_allclose(model.run({"x": x})["y"], np.exp(x) / np.exp(x).sum(0), 1e-5)
    assert (len(exact), len(padded)) == (2, 1)
    for _ in range(20):
        model.run({"x": normal(9, 4)})
    assert (len(exact), len(padded)) == (3, 1)
