"""From a model's file and its input shapes to a graph, with no context."""

import threading
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np

from nnapi._errors import OperationError
from nnapi._graph.data_types import Array, Shape
from nnapi._graph.graph import Graph, Value
from nnapi._graph.support import SupportLimits
from nnapi._onnx.body import Node
from nnapi._onnx.bounds import IndexBound
from nnapi._onnx.emitter import ConstantPool, Emitter, NeedsValuesError, Operand, value_of
from nnapi._onnx.importer import MisfitError, import_body
from nnapi._onnx.parsing import parse_model
from nnapi._onnx.signature import all_shapes, declared
from nnapi._onnx.source import ModelSource, Source
from nnapi._onnx.support import check_support
from nnapi._onnx.tensor import STORED_AS, Tensor, check_limits
from nnapi._onnx.weights import WeightReader

T = TypeVar("T")


@dataclass(frozen=True)
class StaticGraph:
    """A whole model as one graph.

    The graph holds each type as `STORED_AS` says. It leaves out the inputs that nothing reads and
    the tensors that are empty, and has an extra output for each bound on computed indices.
    """

    graph: Graph
    inputs: dict[str, tuple[Shape, str]]  # every one of the model's, with the file's type
    outputs: dict[str, tuple[Shape, str]]
    bounds: tuple[IndexBound, ...]
    tensors: dict[str, Value]  # by their ONNX names


class Translator:
    """A parsed model. Any thread may use it. Its graphs share their constants."""

    def __init__(
        self,
        source: ModelSource,
        limits: SupportLimits | None = None,
        overridden: Collection[str] = (),
    ) -> None:
        """`overridden` names the initializers that are to be inputs instead."""
        self.source = source
        try:
            proto = source.read()
            self.body = parse_model(proto, WeightReader(source), overridden)
            check_support(self.body)
            fed = set(self.body.inputs)
            self.inputs = declared("input", (it for it in proto.graph.input if it.name in fed))
            self.outputs = declared("output", proto.graph.output)
        except (OperationError, ValueError, TypeError, IndexError) as error:
            raise OperationError(f"cannot load {source.name!r}: {error}") from None
        self.overridable = frozenset(it.name for it in proto.graph.input) - fed
        self.pool = ConstantPool(limits or SupportLimits())
        self._lock = threading.Lock()  # an import notes constants and expansions in the body
        self.deciding: frozenset[str] = frozenset()  # inputs whose values are part of a graph

    @classmethod
    def read(cls, source: Source) -> Self:
        return cls(ModelSource.find(source))

    def overriding(self, names: Collection[str]) -> "Translator":
        """The model with those initializers as inputs. It shares the other weights."""
        other = Translator(self.source, self.pool.limits, names)
        shared = {
            name: self.body.constants.get(name, it) for name, it in other.body.constants.items()
        }
        other.body, other.pool, other._lock = (
            replace(other.body, constants=shared),
            self.pool,
            self._lock,
        )
        return other

    def static_graph(
        self, shapes: Mapping[str, Iterable[int]], values: Mapping[str, Array] | None = None
    ) -> StaticGraph:
        """Named sizes carry over to the inputs left out. Inputs with `values` become constants."""
        values = dict(values or {})
        given = {**shapes, **{name: it.shape for name, it in values.items()}} if values else shapes
        try:
            return self.translate(all_shapes(self.inputs, given), values)
        except NeedsValuesError as error:
            raise TypeError(f"{error}, so shapes alone give no graph; use run()") from None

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

    def translate(self, shapes: dict[str, Shape], values: dict[str, Array]) -> StaticGraph:
        emitter, inputs = Emitter(self.pool), {}
        for name, shape in shapes.items():
            data_type = self.inputs[name].data_type
            check_limits(shape, data_type, self.pool.limits.max_tensor_bytes)
            if name in values or 0 in shape:
                inputs[name] = Tensor.known(
                    values[name] if name in values else np.zeros(shape, data_type)
                )
            else:
                operand = emitter.input(name, shape, STORED_AS[data_type])
                inputs[name] = Tensor.computed(operand, data_type)
        try:
            with self._lock:
                tensors = import_body(emitter, self.body, inputs)
        except MisfitError as error:
            raise self._blame(error, inputs) from error.__cause__
        outputs, given = {}, {value: name for name, value in emitter.recorder.inputs.items()}
        for name, spec in self.outputs.items():
            if STORED_AS.get(found := tensors[name].data_type) != STORED_AS[spec.data_type]:
                raise self._unbuildable(f"the output {name!r} is {found}, not {spec.data_type}")
            if tensors[name].size:
                operand = emitter.operand(tensors[name])
                if value_of(operand).constant or value_of(operand) in given:
                    emitter.node = Node("Identity", f"Identity {name}", (), ())
                    operand = emitter.identity(operand)
                outputs[name] = operand
        bounds = []
        for number, (value, bound) in enumerate(emitter.index_uses):
            name = given.get(value, f"nnapi:indices {number}")
            if value not in given:
                outputs[name] = Operand(emitter, value)
            bounds.append(replace(bound, tensor=name))
        return StaticGraph(
            emitter.graph(outputs),
            {name: (it.shape, it.data_type) for name, it in inputs.items()},
            {name: (tensors[name].shape, it.data_type) for name, it in self.outputs.items()},
            tuple(bounds),
            {
                name: value
                for name, it in tensors.items()
                if (value := value_of(it.operand) if it.operand else it.constant)
            },
        )

    def _blame(self, error: MisfitError, inputs: Mapping[str, Tensor]) -> Exception:
        """If the caller had no sizes to choose, the fault is the file's."""
        if not self.deciding and all(self.inputs[it].shape == inputs[it].shape for it in inputs):
            return self._unbuildable(str(error))
        shapes = ", ".join(f"{name!r}: {list(tensor.shape)}" for name, tensor in inputs.items())
        return TypeError(f"the model does not take these inputs ({shapes}): {error}")

    def _unbuildable(self, problem: str) -> OperationError:
        return OperationError(f"the model {self.source.name!r} cannot be built: {problem}")
