"""A node with the data that it met, which is what error bounds are worked out from."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nnapi._diff.measure import finite_magnitude
from nnapi._graph.data_types import FLOAT_TYPES, Array
from nnapi._graph.graph import Node, Value
from nnapi._oracle import evaluate_node

UNIT = 2.0**-24  # the unit roundoff of float32, in which float16 is computed too
TINY = 2.0**-126  # below this a GPU may flush to zero

PRODUCTS = ("matmul", "gemm", "conv2d", "conv_transpose2d")
RECURRENT = ("gru", "gru_cell", "lstm", "lstm_cell")
NORMALIZATIONS = ("layer_normalization", "instance_normalization")


@dataclass(frozen=True)
class Site:
    node: Node
    operands: Mapping[str, Array]
    results: tuple[Array, ...]

    def __getitem__(self, option: str) -> Any:
        return self.node.options[option]

    @property
    def x(self) -> Array:
        """The first operand."""
        return widened(next(iter(self.operands.values())))

    @property
    def y(self) -> Array:
        """The magnitude of the first result."""
        return finite_magnitude(self.results[0])

    @property
    def terms(self) -> int:
        """How many operand elements, at most, are summed into one result."""
        inputs, options = self.node.inputs, self.node.options
        first = next(iter(inputs.values()))
        if "filter" in inputs:
            channels = self.node.outputs[0].shape[options["input_layout"].index("c")]
            return int(inputs["filter"].size // channels)
        if "window_dimensions" in options:
            return int(math.prod(options["window_dimensions"]))
        if self.node.op == "scatter_reduce":
            return 1 + inputs["indices"].size
        if self.node.op in PRODUCTS:
            return first.shape[0 if options.get("a_transpose") else -1]
        return math.prod(first.shape[axis] for axis in self.axes)

    @property
    def axes(self) -> tuple[int, ...]:
        """Those that the node reduces or normalizes over."""
        options = self.node.options
        if "layout" in options:
            return (options["layout"].index("h"), options["layout"].index("w"))
        return tuple(options["axes"]) if "axes" in options else (options["axis"],)

    def magnitude(self, operand: str) -> Array:
        return np.abs(widened(self.operands[operand]))

    def along(self, axes: tuple[int, ...], parameter: Array) -> Array:
        """A normalization's scale or bias, shaped to broadcast over the input."""
        shape = self.results[0].shape
        ordered = parameter.transpose(np.argsort(np.array(axes, int)))
        return ordered.reshape([size if axis in axes else 1 for axis, size in enumerate(shape)])

    def evaluate(self, **changed: Array) -> list[Array]:
        """The node's results in float64, with some operands changed."""
        operands = {**self.operands, **changed}
        return evaluate_node(self.node, {name: widened(it) for name, it in operands.items()})

    def apply(self, operands: Mapping[str, Array], op: str = "", **options: Any) -> list[Array]:
        """Run the node, or a relative of it, on real numbers such as magnitudes or errors."""

        def real(value: Value) -> Value:
            return value if value.data_type in FLOAT_TYPES else Value(value.shape, "float32")

        inputs = {name: self.node.inputs[name] for name in operands}
        relative = replace(
            self.node,
            op=op or self.node.op,
            inputs={name: v if name == "indices" else real(v) for name, v in inputs.items()},
            options={**self.node.options, **options},
            outputs=tuple(map(real, self.node.outputs)),
        )
        return evaluate_node(relative, operands)

    def factor(self, operand: str) -> Array:
        """As `magnitude`, in float32, which is enough for a product's bound and takes half."""
        return np.abs(self.operands[operand], dtype=np.float32)

    def product(self, operands: Mapping[str, Array]) -> Array:
        """A matrix product or convolution of non-negative operands, in which nothing cancels."""
        if self.node.op == "matmul":
            a, b = (np.asarray(operands[name], np.float32) for name in "ab")
            return np.asarray(a @ b, float)
        factors = {name: abs(self[name]) for name in ("alpha", "beta") if name in self.node.options}
        return self.apply(operands, **factors)[0]


def widened(array: Array) -> Array:
    return np.asarray(array, np.float64 if array.dtype.kind == "f" else None)


def summing_units(terms: int) -> float:
    """The error of a sum in any order, in units of the sum of its terms' magnitudes.

    Rounding errors add up like a random walk, so this is far below the worst case of `terms`.
    """
    return UNIT * (16 + 2 * math.sqrt(terms))


def spacing(magnitude: Array, data_type: str) -> Array:
    """No less than the gap between neighbouring floats of that size."""
    limits = np.finfo(data_type)
    return np.asarray(np.maximum(magnitude * float(limits.eps), float(limits.smallest_subnormal)))
