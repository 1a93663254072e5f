"""A validated WebNN graph: what the builder makes and a backend compiles."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from nnapi._graph.constant import Constant
from nnapi._graph.data_types import ITEM_SIZES, PACKED_TYPES, Array, Shape, pack, unpack


@dataclass(frozen=True, eq=False, slots=True)
class Value:
    """A tensor in a graph: an input, a constant, or the output of one node."""

    shape: Shape
    data_type: str
    constant: Constant | None = None  # reads as an array with the shape and type of `stored`

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        if self.data_type in PACKED_TYPES:
            return (self.size + 1) // 2
        return self.size * ITEM_SIZES[self.data_type]

    @property
    def stored(self) -> "Value":
        """The array that a backend holds: for a 4-bit type, one row of its packed bytes."""
        is_packed = self.data_type in PACKED_TYPES
        return Value((self.nbytes,), "uint8", self.constant) if is_packed else self

    def packed(self, elements: Array) -> Array:
        """From an array with one item for each element to the stored one."""
        return pack(elements) if self.data_type in PACKED_TYPES else elements

    def unpacked(self, stored: Array) -> Array:
        """From the stored array to one with an item for each element."""
        if self.data_type not in PACKED_TYPES:
            return stored
        return unpack(stored, signed=self.data_type == "int4")[: self.size].reshape(self.shape)

    def __str__(self) -> str:
        return f"{self.data_type}{list(self.shape)}"


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    """One call of a builder method, under the method's own names.

    `inputs` holds the operands that were given, positional or optional; concat's are `inputs0`,
    `inputs1` and so on. `options` holds every other argument, with defaults resolved, lists as
    tuples, and numbers already cast to the operand's type.

    `may_quantize` is no part of WebNN. It lets a matmul with quantized weights round each element
    of `a` by up to 1/254 of the largest in its row, and a backend is free to ignore it.
    """

    op: str
    inputs: Mapping[str, Value]
    options: Mapping[str, Any]
    outputs: tuple[Value, ...]
    label: str = ""
    may_quantize: bool = False


@dataclass(frozen=True, eq=False, slots=True)
class Graph:
    """Nodes in an order that runs. Every output is a node's; two names may share one.

    `in_place` is no part of WebNN. It maps outputs to inputs for which every run binds one tensor.
    Such an output is a scatter into its input, by distinct indices, and nothing else reads that
    input. Only the backends that are built on the compiler are given any.
    """

    inputs: Mapping[str, Value]
    nodes: tuple[Node, ...]
    outputs: Mapping[str, Value]
    in_place: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def reaching(
        cls, inputs: Mapping[str, Value], nodes: Sequence[Node], outputs: Mapping[str, Value]
    ) -> Self:
        """The graph of just those inputs and nodes that the outputs depend on."""
        needed = set(outputs.values())
        kept = []
        for node in reversed(nodes):
            if not needed.isdisjoint(node.outputs):
                kept.append(node)
                needed.update(node.inputs.values())
        used = {name: value for name, value in inputs.items() if value in needed}
        return cls(used, tuple(reversed(kept)), dict(outputs))


def describe_nodes(nodes: Iterable[Node]) -> str:
    """Nodes for a person to read: by label, or by operator where there is none."""
    return " + ".join(node.label or node.op for node in nodes)
