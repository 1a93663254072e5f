"""Collects validated nodes into a graph. It needs no context, so importers use it too."""

from collections.abc import Iterable, Mapping

from numpy.typing import DTypeLike

from nnapi._errors import NotSupportedError
from nnapi._graph.graph import Graph, Node, Value
from nnapi._graph.limits import MAX_NODES
from nnapi._graph.support import SupportLimits
from nnapi._graph.validation import checked_value, computable_graph, make_node


class Recorder:
    def __init__(self, limits: SupportLimits) -> None:
        self.limits = limits
        self.inputs: dict[str, Value] = {}
        self.nodes: list[Node] = []

    def add_input(self, name: str, shape: Iterable[int], data_type: DTypeLike) -> Value:
        if name in self.inputs:
            raise TypeError(f"there is already an input named {name!r}")
        try:
            value = checked_value(shape, data_type, self.limits.max_tensor_bytes)
            self.inputs[name] = self.limits.check_tensor("input", value)
        except TypeError as error:
            raise TypeError(f"input {name!r}: {error}") from None
        return self.inputs[name]

    def add_node(
        self, op: str, inputs: Mapping[str, Value], options: Mapping[str, object], label: str
    ) -> Node:
        if len(self.nodes) >= MAX_NODES:
            raise NotSupportedError(f"a graph may have at most {MAX_NODES:,} nodes")
        node = make_node(op, inputs, options, label, self.limits.max_tensor_bytes)
        self.nodes.append(self.limits.check_node(node))
        return node

    def graph(self, outputs: Mapping[str, Value]) -> Graph:
        """The inputs and nodes that these outputs depend on."""
        for name, value in outputs.items():
            try:
                self.limits.check_tensor("output", value)
            except TypeError as error:
                raise TypeError(f"output {name!r}: {error}") from None
        return computable_graph(self.inputs, self.nodes, outputs)
