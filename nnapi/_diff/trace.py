"""Every tensor of one run of a graph, and the running of pieces of the graph on those tensors."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from nnapi._api.context import MLContext
from nnapi._api.graph import MLGraph
from nnapi._errors import MLError, OperationError
from nnapi._graph.constant import Constant
from nnapi._graph.data_types import Array
from nnapi._graph.graph import Graph, Node, Value

# Many pieces share a compiled graph, but not so many that a backend holds the whole trace.
_BATCH_BYTES = 96 << 20
_BATCH_NODES = 256

Results = dict[Value, Array]


class BackendFailure(OperationError):
    """A backend raised on a valid graph, or gave an array of the wrong shape or type."""


@contextmanager
def blaming_backend() -> Iterator[None]:
    try:
        yield
    except MLError as error:
        raise BackendFailure(str(error)) from error
    except Exception as error:  # a faulty backend may raise anything
        raise BackendFailure(f"{type(error).__name__}: {error}") from error


def check_outputs(graph: Graph, arrays: Mapping[str, Array]) -> None:
    for name, value in graph.outputs.items():
        found = Value(arrays[name].shape, arrays[name].dtype.name)
        if str(found) != str(value):
            raise BackendFailure(f"it gives {found} in place of {value}")


class Piece(NamedTuple):
    """Some nodes of a graph, in its order, and those of their values that are looked at."""

    nodes: tuple[Node, ...]
    outputs: tuple[Value, ...]

    @classmethod
    def exposing(cls, *nodes: Node) -> "Piece":
        return cls(nodes, tuple(value for node in nodes for value in node.outputs))


class Excerpt(NamedTuple):
    """Pieces side by side as one graph, with the arrays that it runs on."""

    graph: Graph
    inputs: dict[str, Array]


class Trace:
    def __init__(self, graph: Graph, inputs: Mapping[str, Array]) -> None:
        self.graph = graph
        self.inputs = {name: inputs[name] for name in graph.inputs}
        self.arrays: Results = {value: inputs[name] for name, value in graph.inputs.items()}

    def __getitem__(self, value: Value) -> Array:
        return self.arrays[value] if value.constant is None else value.constant.read()

    def operands(self, node: Node) -> dict[str, Array]:
        return {name: self[value] for name, value in node.inputs.items()}

    def record(self, context: MLContext, progress: Callable[[int], None] | None = None) -> "Trace":
        """Fill the trace by running the graph with every value as an output."""
        for batch in _batches(map(Piece.exposing, self.graph.nodes)):
            stretch = Piece.exposing(*(piece.nodes[0] for piece in batch))
            if progress:
                progress(self.positions[stretch.nodes[0]])
            self.arrays.update(self.run(context, stretch))
        return self

    def piece(self, nodes: Iterable[Node]) -> Piece:
        """The nodes, with the outputs that the rest of the graph needs of them."""
        members = set(nodes)
        ordered, values = Piece.exposing(*sorted(members, key=self.positions.__getitem__))
        return Piece(ordered, tuple(v for v in values if not members.issuperset(self._readers[v])))

    def run(self, context: MLContext, piece: Piece) -> Results:
        return next(self.run_each(context, [piece]))[1]

    def run_each(
        self, context: MLContext, pieces: Iterable[Piece]
    ) -> Iterator[tuple[Piece, Results]]:
        """Run each piece apart from the others, on this trace's values."""
        for batch in _batches(pieces):
            graph, inputs = self.excerpt(batch)
            with blaming_backend(), MLGraph(context, graph) as compiled:
                check_outputs(graph, computed := context.compute(compiled, inputs))
            arrays = (computed[name] for name in graph.outputs)
            for piece in batch:
                yield piece, {value: next(arrays) for value in piece.outputs}

    def excerpt(self, pieces: Iterable[Piece]) -> Excerpt:
        sources: dict[Value, Value] = {}
        nodes, outputs = [], []
        for piece in pieces:
            copies: dict[Value, Value] = {}
            for node in piece.nodes:
                for value in node.inputs.values():
                    if value not in copies and value not in sources:
                        sources[value] = self._source(value)
                operands = {name: copies.get(v) or sources[v] for name, v in node.inputs.items()}
                copies.update((value, replace(value)) for value in node.outputs)
                results = tuple(copies[value] for value in node.outputs)
                nodes.append(replace(node, inputs=operands, outputs=results))
            outputs += [copies[value] for value in piece.outputs]
        fed = _numbered("x", [value for value, it in sources.items() if it.constant is None])
        inputs = {name: sources[value] for name, value in fed.items()}
        graph = Graph.reaching(inputs, nodes, _numbered("y", outputs))
        return Excerpt(graph, {name: self[fed[name]] for name in graph.inputs})

    @cached_property
    def positions(self) -> dict[Node, int]:
        return {node: position for position, node in enumerate(self.graph.nodes)}

    @cached_property
    def producers(self) -> dict[Value, Node]:
        return {value: node for node in self.graph.nodes for value in node.outputs}

    @cached_property
    def _readers(self) -> dict[Value, list[Node | None]]:
        """None stands for the caller, who reads the graph's outputs."""
        readers: dict[Value, list[Node | None]] = defaultdict(list)
        readers.update((value, [None]) for value in self.graph.outputs.values())
        for node in self.graph.nodes:
            for value in node.inputs.values():
                readers[value].append(node)
        return readers

    @cached_property
    def _variable(self) -> set[Value]:
        """The values that depend on an input."""
        variable = set(self.graph.inputs.values())
        for node in self.graph.nodes:
            if not variable.isdisjoint(node.inputs.values()):
                variable.update(node.outputs)
        return variable

    def _source(self, value: Value) -> Value:
        """What a backend would fold stays a constant, so that a piece meets the same kernels."""
        if value.constant is not None or value in self._variable:
            return value
        return replace(value, constant=Constant.of(self[value]))


def _numbered(prefix: str, values: Sequence[Value]) -> dict[str, Value]:
    return {f"{prefix}{number}": value for number, value in enumerate(values)}


def _batches(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    batch: list[Piece] = []
    size = count = 0
    for piece in pieces:
        batch.append(piece)
        count += len(piece.nodes)
        for node in piece.nodes:
            size += sum(value.nbytes for value in (*node.inputs.values(), *node.outputs))
        if size >= _BATCH_BYTES or count >= _BATCH_NODES:
            yield batch
            batch, size, count = [], 0, 0
    if batch:
        yield batch
