"""What a run went through, in order, for the tools that compare and time it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from nnapi._api.graph import MLGraph
from nnapi._graph.data_types import Array
from nnapi._graph.graph import Graph, Value
from nnapi._onnx.body import OnnxNode


@dataclass(frozen=True)
class GraphStep:
    """One run of a stage. The body of a loop gives one for each iteration, with the same graph."""

    graph: Graph
    inputs: Mapping[str, Array]  # as the graph takes them
    tensors: Mapping[str, Value]  # by their names in the file's main graph; none inside a branch
    compiled: MLGraph  # on the model's context, perhaps with more outputs for index checks


@dataclass(frozen=True)
class HostStep:
    """One of the operators that run in NumPy, whatever the backend."""

    node: OnnxNode  # with its `op`, `label`, and the names of its `inputs` and `outputs`
    inputs: Sequence[Array | None]
    outputs: Sequence[Array]
    seconds: float


Step: TypeAlias = GraphStep | HostStep
