"""A trace holds every intermediate tensor of one run of a graph.

With those at hand, any subgraph (a `Piece`) can be run by itself on any backend. It then gets
exactly the inputs that it had in that run, so its error is its own and not inherited.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from nnapi._api.context import MLContext
from nnapi._api.graph import MLGraph
from nnapi._diff.store import Store
from nnapi._errors import MLError, OperationError
from nnapi._graph.constant import Constant
from nnapi._graph.data_types import Array, numpy_type
from nnapi._graph.graph import Graph, Node, Value

# Many pieces share a compiled graph, but not so many that a backend holds the whole trace.
_BATCH_BYTES = 64 << 20
_BATCH_NODES = 256
_PREPARE_WEIGHTS = ("dequantize_linear", "cast", "transpose", "reshape", "expand", "identity")
_SMALLEST_WEIGHT = 4096  # elements
_LONGEST_PREPARATION = 16  # nodes in a chain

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
        if (found.shape, found.data_type) != (value.shape, numpy_type(value.data_type)):
            raise BackendFailure(f"it gives {found} in place of {value}")


class Piece(NamedTuple):
    """A subgraph: nodes in running order, and those of their results that are compared."""

    nodes: tuple[Node, ...]
    outputs: tuple[Value, ...]

    @classmethod
    def exposing(cls, *nodes: Node) -> "Piece":
        return cls(nodes, tuple(value for node in nodes for value in node.outputs))


class Excerpt(NamedTuple):
    """Independent pieces as one graph, so that one build serves them all, with its inputs."""

    graph: Graph
    inputs: dict[str, Array]


class Trace:
    """An unpacked array for each value, except the results of the `weights` nodes.

    Those are large, so they are recomputed on demand.
    """

    def __init__(self, graph: Graph, inputs: Mapping[str, Array]) -> None:
        self.graph = graph
        self.inputs = {name: inputs[name] for name in graph.inputs}
        self.arrays = Store[Value]()
        self.arrays.update((value, inputs[name]) for name, value in graph.inputs.items())
        self.context: MLContext | None = None  # which computes a weight when one is wanted

    def __getitem__(self, value: Value) -> Array:
        if value.constant is not None:
            return value.unpacked(value.constant.read())
        if value in self.arrays or self.context is None:
            return self.arrays[value]
        if self.producers[value] not in self.weights and value in self._small_constants:
            return self._small_constants[value]
        return self.run(self.context, Piece((self.producers[value],), (value,)))[value]

    def operands(self, node: Node) -> dict[str, Array]:
        return {name: self[value] for name, value in node.inputs.items()}

    def record(self, context: MLContext, progress: Callable[[int], None] | None = None) -> "Trace":
        """Fill the trace by running the graph with every value as an output."""
        return self.record_pieces(context, map(Piece.exposing, self.steps), progress)

    def record_pieces(
        self,
        context: MLContext,
        pieces: Iterable[Piece],
        progress: Callable[[int], None] | None = None,
    ) -> "Trace":
        """Run the pieces one after another, and keep their outputs."""
        self.context = context
        for batch in batches(pieces):
            nodes, outputs = (tuple(chain(*side)) for side in zip(*batch, strict=True))
            if progress:
                progress(self.positions[nodes[0]])
            self.arrays.update(self.run(context, Piece(nodes, outputs)))
        return self

    def piece(self, nodes: Iterable[Node]) -> Piece:
        """The nodes, with the outputs that the rest of the graph needs of them."""
        members = set(nodes) - self.weights
        ordered, values = Piece.exposing(*sorted(members, key=self.positions.__getitem__))
        needed = (
            it for it in values if not members.issuperset(set(self.readers[it]) - self.weights)
        )
        return Piece(ordered, tuple(needed))

    def piece_for(self, value: Value, is_known: Callable[[Value], bool] | None = None) -> Piece:
        """The nodes that compute a value from those that are known: by default, in the trace."""
        is_known = is_known or self.arrays.__contains__
        nodes, pending = set(), [self.producers[value]]
        while pending:
            nodes.add(node := pending.pop())
            unknown = (
                it for it in node.inputs.values() if it in self.producers and not is_known(it)
            )
            pending += {self.producers[it] for it in unknown} - nodes - self.weights
        return Piece(tuple(sorted(nodes, key=self.positions.__getitem__)), (value,))

    def without(self, dropped: Collection[Node]) -> "Trace":
        """The other nodes, which take as inputs what those computed. They keep their positions."""
        kept = self.piece(it for it in self.graph.nodes if it not in dropped)
        read = {
            it for node in self.graph.nodes if node not in dropped for it in node.inputs.values()
        }
        given = [it for node in dropped for it in node.outputs if it in read]
        graph = Graph.reaching(
            _numbered("x", [*self.graph.inputs.values(), *given]),
            [it for it in self.graph.nodes if it not in dropped],
            _numbered("y", kept.outputs),
        )
        rest = Trace(graph, {name: self[value] for name, value in graph.inputs.items()})
        rest.arrays, rest.context, rest.positions = self.arrays, self.context, self.positions
        return rest

    def run(self, context: MLContext, piece: Piece) -> Results:
        return next(self.run_each(context, [piece]))[1]

    def run_each(
        self, context: MLContext, pieces: Iterable[Piece], *, apart: bool = False
    ) -> Iterator[tuple[Piece, Results]]:
        """Run each piece by itself, on this trace's values."""
        for batch in batches(pieces, apart=apart):
            graph, inputs = self.excerpt(batch)
            with blaming_backend(), MLGraph(context, graph) as compiled:
                check_outputs(graph, computed := context.compute(compiled, inputs))
            arrays = (computed.pop(name) for name in graph.outputs)
            for piece in batch:
                yield piece, {value: next(arrays) for value in piece.outputs}

    def excerpt(self, pieces: Iterable[Piece]) -> Excerpt:
        sources: dict[Value, Value] = {}
        nodes, outputs = [], []

        def copy(node: Node, copies: dict[Value, Value]) -> None:
            for value in node.inputs.values():
                if value in copies or value in sources:
                    continue
                if self.producers.get(value) in self.weights:
                    copy(self.producers[value], sources)
                else:
                    sources[value] = self._source(value)
            operands = {name: copies.get(v) or sources[v] for name, v in node.inputs.items()}
            copies.update((value, replace(value)) for value in node.outputs)
            results = tuple(copies[value] for value in node.outputs)
            nodes.append(replace(node, inputs=operands, outputs=results))

        for piece in pieces:
            copies: dict[Value, Value] = {}
            for node in piece.nodes:
                copy(node, copies)
            outputs += [copies[value] for value in piece.outputs]
        fed = _numbered("x", [value for value in sources if value in self.variable])
        graph = Graph.reaching(fed, nodes, _numbered("y", outputs))
        return Excerpt(graph, {name: self[fed[name]] for name in graph.inputs})

    @cached_property
    def positions(self) -> dict[Node, int]:
        return {node: position for position, node in enumerate(self.graph.nodes)}

    @cached_property
    def producers(self) -> dict[Value, Node]:
        return {value: node for node in self.graph.nodes for value in node.outputs}

    @cached_property
    def readers(self) -> dict[Value, list[Node | None]]:
        """None stands for the caller, who reads the graph's outputs."""
        readers: dict[Value, list[Node | None]] = defaultdict(list)
        readers.update((value, [None]) for value in self.graph.outputs.values())
        for node in self.graph.nodes:
            for value in node.inputs.values():
                readers[value].append(node)
        return readers

    @cached_property
    def variable(self) -> set[Value]:
        """The values that depend on an input."""
        variable = set(self.graph.inputs.values())
        for node in self.graph.nodes:
            if not variable.isdisjoint(node.inputs.values()):
                variable.update(node.outputs)
        return variable

    @cached_property
    def weights(self) -> set[Node]:
        """The nodes that unpack, widen or rearrange large constants.

        They go along with whichever node reads them, so that it meets the kernel for narrow
        weights. Their results are not kept.
        """
        depths: dict[Value, int] = {}
        for node in self.graph.nodes:
            value = node.outputs[0]
            unpacks = node.op in _PREPARE_WEIGHTS or value.data_type == "uint8"
            is_inner = None not in self.readers[value] and len(node.outputs) == 1
            depth = 1 + max(depths.get(it, 0) for it in node.inputs.values())
            is_large = value.size >= _SMALLEST_WEIGHT and value not in self.variable
            if unpacks and is_inner and is_large and depth <= _LONGEST_PREPARATION:
                depths[value] = depth
        return {self.producers[value] for value in depths}

    @property
    def steps(self) -> list[Node]:
        """The nodes whose results are kept."""
        return [node for node in self.graph.nodes if node not in self.weights]

    @cached_property
    def _small_constants(self) -> Results:
        """The small results that follow from constants and are not recorded, all from one build.

        Each quantized weight has a few, such as its reshaped scale, and a build for each is slow.
        """
        nodes, computed = [], set[Value]()
        for node in self.steps:
            is_ready = all(
                it.constant or it in computed or it in self.arrays for it in node.inputs.values()
            )
            if is_ready and all(
                it.size < _SMALLEST_WEIGHT and it not in self.variable and it not in self.arrays
                for it in node.outputs
            ):
                nodes.append(node)
                computed.update(node.outputs)
        return self.run(self.context, Piece.exposing(*nodes)) if nodes and self.context else {}

    def _source(self, value: Value) -> Value:
        """What a backend would fold stays a constant, so that a piece meets the same kernels."""
        if value.constant is not None or value in self.variable:
            return value
        return replace(value, constant=Constant.of(value.packed(self[value])))


def _numbered(prefix: str, values: Sequence[Value]) -> dict[str, Value]:
    return {f"{prefix}{number}": value for number, value in enumerate(values)}


def batches(pieces: Iterable[Piece], *, apart: bool = False) -> Iterator[list[Piece]]:
    """Group pieces so that each group is built as one graph.

    With `apart`, pieces that share a node go in different groups. Otherwise a compiler would merge
    the shared node, which then has two readers and is fused into neither piece.
    """
    batch: list[Piece] = []
    nodes: set[Node] = set()
    size = 0
    for piece in pieces:
        overlaps = apart and not nodes.isdisjoint(piece.nodes)
        if size >= _BATCH_BYTES or len(nodes) >= _BATCH_NODES or overlaps:
            yield batch
            batch, nodes, size = [], set(), 0
        batch.append(piece)
        nodes.update(piece.nodes)
        for node in piece.nodes:
            size += sum(value.nbytes for value in (*node.inputs.values(), *node.outputs))
    if batch:
        yield batch
