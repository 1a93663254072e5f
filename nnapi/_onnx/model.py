"""`load_onnx` and the model that it gives."""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from nnapi._api.arrays import check_names
from nnapi._api.backend_choice import create_context
from nnapi._api.builder import MLGraphBuilder
from nnapi._api.context import MLContext
from nnapi._api.graph import MLGraph
from nnapi._api.operand import MLOperand
from nnapi._errors import NotSupportedError, OperationError
from nnapi._graph.data_types import Array, Shape
from nnapi._graph.graph import Graph, Value
from nnapi._onnx.body import Node
from nnapi._onnx.emitter import ConstantPool, Emitter, NeedsValuesError
from nnapi._onnx.importer import MisfitError, import_body
from nnapi._onnx.parsing import parse_model
from nnapi._onnx.signature import TensorSpec, all_shapes, check_shape, checked_array, declared
from nnapi._onnx.source import ModelSource
from nnapi._onnx.support import check_support
from nnapi._onnx.tensor import STORED_AS, Tensor, check_limits
from nnapi._onnx.weights import WeightReader

GRAPHS_KEPT = 16

T = TypeVar("T")


def load_onnx(source: str | os.PathLike[str], context: MLContext | None = None) -> "OnnxModel":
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
    outputs: dict[str, tuple[Shape, str]]


class OnnxModel:
    """Made by `load_onnx`. It builds a graph for each set of input shapes, on first use.

    Any thread may use it. It pickles as its source and the options of its context.
    """

    def __init__(self, source: str | os.PathLike[str], context: MLContext | None = None) -> None:
        if context is not None and not isinstance(context, MLContext):
            raise TypeError(f"expected an MLContext, got {type(context).__name__}")
        self._source = ModelSource.find(source)
        try:
            proto = self._source.read()
            self._body = parse_model(proto, WeightReader(self._source))
            check_support(self._body)
            fed = set(self._body.inputs)
            self._inputs = declared("input", (it for it in proto.graph.input if it.name in fed))
            self._outputs = declared("output", proto.graph.output)
        except (OperationError, ValueError, TypeError, IndexError) as error:
            raise OperationError(f"cannot load {os.fspath(source)!r}: {error}") from None
        self._pool = ConstantPool(context or create_context())
        self._deciding: frozenset[str] = frozenset()  # inputs whose values are part of a graph
        self._graphs: OrderedDict[Hashable, _Compiled] = OrderedDict()
        self._lock = threading.RLock()

    @property
    def context(self) -> MLContext:
        return self._pool.context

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
        compiled = self._with_values(arrays, self._compile)
        results = {}
        if compiled.graph is not None:
            results = self.context.compute(compiled.graph, _feed(compiled.graph._graph, arrays))
        return {
            name: results[name].view(data_type) if name in results else np.zeros(shape, data_type)
            for name, (shape, data_type) in compiled.outputs.items()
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
        return compiled.graph

    def __repr__(self) -> str:
        return f"<OnnxModel {self._source.name!r} on {self.context.backend}>"

    def __reduce__(self) -> tuple[Any, ...]:
        chosen = self.context._options
        options = {field.name: getattr(chosen, field.name) for field in fields(chosen)}
        own_device = options.pop("device") is not None  # which cannot travel
        backend = self.context.backend if own_device else self.context._requested_backend
        return _reload, (self._source.name, backend, options)

    @property
    def _path(self) -> Path:
        return self._source.path

    def _specialise(self, inputs: Mapping[str, Any]) -> Specialisation:
        """The graph for these inputs, not compiled."""
        arrays = self._checked(inputs)
        graph, tensors = self._with_values(arrays, self._translate)
        values = {
            name: x._value for name, it in tensors.items() if (x := it.operand or it.constant)
        }
        return Specialisation(graph, _feed(graph, arrays), values)

    def _import_into(
        self, builder: MLGraphBuilder, operands: Mapping[str, MLOperand]
    ) -> dict[str, MLOperand]:
        """Add the model's nodes to a caller's builder, reading from its operands."""
        check_names("input", operands, self._inputs)
        emitter, inputs = Emitter(self._pool), {}
        for name, spec in self._inputs.items():
            value = emitter._inputs[name] = builder._value_of(f"input {name!r}", operands[name])
            check_shape(name, value.shape, spec)
            if value.data_type != STORED_AS[spec.data_type]:
                raise TypeError(f"input {name!r}: expected {spec.data_type}, got {value.data_type}")
            inputs[name] = Tensor.computed(emitter._operand(value), spec.data_type)
        try:
            graph, _ = self._import(emitter, inputs)
        except NeedsValuesError as error:
            raise NotSupportedError(str(error)) from None
        builder._nodes.extend(graph.nodes)
        return {name: builder._operand(value) for name, value in graph.outputs.items()}

    def _checked(self, inputs: Mapping[str, Any]) -> dict[str, Array]:
        check_names("input", inputs, self._inputs)
        return {name: checked_array(name, inputs[name], it) for name, it in self._inputs.items()}

    def _with_values(
        self, arrays: Mapping[str, Array], make: Callable[[dict[str, Shape], dict[str, Array]], T]
    ) -> T:
        """Call `make` with the inputs' shapes, and the values of those found to decide shapes."""
        shapes = {name: array.shape for name, array in arrays.items()}
        while True:
            try:
                return make(shapes, {name: arrays[name].copy() for name in sorted(self._deciding)})
            except NeedsValuesError as error:
                self._deciding = self._deciding.union(error.names)

    def _compile(self, shapes: dict[str, Shape], values: dict[str, Array]) -> _Compiled:
        key = (*shapes.values(), *((name, array.tobytes()) for name, array in values.items()))
        self.context._timeline.check_alive()  # after a fork, nobody may be left to give up the lock
        with self._lock:
            compiled = self._graphs.pop(key, None)
            if compiled is None or (compiled.graph and compiled.graph._source is None):
                graph, tensors = self._translate(shapes, values)
                compiled = _Compiled(
                    MLGraph(self.context, graph) if graph.outputs else None,
                    {
                        name: (tensors[name].shape, tensors[name].data_type)
                        for name in self._outputs
                    },
                )
            self._graphs[key] = compiled
            if len(self._graphs) > GRAPHS_KEPT:
                self._graphs.popitem(last=False)  # freed once no caller holds it either
            return compiled

    def _translate(
        self, shapes: dict[str, Shape], values: dict[str, Array]
    ) -> tuple[Graph, dict[str, Tensor]]:
        emitter, inputs = Emitter(self._pool), {}
        for name, shape in shapes.items():
            data_type = self._inputs[name].data_type
            check_limits(shape, data_type, self.context._max_tensor_bytes)
            if name in values or 0 in shape:
                inputs[name] = Tensor.known(
                    values[name] if name in values else np.zeros(shape, data_type)
                )
            else:
                operand = emitter.input(name, shape, STORED_AS[data_type])
                inputs[name] = Tensor.computed(operand, data_type)
        return self._import(emitter, inputs)

    def _import(
        self, emitter: Emitter, inputs: Mapping[str, Tensor]
    ) -> tuple[Graph, dict[str, Tensor]]:
        try:
            with self._lock:
                tensors = import_body(emitter, self._body, inputs)
        except MisfitError as error:
            raise self._blame(error, inputs) from error.__cause__
        outputs, given = {}, set(emitter._inputs.values())
        for name, spec in self._outputs.items():
            if (found := tensors[name].data_type) != spec.data_type:
                raise self._unbuildable(f"the output {name!r} is {found}, not {spec.data_type}")
            if tensors[name].size:
                operand = emitter.operand(tensors[name])
                if operand._value.constant or operand._value in given:
                    emitter.node = Node("Identity", f"Identity {name}", (), ())
                    operand = emitter.identity(operand)
                outputs[name] = operand
        return emitter.graph(outputs), tensors

    def _blame(self, error: MisfitError, inputs: Mapping[str, Tensor]) -> Exception:
        """If the caller had no sizes to choose, the fault is the file's."""
        if not self._deciding and all(self._inputs[it].shape == inputs[it].shape for it in inputs):
            return self._unbuildable(str(error))
        shapes = ", ".join(f"{name!r}: {list(tensor.shape)}" for name, tensor in inputs.items())
        return TypeError(f"the model does not take these inputs ({shapes}): {error}")

    def _unbuildable(self, problem: str) -> OperationError:
        return OperationError(f"the model {self._source.name!r} cannot be built: {problem}")


def _feed(graph: Graph, arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {name: arrays[name].view(value.data_type) for name, value in graph.inputs.items()}


def _reload(source: str, backend: str, options: Mapping[str, Any]) -> OnnxModel:
    return load_onnx(source, create_context(backend, **options))
