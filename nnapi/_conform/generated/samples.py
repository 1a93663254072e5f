"""The data of our own cases. It is seeded, so a case is the same on every run."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nnapi import MLOperand
from nnapi._conform.case import Sketch
from nnapi._graph.data_types import FLOAT_TYPES, Array, integer_range, numpy_type

# Neighbouring axes differ in size, and none is a multiple of a vector.
SHAPES = [(3, 2, 5, 1, 2, 3, 1, 2)[:rank] for rank in range(9)]

_FLOAT_EDGES = (0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 1e-6, 20.0, 100.0, 65504.0, np.inf)
_INTEGER_EDGES = (0, 1, 2, 3, 7, 2**7, 2**8, 2**24 + 1, 2**31, 2**32 + 5, 2**53 + 1, 2**63)


def edge_values(data_type: str) -> Array:
    """The values at which implementations tend to differ."""
    if data_type in FLOAT_TYPES:
        return np.array([np.nan, *_FLOAT_EDGES, *np.negative(_FLOAT_EDGES)], data_type)
    low, high = integer_range(data_type)
    numbers = {low, low + 1, high - 1, high, *_INTEGER_EDGES, *(-it for it in _INTEGER_EDGES)}
    return np.array(sorted(it for it in numbers if low <= it <= high), numpy_type(data_type))


class Sampler:
    """Makes operands of one case. `builder` has the operators."""

    def __init__(self, builder: Sketch, operator: str, data_type: str) -> None:
        self.builder, self.operator, self.data_type = builder, operator, data_type
        self.random = np.random.default_rng(0)

    @property
    def is_float(self) -> bool:
        return self.data_type in FLOAT_TYPES

    def call(self, *arguments: Any, **options: Any) -> MLOperand:
        """Apply the operator that is under test, if it has one output."""
        (output,) = self.call_for_all(*arguments, **options)
        return output

    def call_for_all(self, *arguments: Any, **options: Any) -> list[MLOperand]:
        result = getattr(self.builder, self.operator)(*arguments, **options)
        return [result] if isinstance(result, MLOperand) else list(result)

    def array(self, shape: Sequence[int], data_type: str = "", spread: float = 1) -> Array:
        """Normally distributed floats, or integers from their whole range."""
        data_type = data_type or self.data_type
        if data_type in FLOAT_TYPES:
            return np.asarray(self.random.standard_normal(shape, np.float32) * spread, data_type)
        low, high = integer_range(data_type)
        return self.random.integers(low, high, shape, numpy_type(data_type), endpoint=True)

    def between(self, low: float, high: float, shape: Sequence[int]) -> Array:
        return np.asarray(self.random.uniform(low, high, shape), self.data_type)

    def edges(self, shape: Sequence[int]) -> Array:
        return self.random.choice(edge_values(self.data_type), tuple(shape))

    def given(self, data: Any, data_type: str = "") -> MLOperand:
        """An input with this data."""
        data_type = data_type or self.data_type
        return self.builder.variable(np.array(data, numpy_type(data_type), order="C"), data_type)

    def fixed(self, data: Any, data_type: str = "") -> MLOperand:
        """A constant with this data."""
        data_type = data_type or self.data_type
        return self.builder.weight(np.array(data, numpy_type(data_type), order="C"), data_type)

    def input(self, *shape: int) -> MLOperand:
        return self.given(self.array(shape))

    def weight(self, *shape: int, terms: int = 1) -> MLOperand:
        """A constant, scaled so that a sum of that many products stays near 1."""
        return self.fixed(self.array(shape, spread=terms**-0.5))
