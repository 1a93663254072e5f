"""What the tests of the WASM backend share."""

import threading

import numpy as np

from nnapi import MLGraphBuilder
from nnapi._conform import oracle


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
            steps = self.context._profile(self.graph, self.inputs)
            assert kernel in [step.kernel for step in steps]


def worker_threads():
    return {thread for thread in threading.enumerate() if thread.name.startswith("nnapi-wasm")}
