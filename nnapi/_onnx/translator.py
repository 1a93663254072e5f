"""A model's file, parsed, and the one graph that it gives for some input shapes. No context."""

import threading
import warnings
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from nnapi._api.arrays import check_names
from nnapi._errors import NotSupportedError, OperationError
from nnapi._graph.data_types import FLOAT_TYPES, Array, Shape
from nnapi._graph.graph import Graph, Value
from nnapi._graph.support import SupportLimits
from nnapi._onnx.bounds import IndexBound
from nnapi._onnx.constants import ConstantPool
from nnapi._onnx.host import HOST_OPERATORS
from nnapi._onnx.importer import MisfitError
from nnapi._onnx.padding import PaddingEmitter
from nnapi._onnx.parsing import parse_model
from nnapi._onnx.signature import TensorSpec, all_shapes, checked_array, declared
from nnapi._onnx.source import ModelSource, Source
from nnapi._onnx.stages.draft import StageDraft
from nnapi._onnx.stages.keys import Keys
from nnapi._onnx.stages.stage import Cut, Output, Stage
from nnapi._onnx.stages.values import Datum
from nnapi._onnx.support import check_support
from nnapi._onnx.tensor import SMALL, STORED_AS, Tensor
from nnapi._onnx.weights import WeightReader
from nnapi._util.progress import status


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
    tensors: Mapping[str, Value]  # by their ONNX names


class Translator:
    """Any thread may use it. Its graphs share their constants."""

    def __init__(self, source: ModelSource, overridden: Collection[str] = ()) -> None:
        """`overridden` names the initializers that are to be inputs instead."""
        self.source = source
        try:
            proto, inline_weights = source.read()
            self.body = parse_model(proto, WeightReader(source, inline_weights), overridden)
            check_support(self.body)
            fed = set(self.body.inputs)
            self.inputs = declared("input", (it for it in proto.graph.input if it.name in fed))
            self.outputs = declared("output", proto.graph.output)
        except (OperationError, ValueError, TypeError, IndexError) as error:
            raise OperationError(f"cannot load {source.name!r}: {error}") from None
        self.overridable = frozenset(it.name for it in proto.graph.input) - fed
        self.pool = ConstantPool(SupportLimits())
        self.lock = threading.Lock()  # an import notes constants and expansions in the body
        self._has_warned = False

    @classmethod
    def read(cls, source: Source) -> Self:
        return cls(ModelSource.find(source))

    def overriding(self, names: Collection[str]) -> "Translator":
        """The model with those initializers as inputs. It shares the other weights."""
        other, own = Translator(self.source, names), self.body.constants
        shared = {name: own.get(name, it) for name, it in other.body.constants.items()}
        other.body = replace(other.body, constants=shared)
        other.pool, other.lock = self.pool, self.lock
        return other

    def static_graph(
        self,
        shapes: Mapping[str, Iterable[int]],
        values: Mapping[str, Array] | None = None,
        extensions: Collection[str] = (),
    ) -> StaticGraph:
        """Named sizes carry over to the inputs left out. Inputs with `values` become constants.

        The graph is plain WebNN, but for the `extensions` that it may hold, such as scatter_reduce.
        """
        inputs = self.described(shapes, values)
        stage = self.whole_stage(inputs, extensions)
        outputs = {
            name: it for name, it in stage.results.items() if isinstance(it, Output | Tensor)
        }
        return StaticGraph(
            stage.graph,
            {name: (it.shape, it.data_type) for name, it in inputs.items()},
            {name: (outputs[name].shape, it.data_type) for name, it in self.outputs.items()},
            tuple(bound for bound, _ in stage.bounds),
            stage.tensors,
        )

    def checked(self, inputs: Mapping[str, Any]) -> dict[str, Datum]:
        """A caller's arrays."""
        check_names("input", inputs, self.inputs)
        return {
            name: _datum(checked_array(name, inputs[name], it), it)
            for name, it in self.inputs.items()
        }

    def described(
        self, shapes: Mapping[str, Iterable[int]], values: Mapping[str, Array] | None = None
    ) -> dict[str, Datum]:
        """Every input, with no data but the `values`."""
        given = {**shapes, **{name: it.shape for name, it in values.items()}} if values else shapes
        inputs = all_shapes(self.inputs, given)
        return {
            name: Datum(shape, self.inputs[name].data_type) for name, shape in inputs.items()
        } | {name: Datum.of(it, decides=True) for name, it in (values or {}).items()}

    def whole_stage(self, inputs: Mapping[str, Datum], extensions: Collection[str]) -> Stage:
        draft = StageDraft(
            self.body, inputs, Keys(), PaddingEmitter(self.pool, extensions, is_whole=True)
        )
        try:
            with self.lock, status("converting the model to WebNN"):
                draft.walk()
                if draft.cuts:
                    raise _obstacle(draft.cuts[0])
                stage = draft.finish({}, is_model=True)
        except MisfitError as error:
            raise self.blame(error, inputs) from error.__cause__
        self.check_outputs(stage.results.values())
        self.warn_of(stage)
        return stage

    def check_outputs(self, results: Iterable[object]) -> None:
        for (name, spec), result in zip(self.outputs.items(), results, strict=True):
            found = getattr(result, "data_type", "no tensor")
            if STORED_AS.get(found) != STORED_AS[spec.data_type]:
                raise self._unbuildable(f"the output {name!r} is {found}, not {spec.data_type}")

    def warn_of(self, stage: Stage) -> None:
        if stage.narrows_float64 and not self._has_warned:
            self._has_warned = True
            message = f"the model {self.source.name!r} has float64, which is computed in float32"
            warnings.warn(message, stacklevel=1)

    def blame(
        self, error: MisfitError, inputs: Mapping[str, Datum], *, by_values: bool = False
    ) -> Exception:
        """If the caller had no sizes or values to choose, the fault is the file's."""
        if not by_values and all(
            self.inputs[name].shape == it.shape and not it.decides for name, it in inputs.items()
        ):
            return self._unbuildable(str(error))
        shapes = ", ".join(f"{name!r}: {list(it.shape)}" for name, it in inputs.items())
        return TypeError(f"the model does not take these inputs ({shapes}): {error}")

    def _unbuildable(self, problem: str) -> OperationError:
        return OperationError(f"the model {self.source.name!r} cannot be built: {problem}")


def _datum(array: Array, spec: TensorSpec) -> Datum:
    return Datum(array.shape, spec.data_type, array)


def _obstacle(cut: Cut) -> Exception:
    """It is a `TypeError` where the values of small inputs would have given a graph."""
    node, cause, names = cut.node, cut.cause, _listed(cut.sources)
    inside = "" if cause.label == node.label else f", inside {node.label!r},"
    where = f"the {cause.op} node {cause.label!r}{inside}"
    problem = f"the model is not one static graph: {where} {cut.reason}"
    is_data = any(it.size > SMALL and it.data_type in FLOAT_TYPES for it in cut.sources.values())
    if cut.sources and not is_data and cause.op not in HOST_OPERATORS:
        return TypeError(
            f"{problem}, which depends on the values of {names}. "
            f"Store {names} as a constant in the file, or use run()"
        )
    if cut.sources:
        problem += f", and depends on the data in {names}"
        remedy = f"end the model at {_listed(node.inputs)}, before that node"
    else:
        remedy = f"make {_listed(node.outputs)} an input"
    return NotSupportedError(f"{problem}. To get one, {remedy}; or use run(), which goes in stages")


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, filter(None, names)))
