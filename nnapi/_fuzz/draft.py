"""A random graph under construction, with the right value of every tensor in it."""

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nnapi._diff.tolerance.site import widened
from nnapi._diff.trace import Trace
from nnapi._graph.constant import Constant
from nnapi._graph.data_types import FLOAT_TYPES, Array, Shape, integer_range, numpy_type
from nnapi._graph.graph import Graph, Node, Value
from nnapi._graph.operators import OPERATORS
from nnapi._graph.validation import make_node
from nnapi._oracle import evaluate_node

# Around the widths of vectors, tiles and workgroups.
_SIZES = (1, 1, 2, 2, 3, 3, 4, *range(4, 10), 12, 13, 15, 16, 17, 24, 31, 32, 33, 63, 65, 130, 257)
_MAX_FRESH_ELEMENTS = 6_000
_MAX_ELEMENTS = 30_000
# Outside this range, whether a float32 intermediate overflows depends on the formula.
_SMALLEST, _LARGEST = 1e-15, 3e4
_SPECIALS = (math.nan, math.inf, -math.inf, 0.0, -0.0)


class Unsuitable(Exception):
    """The node that was drawn is invalid, too large, or would test little."""


class GraphDraft:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.nodes: list[Node] = []
        self.values: list[Value] = []  # that are not constants, in the order made
        self._data = np.random.default_rng(seed)
        self._has_specials = self.chance(0.08)
        self._inputs: dict[str, Value] = {}
        self._arrays: dict[Value, Array] = {}

    def chance(self, probability: float = 0.5) -> bool:
        return self.random.random() < probability

    def pick(self, *choices: Any) -> Any:
        return self.random.choice(choices)

    def between(self, low: int, high: int) -> int:
        return self.random.randint(low, high)

    def factor(self) -> float:
        return self.random.choice((1.0, 0.5, 0.2, -1.5, 3.0, 0.0))

    def size(self, most: int = _SIZES[-1]) -> int:
        return self.random.choice([size for size in _SIZES if size <= max(most, 1)])

    def shape(self, rank: int) -> Shape:
        sizes: list[int] = []
        for remaining in range(rank, 0, -1):
            sizes.append(self.size(_MAX_FRESH_ELEMENTS // math.prod(sizes) >> (remaining - 1)))
        return self.shuffled(sizes)

    def shuffled(self, items: Sequence[int]) -> Shape:
        return tuple(self.random.sample(items, len(items)))

    def axes(self, rank: int) -> Shape:
        """Some of the axes, in any order."""
        order = self.shuffled(range(rank))
        return order[: self.between(0 if self.chance(0.1) else min(1, rank), rank)]

    def regrouped(self, size: int, rank: int) -> Shape:
        """A shape of that rank with that many elements."""
        sizes = [1] * rank
        for factor in range(2, size + 1):
            while rank and size % factor == 0:
                sizes[self.random.randrange(rank)] *= factor
                size //= factor
            if size == 1:
                break
        return tuple(sizes)

    def data(self, shape: Shape, data_type: str, scale: float = 1.0) -> Array:
        if math.prod(shape) > _MAX_ELEMENTS:
            raise Unsuitable
        if data_type not in FLOAT_TYPES:
            low, high = integer_range(data_type)
            reach = self.pick(1, 3, 9, 100, 2**64)
            return self.integers(shape, data_type, max(low, -reach), min(high, reach))
        numbers = self._data.normal(size=shape)
        if self.chance(0.15):  # ties and zeros
            numbers = np.round(numbers * 2) / 2
        if self._has_specials and self.chance(0.3):
            rare = self._data.random(shape) < 2 / (8 + numbers.size)
            numbers = np.where(rare, self._data.choice(_SPECIALS, shape), numbers)
        return np.asarray(numbers * scale, data_type)

    def integers(self, shape: Shape, data_type: str, low: int, high: int) -> Array:
        dtype = np.dtype(numpy_type(data_type))
        return np.asarray(self._data.integers(low, high, shape, dtype, endpoint=True))

    def positive(self, shape: Shape, data_type: str, scale: float = 1.0) -> Array:
        return np.asarray(self._data.uniform(0.25, 2, shape) * scale, data_type)

    def input(self, array: Array, data_type: str = "") -> Value:
        value = Value(array.shape, data_type or array.dtype.name)
        self._inputs[f"x{len(self._inputs)}"] = value
        self._arrays[value] = array
        return value

    def constant(self, array: Array, data_type: str = "") -> Value:
        value = Value(array.shape, data_type or array.dtype.name)
        value = replace(value, constant=Constant.of(value.packed(array)))
        self._arrays[value] = array
        return value

    def number(self, number: float, like: Value) -> Value:
        return self.constant(np.array(number, like.data_type))

    def parameter(self, array: Array, data_type: str = "") -> Value:
        """Usually a constant, as weights are."""
        return (self.constant if self.chance(0.75) else self.input)(array, data_type)

    def operand(self, shape: Sequence[int], data_type: str, scale: float = 1.0) -> Value:
        """Often a value that the graph has already, so that it branches and joins."""
        shape = tuple(shape)
        known = [it for it in self.values if (it.shape, it.data_type) == (shape, data_type)]
        if known and self.chance(0.65):
            return self.random.choice(known)
        return self.parameter(self.data(shape, data_type, scale))

    def optional(self, data_type: str, **shapes: Shape) -> dict[str, Value]:
        """Some of these operands."""
        return {
            name: self.operand(it, data_type) for name, it in shapes.items() if self.chance(0.6)
        }

    def broadcastable(self, shape: Shape) -> Shape:
        if self.chance(0.45):
            return shape
        kept = shape[self.between(0, len(shape)) :]
        return tuple([1 if self.chance() else size for size in kept])

    def add(self, op: str, inputs: Mapping[str, Value], **options: Any) -> Value:
        """Append a node, and give its first output."""
        return self._append(op, inputs, options, must_tell=True)

    def apply(self, op: str, *operands: Value, **options: Any) -> Value:
        """Likewise, for a step of a motif, whose result may be all one number or be infinite."""
        inputs = dict(zip(OPERATORS[op].operands, operands, strict=False))
        return self._append(op, inputs, options, must_tell=False)

    def _append(
        self, op: str, inputs: Mapping[str, Value], options: Mapping[str, Any], *, must_tell: bool
    ) -> Value:
        try:
            node = make_node(op, inputs, options, f"{op}_{len(self.nodes)}")
        except TypeError:
            raise Unsuitable from None
        if any(value.size > _MAX_ELEMENTS for value in node.outputs):
            raise Unsuitable
        operands = {name: widened(self._arrays[value]) for name, value in inputs.items()}
        for value, exact in zip(node.outputs, evaluate_node(node, operands), strict=True):
            if must_tell and not self._is_telling(exact):
                raise Unsuitable
            self._arrays[value] = np.array(exact, numpy_type(value.data_type), order="C")
        self.nodes.append(node)
        self.values += node.outputs
        return node.outputs[0]

    def finish(self) -> Trace:
        """Every value that nothing reads is an output, and so are a few that something does."""
        read = {value for node in self.nodes for value in node.inputs.values()}
        made = [value for node in self.nodes for value in node.outputs]
        outputs = [value for value in made if value not in read or self.chance(0.1)]
        named = {f"y{number}": value for number, value in enumerate(outputs)}
        graph = Graph.reaching(self._inputs, self.nodes, named)
        trace = Trace(graph, {name: self._arrays[value] for name, value in graph.inputs.items()})
        trace.arrays.update((value, self._arrays[value]) for value in made)
        return trace

    def _is_telling(self, result: Array) -> bool:
        """Whether faults would show in it. One that is constant, or largely NaN, hides them."""
        if result.size > 3 and (result == result.flat[0]).all() and self.chance(0.8):
            return False
        if result.dtype.kind != "f":
            return True
        finite = np.isfinite(result)
        if finite.mean() < (0.6 if self._has_specials else 1):
            return False
        magnitudes = np.abs(result[finite & (result != 0)])
        return bool(((magnitudes > _SMALLEST) & (magnitudes < _LARGEST)).all())
