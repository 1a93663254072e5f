"""A stage: as much of a body as can be one graph, with what it takes to run that and go on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from nnapi._graph.data_types import Array
from nnapi._graph.graph import Graph, Value
from nnapi._onnx.body import Body, OnnxNode
from nnapi._onnx.bounds import IndexBound
from nnapi._onnx.sizes import Unknowns
from nnapi._onnx.stages.keys import Slot
from nnapi._onnx.tensor import Tensor, TensorSequence


class Output(NamedTuple):
    """A result that the graph computes. Its sizes may be symbolic."""

    name: str
    shape: tuple[int, ...]
    data_type: str
    is_zero_padded: bool = False


class Weight(NamedTuple):
    tensor: Tensor


# Otherwise a result is a known or symbolic tensor, the name of the input that it equals, a
# sequence of results, or absent.
Result: TypeAlias = Output | Weight | Tensor | str | TensorSequence | None


@dataclass(frozen=True)
class Cut:
    """A node that the stage could not take."""

    node: OnnxNode
    is_step: bool  # it runs between the stages; otherwise it is part of the next one
    definition: Body | None  # ONNX's function body for it, if the cause lies in that
    cause: OnnxNode  # the node itself, or one inside it
    reason: str
    sources: Mapping[str, Value]  # the graph's inputs that it follows from, if it must be whole


@dataclass(frozen=True, eq=False)
class Stage:
    graph: Graph
    shapes: Mapping[str, tuple[int, ...]]  # of the inputs that it reads, which may be symbolic
    results: Mapping[str, Result]  # all that is needed later, by ONNX name
    tensors: Mapping[str, Value]  # the graph's values, by ONNX name
    cuts: tuple[Cut, ...]
    rest: Body | None  # the nodes that wait for the cuts
    bounds: tuple[tuple[IndexBound, tuple[int, ...]], ...]  # each with its tensor's valid shape
    # For the inputs that follow from sizes: a function, the valid shape, and its arguments.
    tables: Mapping[str, tuple[Callable[..., Array], tuple[Any, ...]]]
    unknowns: Unknowns
    slots: tuple[Slot, ...]  # where a run gives each unknown
    work: int  # an estimate in elements, which may be symbolic
    narrows_float64: bool
    is_costly: bool  # to be whole, it unrolls more than a run would

    def plain_graph(self) -> Graph:
        """Without the outputs that are there only to be checked."""
        graph, checked = self.graph, {bound.tensor for bound, _ in self.bounds}
        if not (extra := (checked - graph.inputs.keys()) & graph.outputs.keys()):
            return graph
        outputs = {name: it for name, it in graph.outputs.items() if name not in extra}
        return Graph.reaching(graph.inputs, graph.nodes, outputs)
