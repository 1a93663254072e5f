"""The graph builder: the operator methods, with inputs, constants and `build` for one context."""

from collections.abc import Iterable, Mapping
from typing import Any

from numpy.typing import DTypeLike

from nnapi._api.builder.methods import OperatorMethods
from nnapi._api.constants import constant_value
from nnapi._api.context import MLContext
from nnapi._api.descriptors import DEFAULT_TYPE, Descriptor, shape_and_type
from nnapi._api.graph import MLGraph
from nnapi._api.operand import MLOperand
from nnapi._api.spelling import with_spelling_hints
from nnapi._api.tensor import MLTensor, check_tensor
from nnapi._errors import InvalidStateError
from nnapi._graph.graph import Value
from nnapi._graph.recorder import Recorder
from nnapi._graph.validation import rejection


@with_spelling_hints
class MLGraphBuilder(OperatorMethods):
    """Records WebNN operators for one context, checking each call, and builds them once."""

    def __init__(self, context: MLContext) -> None:
        if not isinstance(context, MLContext):
            raise TypeError(f"expected an MLContext, got {type(context).__name__}")
        context._timeline.check_alive()
        self._context = context
        self._recorder: Recorder | None = Recorder(context._limits)  # until it builds
        self._tensors: list[MLTensor] = []

    def input(
        self, name: str, shape: Iterable[int] | Descriptor, data_type: DTypeLike = DEFAULT_TYPE
    ) -> MLOperand:
        """An operand whose data is given under this name at each run.

        A descriptor may stand for both `shape` and `data_type`.
        """
        recorder = self._recording()
        _check_name("input", name)
        return MLOperand(self, recorder.add_input(name, *shape_and_type(shape, data_type)))

    def constant(
        self, value: Any, data_type: Any = None, *, shape: Iterable[int] | None = None
    ) -> MLOperand:
        """An operand with fixed data: a copy of an array, or a constant `MLTensor`.

        A number or a list needs a `data_type`; a number is cast to it. Bytes need a `shape` too.
        WebNN's own `constant(data_type, number)` and `constant(descriptor, data)` work too.
        """
        limits = self._recording().limits
        try:
            if not isinstance(value, MLTensor):
                constant = constant_value(value, data_type, shape, limits.max_tensor_bytes)
                return MLOperand(self, limits.check_tensor("constant", constant))
            if not check_tensor(value, self._context).constant:
                raise TypeError("the tensor was not made by create_constant_tensor")
            if data_type is not None or shape is not None:
                raise TypeError("a tensor has its own data_type and shape")
            limits.check_tensor("constant", value._value)
        except TypeError as error:
            raise TypeError(f"constant: {error}") from None
        self._tensors.append(value)
        return MLOperand(self, value._value)

    def build(self, outputs: Mapping[str, MLOperand]) -> MLGraph:
        """Compile the graph that computes these named outputs. A builder builds once."""
        recorder = self._recording()
        if not isinstance(outputs, Mapping) or not outputs:
            raise TypeError("build takes a mapping of at least one output name to its operand")
        values, given = {}, set(recorder.inputs.values())
        for name, operand in outputs.items():
            _check_name("output", name)
            value = values[name] = self._value_of(f"output {name!r}", operand)
            if value.constant is not None or value in given:
                raise TypeError(f"output {name!r} is an input or a constant; wrap it in identity()")
        for tensor in self._tensors:
            check_tensor(tensor, self._context, "a constant tensor")
        graph = recorder.graph(values)
        self._recorder, self._tensors = None, []
        return MLGraph(self._context, graph)

    def _recording(self) -> Recorder:
        if self._recorder is None:
            raise InvalidStateError("this builder has already built its graph; make a new one")
        self._context._timeline.check_alive()
        return self._recorder

    def _value_of(self, what: str, operand: object) -> Value:
        if not isinstance(operand, MLOperand):
            raise TypeError(f"{what} must be an MLOperand, not {type(operand).__name__}")
        if operand._builder is not self:
            raise TypeError(f"{what} belongs to another builder")
        return operand._value

    def _add_node(
        self, op: str, label: str, operands: Mapping[str, Any], options: Mapping[str, Any]
    ) -> list[MLOperand]:
        recorder = self._recording()
        if not isinstance(label, str):
            raise rejection(op, "", f"label must be a string, not {type(label).__name__}")
        try:
            inputs = {name: self._value_of(name, it) for name, it in operands.items()}
        except TypeError as error:
            raise rejection(op, label, str(error)) from None
        return [MLOperand(self, it) for it in recorder.add_node(op, inputs, options, label).outputs]


def _check_name(role: str, name: object) -> None:
    if not isinstance(name, str) or not name:
        raise TypeError(f"an {role}'s name must be a string that is not empty, got {name!r}")
