"""A validated WebNN graph: what the builder makes and a backend compiles."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from nnapi._graph.constant import Constant
from nnapi._graph.data_types import ITEM_SIZES, Shape


@dataclass(frozen=True, eq=False, slots=True)
class Value:
    """A tensor in a graph: an input, a constant, or the output of one node."""

    shape: Shape
    data_type: str
    constant: Constant | None = None  # reads as an array of this shape and type

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * ITEM_SIZES[self.data_type]

    def __str__(self) -> str:
        return f"{self.data_type}{list(self.shape)}"


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    """One call of a builder method, under the method's own names.

    `inputs` holds the operands that were given, positional or optional; concat's are `inputs0`,
    `inputs1` and so on. `options` holds every other argument, with defaults resolved, lists as
    tuples, and numbers already cast to the operand's type.
    """

    op: str
    inputs: Mapping[str, Value]
    options: Mapping[str, Any]
    outputs: tuple[Value, ...]
    label: str = ""


@dataclass(frozen=True, eq=False, slots=True)
class Graph:
    """Nodes in an order that runs. Every output is a node's; two names may share one."""

    inputs: Mapping[str, Value]
    nodes: tuple[Node, ...]
    outputs: Mapping[str, Value]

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
