"""Graphs that take some layers from the narrow model and the rest from the baseline."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from nnapi._api.context import MLContext
from nnapi._api.graph import MLGraph
from nnapi._diff.baseline.matching import Matching, Pair
from nnapi._diff.trace import Piece, Results, Trace
from nnapi._graph.data_types import Array, numpy_type
from nnapi._graph.graph import Graph, Node, Value
from nnapi._graph.validation import make_node

_SWITCHES = 32  # in one graph


class _Assembly:
    """Copies layers into a new graph, where each of the baseline's tensors has one value."""

    def __init__(self, matching: Matching) -> None:
        self.matching = matching
        self.nodes: list[Node] = []
        self.values: dict[Value, Value] = {}  # by the baseline's
        self.inputs: dict[Value, Array] = {}

    def add(self, op: str, operands: Mapping[str, Value], **options: object) -> Value:
        self.nodes.append(node := make_node(op, operands, options))
        return node.outputs[0]

    def given(self, like: Value, array: Array) -> Value:
        self.inputs[value := Value(like.shape, like.data_type)] = array
        return value

    def tensor(self, wide: Value) -> Value:
        """One that no layer here has computed is taken from the baseline's run."""
        if wide not in self.values:
            self.values[wide] = self.given(wide, self.matching.wide[wide])
        return self.values[wide]

    def layer(self, pair: Pair, *, narrow: bool) -> Value:
        matching = self.matching
        if narrow:
            result = self._copy(matching.narrow, pair.narrow, matching.source)
        else:
            result = self._copy(matching.wide, pair.wide, lambda it: it)
        return self._as_type(result, pair.tensor)

    def graph(self, outputs: Iterable[Value]) -> tuple[Graph, dict[str, Array]]:
        inputs = {f"x{number}": it for number, it in enumerate(self.inputs)}
        named = {f"y{number}": it for number, it in enumerate(outputs)}
        graph = Graph.reaching(inputs, self.nodes, named)
        return graph, {name: self.inputs[it] for name, it in graph.inputs.items()}

    def _copy(self, trace: Trace, piece: Piece, source: Callable[[Value], Value | None]) -> Value:
        copies: dict[Value, Value] = {}

        def operand(value: Value) -> Value:
            if value.constant is None and value not in copies:
                if value not in trace.variable:
                    copy(trace.producers[value])
                elif wide := source(value):
                    copies[value] = self._as_type(self.tensor(wide), value)
                else:  # an input of a stage that the baseline has no name for
                    copies[value] = self.given(value, trace[value])
            return copies.get(value, value)

        def copy(node: Node) -> None:
            operands = {name: operand(it) for name, it in node.inputs.items()}
            copies.update((it, replace(it)) for it in node.outputs)
            results = tuple(copies[it] for it in node.outputs)
            self.nodes.append(replace(node, inputs=operands, outputs=results))

        for node in piece.nodes:
            copy(node)
        return copies[piece.outputs[0]]

    def _as_type(self, value: Value, like: Value) -> Value:
        if value.data_type == like.data_type:
            return value
        return self.add("cast", {"input": value}, data_type=like.data_type)


def _run(context: MLContext, assembly: _Assembly, outputs: Iterable[Value]) -> list[Array]:
    graph, inputs = assembly.graph(outputs)
    with MLGraph(context, graph) as compiled:
        results = context.compute(compiled, inputs)
    return [results[name] for name in graph.outputs]


def run_alone(matching: Matching, context: MLContext, pairs: Collection[Pair]) -> list[Array]:
    """The result of each narrow layer, from the baseline's inputs to it."""
    assembly = _Assembly(matching)
    return _run(context, assembly, [assembly.layer(it, narrow=True) for it in pairs])


def run_restored(
    matching: Matching, context: MLContext, restored: Collection[str], outputs: Collection[Value]
) -> Results:
    """The outputs of the narrow model with the baseline's layers for those labels."""
    assembly = _Assembly(matching)
    for tensor, pair in matching.pairs.items():
        assembly.values[tensor] = assembly.layer(pair, narrow=pair.main.label not in restored)
    return dict(zip(outputs, _run(context, assembly, map(assembly.tensor, outputs)), strict=True))


def run_with_each(
    matching: Matching,
    context: MLContext,
    results: Mapping[Value, Array],
    outputs: Collection[Value],
) -> Iterator[tuple[Value, Results]]:
    """The baseline's outputs with each of those results in turn in place of its own.

    A graph serves many, by a switch at each, and starts at the first of them.
    """
    order = list(matching.pairs)
    tried = [it for it in order if it in results]
    for group in (
        np.array_split(np.arange(len(tried)), -(-len(tried) // _SWITCHES)) if tried else ()
    ):
        assembly, switches = _Assembly(matching), {}
        switched = [tried[it] for it in group]
        for tensor in order[order.index(switched[0]) :]:
            value = assembly.layer(matching.pairs[tensor], narrow=False)
            if tensor in switched:
                switch = assembly.given(Value((), "uint8"), np.zeros((), np.uint8))
                other = assembly.given(tensor, np.zeros(tensor.shape, numpy_type(tensor.data_type)))
                operands = {"condition": switch, "true_value": other, "false_value": value}
                value, switches[tensor] = assembly.add("where", operands), (switch, other)
            assembly.values[tensor] = value
        computed = [
            it
            for it in outputs
            if it in assembly.values and assembly.values[it] not in assembly.inputs
        ]
        graph, inputs = assembly.graph(map(assembly.tensor, computed))
        names = {value: name for name, value in graph.inputs.items()}
        with MLGraph(context, graph) as compiled:
            for tensor, (switch, other) in switches.items():
                changes = {switch: np.ones((), np.uint8), other: results[tensor]}
                feed = inputs | {names[k]: it for k, it in changes.items() if k in names}
                yield (
                    tensor,
                    dict(zip(computed, context.compute(compiled, feed).values(), strict=True)),
                )
