"""`load_onnx` and the model that it gives."""

import threading
from collections import OrderedDict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from nnapi._api.arrays import check_names
from nnapi._api.backend_choice import create_context
from nnapi._api.builder import MLGraphBuilder
from nnapi._api.context import MLContext
from nnapi._api.graph import MLGraph
from nnapi._api.operand import MLOperand
from nnapi._errors import NotSupportedError
from nnapi._graph.data_types import Array, Shape, numpy_type
from nnapi._graph.graph import Graph, Value
from nnapi._onnx.bounds import check_bounds
from nnapi._onnx.emitter import NeedsValuesError
from nnapi._onnx.signature import TensorSpec, all_shapes, checked_array
from nnapi._onnx.source import ModelSource, Source
from nnapi._onnx.translator import StaticGraph, Translator

GRAPHS_KEPT = 16


def load_onnx(source: Source, context: MLContext | None = None) -> "OnnxModel":
    """Read a model from a path or from `hf://OWNER/REPO/FILE`, by default for a new context."""
    return OnnxModel(source, context)


@dataclass(frozen=True)
class Specialisation:
    """A model as a graph for one set of inputs."""

    graph: Graph
    inputs: dict[str, Array]  # those that the graph takes, in its types
    tensors: dict[str, Value]  # by their ONNX names


@dataclass(frozen=True)
class _Compiled:
    graph: MLGraph | None  # None if every output is empty
    static: StaticGraph


class OnnxModel:
    """Made by `load_onnx`. It builds a graph for each set of input shapes, on first use.

    Any thread may use it. It pickles as its source and the options of its context.
    """

    def __init__(self, source: Source, context: MLContext | None = None) -> None:
        if context is not None and not isinstance(context, MLContext):
            raise TypeError(f"expected an MLContext, got {type(context).__name__}")
        self._source = ModelSource.find(source)
        self._translator = Translator(self._source)
        self._body = self._translator.body
        self._inputs, self._outputs = self._translator.inputs, self._translator.outputs
        self._context = context or create_context()
        self._translator.pool.limits = self._context._limits
        self._graphs: OrderedDict[Hashable, _Compiled] = OrderedDict()
        self._lock = threading.Lock()

    @property
    def context(self) -> MLContext:
        return self._context

    @property
    def inputs(self) -> dict[str, TensorSpec]:
        """The `shape` and `data_type` of each input, as the file declares them."""
        return dict(self._inputs)

    @property
    def outputs(self) -> dict[str, TensorSpec]:
        return dict(self._outputs)

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Array]:
        """Compute every output, from an array for every input."""
        arrays = self._checked(inputs)
        compiled = self._translator.with_values(arrays, self._compile)
        check_bounds(compiled.static.bounds, arrays)
        results = {}
        if compiled.graph is not None:
            results = self.context.compute(compiled.graph, _feed(compiled.graph._graph, arrays))
        check_bounds(compiled.static.bounds, results)
        return {
            name: results[name].astype(kind, copy=False)
            if name in results
            else np.zeros(shape, kind)
            for name, (shape, kind) in compiled.static.outputs.items()
        }

    def graph(self, shapes: Mapping[str, Iterable[int]] | None = None) -> MLGraph:
        """The graph for these input shapes. Named sizes carry over to the inputs left out.

        It holds bool as uint8, and leaves out the inputs and outputs that are empty.
        """
        try:
            compiled = self._compile(all_shapes(self._inputs, {} if shapes is None else shapes), {})
        except NeedsValuesError as error:
            raise TypeError(f"{error}, so shapes alone give no graph; use run()") from None
        if compiled.graph is None:
            raise NotSupportedError("every output is empty, and WebNN has no empty tensors")
        if compiled.graph.outputs.keys() - self._outputs:
            return MLGraph(self.context, self._without_checks(compiled.static.graph))
        return compiled.graph

    def __repr__(self) -> str:
        return f"<OnnxModel {self._source.name!r} on {self.context.backend}>"

    def __reduce__(self) -> tuple[Any, ...]:
        chosen = self.context._options
        options = {field.name: getattr(chosen, field.name) for field in fields(chosen)}
        own_device = options.pop("device") is not None  # which cannot travel
        backend = self.context.backend if own_device else self.context._requested_backend
        return _reload, (self._source.portable, backend, options)

    @property
    def _path(self) -> Path:
        return self._source.path

    def _specialise(self, inputs: Mapping[str, Any]) -> Specialisation:
        """The graph for these inputs, not compiled."""
        arrays = self._checked(inputs)
        static = self._translator.with_values(arrays, self._translator.translate)
        graph = self._without_checks(static.graph)
        return Specialisation(graph, _feed(graph, arrays), static.tensors)

    def _without_checks(self, graph: Graph) -> Graph:
        outputs = {name: it for name, it in graph.outputs.items() if name in self._outputs}
        return Graph.reaching(graph.inputs, graph.nodes, outputs)

    def _import_into(
        self, builder: MLGraphBuilder, operands: Mapping[str, MLOperand]
    ) -> dict[str, MLOperand]:
        """Add the model's nodes to a caller's builder, reading from its operands."""
        graph = self._translator.static_graph({k: it.shape for k, it in operands.items()}).graph
        graph = self._without_checks(graph)
        made = {value: operands[name] for name, value in graph.inputs.items()}
        for node in graph.nodes:
            given = {k: made.get(it) or MLOperand(builder, it) for k, it in node.inputs.items()}
            outputs = builder._add_node(node.op, node.label, given, node.options)
            made.update(zip(node.outputs, outputs, strict=True))
        return {name: made[value] for name, value in graph.outputs.items()}

    def _checked(self, inputs: Mapping[str, Any]) -> dict[str, Array]:
        check_names("input", inputs, self._inputs)
        return {name: checked_array(name, inputs[name], it) for name, it in self._inputs.items()}

    def _compile(self, shapes: dict[str, Shape], values: dict[str, Array]) -> _Compiled:
        key = (*shapes.values(), *((name, array.tobytes()) for name, array in values.items()))
        self.context._timeline.check_alive()  # after a fork, nobody may be left to give up the lock
        with self._lock:
            compiled = self._graphs.pop(key, None)
            if compiled is None or (compiled.graph and compiled.graph._source is None):
                static = self._translator.translate(shapes, values)
                graph = MLGraph(self.context, static.graph) if static.graph.outputs else None
                compiled = _Compiled(graph, static)
            self._graphs[key] = compiled
            if len(self._graphs) > GRAPHS_KEPT:
                self._graphs.popitem(last=False)  # freed once no caller holds it either
            return compiled


def _feed(graph: Graph, arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {
        name: arrays[name].astype(numpy_type(value.data_type), copy=False)
        for name, value in graph.inputs.items()
    }


def _reload(source: str | bytes, backend: str, options: Mapping[str, Any]) -> OnnxModel:
    return load_onnx(source, create_context(backend, **options))
