"""Collects validated nodes into a graph. It needs no context, so importers use it too."""

from collections.abc import Iterable, Mapping

from numpy.typing import DTypeLike

from nnapi._errors import NotSupportedError
from nnapi._graph.graph import Graph, Node, Value
from nnapi._graph.limits import MAX_NODES, MAX_TENSOR_BYTES
from nnapi._graph.validation import checked_value, computable_graph, make_node


class Recorder:
    def __init__(self, max_tensor_bytes: int = MAX_TENSOR_BYTES) -> None:
        self.max_tensor_bytes = max_tensor_bytes
        self.inputs: dict[str, Value] = {}
        self.nodes: list[Node] = []

    def add_input(self, name: str, shape: Iterable[int], data_type: DTypeLike) -> Value:
        if name in self.inputs:
            raise TypeError(f"there is already an input named {name!r}")
        try:
            self.inputs[name] = checked_value(shape, data_type, self.max_tensor_bytes)
        except TypeError as error:
            raise TypeError(f"input {name!r}: {error}") from None
        return self.inputs[name]

    def add_node(
        self, op: str, inputs: Mapping[str, Value], options: Mapping[str, object], label: str
    ) -> Node:
        if len(self.nodes) >= MAX_NODES:
            raise NotSupportedError(f"a graph may have at most {MAX_NODES:,} nodes")
        self.nodes.append(make_node(op, inputs, options, label, self.max_tensor_bytes))
        return self.nodes[-1]

    def graph(self, outputs: Mapping[str, Value]) -> Graph:
        """The inputs and nodes that these outputs depend on."""
        return computable_graph(self.inputs, self.nodes, outputs)
