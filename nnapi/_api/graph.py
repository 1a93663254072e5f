"""Compiled graphs."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

from nnapi._api.descriptors import MLOperandDescriptor
from nnapi._api.lifetime import Destroyable
from nnapi._errors import InvalidStateError
from nnapi._graph.graph import Graph, Value
from nnapi._util.progress import status

if TYPE_CHECKING:
    from nnapi._api.context import MLContext
    from nnapi.backends import Executable

_DESTROYED = "the graph was destroyed"


def _descriptors(values: Mapping[str, Value]) -> dict[str, MLOperandDescriptor]:
    return {name: MLOperandDescriptor(v.shape, v.data_type) for name, v in values.items()}


class MLGraph(Destroyable):
    """Made by `MLGraphBuilder.build`, and run by the context that it was built on."""

    def __init__(self, context: "MLContext", graph: Graph) -> None:
        timeline = context._timeline
        self._context = context
        self._source: Graph | None = graph
        with status(f"compiling {len(graph.nodes):,} nodes for {context.backend}"):
            self._compiled = timeline.acquire(
                lambda: timeline.backend.compile(graph), lambda executable: executable.release()
            )
        self._release = timeline.tie(self, self._compiled)

    @property
    def inputs(self) -> dict[str, MLOperandDescriptor]:
        """The inputs that the outputs depend on, by name."""
        return _descriptors(self._graph.inputs)

    @property
    def outputs(self) -> dict[str, MLOperandDescriptor]:
        return _descriptors(self._graph.outputs)

    def save_onnx(self, path: str | os.PathLike[str]) -> None:
        """Write the graph, with its constants, as an ONNX model."""
        from nnapi.backends.onnxruntime import save_onnx

        save_onnx(self._graph, path)

    def destroy(self) -> None:
        """Free the compiled graph and those constants that no other graph uses."""
        self._source = None
        self._release()

    @property
    def _graph(self) -> Graph:
        if (graph := self._source) is None:
            raise InvalidStateError(_DESTROYED)
        return graph

    def _executable(self) -> "Executable":
        """Call it on the timeline, where the executable cannot be released."""
        if self._compiled.handle is None:
            raise InvalidStateError(_DESTROYED)
        return self._compiled.handle
