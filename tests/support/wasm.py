"""What the tests of the WASM backend share."""

import threading

import numpy as np
from hypothesis import strategies as st

from nnapi import MLGraphBuilder
from nnapi import _oracle as oracle
from nnapi._graph.data_types import integer_range, numpy_type

CHANNELS_LAST = {"input_layout": "nhwc", "filter_layout": "hwio"}


class Case:
    """A graph over seeded operands, to compare with the oracle."""

    def __init__(self, context):
        self.context = context
        self.builder = MLGraphBuilder(context)
        self.inputs = {}
        self._random = np.random.default_rng(0)

    def given(self, array, constant=False):
        if constant:
            return self.builder.constant(array)
        name = f"x{len(self.inputs)}"
        self.inputs[name] = array
        return self.builder.input(name, array.shape, array.dtype)

    def random(self, *shape, constant=False, data_type="float32"):
        """Small whole numbers, so that float32 sums are exact in any order."""
        return self.given(self._random.integers(-4, 5, shape).astype(data_type), constant)

    def integers(self, low, high, shape):
        return self._random.integers(low, high, shape)

    def codes(self, shape, data_type, constant=False, is_uniform=False):
        """From the whole range of a quantized type."""
        low, high = integer_range(data_type)
        values = self.integers(low, high + 1, () if is_uniform else shape)
        array = np.full(shape, values, numpy_type(data_type))
        if not constant:
            return self.given(array)
        return self.builder.constant(array, data_type=data_type)

    def normal(self, *shape, constant=False):
        return self.given(self._random.standard_normal(shape, np.float32), constant)

    def compute(self, output):
        self.graph = self.builder.build({"y": output})
        return self.context.compute(self.graph, self.inputs)["y"]

    def expected(self):
        return oracle.evaluate(self.graph._graph, self.inputs, round_outputs=False)["y"]

    def check(self, output, kernel=None, rtol=0, atol=0):
        """Compare with the oracle, and make sure that it was `kernel` that ran."""
        np.testing.assert_allclose(self.compute(output), self.expected(), rtol, atol)
        if kernel:
            assert kernel in self.kernels()

    def kernels(self):
        return [step.kernel for step in self.context._profile(self.graph, self.inputs)]


def finish(case, y, ending):
    """What the compiler fuses into a product."""
    builder = case.builder
    gate = case.random(*y.shape) if "gate" in ending else None
    if "bias" in ending:
        y = y + case.random(y.shape[-1], constant=True)
    if "residual" in ending:
        y = y + case.random(*y.shape)
    if "clamp" in ending:
        y = builder.clamp(y, min_value=-9, max_value=30)
    if "gelu" in ending:
        y = builder.gelu(y)
    if "silu" in ending:
        y = y * builder.sigmoid(y)
    if "swish" in ending:
        y = builder.hard_swish(y)
    return y * gate if "gate" in ending else y


endings = st.sampled_from(
    ["", "bias clamp", "residual", "bias residual clamp", "residual gelu", "swish", "silu gate"]
)


def worker_threads():
    return {thread for thread in threading.enumerate() if thread.name.startswith("nnapi-wasm")}
