"""From a model's body and one set of inputs to a graph, and who is at fault if there is none."""

import threading
from collections.abc import Callable, Mapping
from typing import TypeVar

import numpy as np

from nnapi._api.arrays import check_names
from nnapi._api.builder import MLGraphBuilder
from nnapi._api.context import MLContext
from nnapi._api.operand import MLOperand
from nnapi._errors import NotSupportedError, OperationError
from nnapi._graph.data_types import Array, Shape
from nnapi._graph.graph import Graph
from nnapi._onnx.body import Body, Node
from nnapi._onnx.emitter import ConstantPool, Emitter, NeedsValuesError
from nnapi._onnx.importer import MisfitError, import_body
from nnapi._onnx.signature import TensorSpec, check_shape
from nnapi._onnx.tensor import STORED_AS, Tensor, check_limits

T = TypeVar("T")


class Translator:
    """Any thread may use it. Its graphs share their constants."""

    def __init__(
        self,
        name: str,
        body: Body,
        inputs: Mapping[str, TensorSpec],
        outputs: Mapping[str, TensorSpec],
        context: MLContext,
    ) -> None:
        self._name, self._body, self._inputs, self._outputs = name, body, inputs, outputs
        self._pool = ConstantPool(context)
        self._lock = threading.Lock()  # an import notes constants and expansions in the body
        self.deciding: frozenset[str] = frozenset()  # inputs whose values are part of a graph

    def with_values(
        self, arrays: Mapping[str, Array], make: Callable[[dict[str, Shape], dict[str, Array]], T]
    ) -> T:
        """Call `make` with the inputs' shapes, and the values of those found to decide shapes."""
        shapes = {name: array.shape for name, array in arrays.items()}
        while True:
            try:
                return make(shapes, {name: arrays[name].copy() for name in sorted(self.deciding)})
            except NeedsValuesError as error:
                self.deciding = self.deciding.union(error.names)

    def translate(
        self, shapes: dict[str, Shape], values: dict[str, Array]
    ) -> tuple[Graph, dict[str, Tensor]]:
        """The graph, and every tensor by its ONNX name. Inputs with `values` become constants."""
        emitter, inputs = Emitter(self._pool), {}
        for name, shape in shapes.items():
            data_type = self._inputs[name].data_type
            check_limits(shape, data_type, self._pool.context._max_tensor_bytes)
            if name in values or 0 in shape:
                inputs[name] = Tensor.known(
                    values[name] if name in values else np.zeros(shape, data_type)
                )
            else:
                operand = emitter.input(name, shape, STORED_AS[data_type])
                inputs[name] = Tensor.computed(operand, data_type)
        return self._import(emitter, inputs)

    def add_to(
        self, builder: MLGraphBuilder, operands: Mapping[str, MLOperand]
    ) -> dict[str, MLOperand]:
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
        if not self.deciding and all(self._inputs[it].shape == inputs[it].shape for it in inputs):
            return self._unbuildable(str(error))
        shapes = ", ".join(f"{name!r}: {list(tensor.shape)}" for name, tensor in inputs.items())
        return TypeError(f"the model does not take these inputs ({shapes}): {error}")

    def _unbuildable(self, problem: str) -> OperationError:
        return OperationError(f"the model {self._name!r} cannot be built: {problem}")
