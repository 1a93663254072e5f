"""What a builder does besides naming operators: inputs, constants, recording and building."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, cast

from numpy.typing import DTypeLike

from nnapi._api.constants import constant_value
from nnapi._api.context import MLContext
from nnapi._api.graph import MLGraph
from nnapi._api.operand import MLOperand
from nnapi._api.tensor import MLTensor, check_tensor
from nnapi._errors import InvalidStateError, NotSupportedError
from nnapi._graph.graph import Node, Value
from nnapi._graph.limits import MAX_NODES
from nnapi._graph.operators import OPERATORS
from nnapi._graph.validation import checked_value, computable_graph, make_node, rejection

if TYPE_CHECKING:
    from nnapi._api.builder import MLGraphBuilder


class BuilderCore:
    def __init__(self, context: MLContext) -> None:
        if not isinstance(context, MLContext):
            raise TypeError(f"expected an MLContext, got {type(context).__name__}")
        context._timeline.check_alive()
        self._context = context
        self._inputs: dict[str, Value] = {}
        self._nodes: list[Node] = []
        self._tensors: list[MLTensor] = []
        self._has_built = False

    def input(self, name: str, shape: Iterable[int], data_type: DTypeLike = "float32") -> MLOperand:
        """An operand whose data is given under this name at each run."""
        self._check_can_build()
        _check_name("input", name)
        if name in self._inputs:
            raise TypeError(f"there is already an input named {name!r}")
        try:
            self._inputs[name] = checked_value(shape, data_type, self._context._max_tensor_bytes)
        except TypeError as error:
            raise TypeError(f"input {name!r}: {error}") from None
        return self._operand(self._inputs[name])

    def constant(
        self, value: Any, data_type: DTypeLike | None = None, *, shape: Iterable[int] | None = None
    ) -> MLOperand:
        """An operand with fixed data: a copy of an array, or a constant `MLTensor`.

        A number or a list needs a `data_type`; a number is cast to it. Bytes need a `shape` too.
        """
        self._check_can_build()
        try:
            if not isinstance(value, MLTensor):
                max_bytes = self._context._max_tensor_bytes
                return self._operand(constant_value(value, data_type, shape, max_bytes))
            if not check_tensor(value, self._context).constant:
                raise TypeError("the tensor was not made by create_constant_tensor")
            if data_type is not None or shape is not None:
                raise TypeError("a tensor has its own data_type and shape")
        except TypeError as error:
            raise TypeError(f"constant: {error}") from None
        self._tensors.append(value)
        return self._operand(value._value)

    def build(self, outputs: Mapping[str, MLOperand]) -> MLGraph:
        """Compile the graph that computes these named outputs. A builder builds once."""
        self._check_can_build()
        if not isinstance(outputs, Mapping) or not outputs:
            raise TypeError("build takes a mapping of at least one output name to its operand")
        values, given = {}, set(self._inputs.values())
        for name, operand in outputs.items():
            _check_name("output", name)
            value = values[name] = self._value_of(f"output {name!r}", operand)
            if value.constant is not None or value in given:
                raise TypeError(f"output {name!r} is an input or a constant; wrap it in identity()")
        for tensor in self._tensors:
            check_tensor(tensor, self._context, "a constant tensor")
        graph = computable_graph(self._inputs, self._nodes, values)
        self._has_built = True
        self._nodes, self._tensors = [], []
        return MLGraph(self._context, graph)

    def _check_can_build(self) -> None:
        if self._has_built:
            raise InvalidStateError("this builder has already built its graph; make a new one")
        self._context._timeline.check_alive()

    def _operand(self, value: Value) -> MLOperand:
        return MLOperand(cast("MLGraphBuilder", self), value)

    def _value_of(self, what: str, operand: object) -> Value:
        if not isinstance(operand, MLOperand):
            raise TypeError(f"{what} must be an MLOperand, not {type(operand).__name__}")
        if operand._builder is not self:
            raise TypeError(f"{what} belongs to another builder")
        return operand._value

    def _record_all(
        self, op: str, label: str, required: Mapping[str, object], /, **others: object
    ) -> list[MLOperand]:
        """Add a node. `others` holds its options and its optional operands."""
        self._check_can_build()
        if len(self._nodes) >= MAX_NODES:
            raise NotSupportedError(f"a graph may have at most {MAX_NODES:,} nodes")
        if not isinstance(label, str):
            raise rejection(op, "", f"label must be a string, not {type(label).__name__}")
        takes = OPERATORS[op].operands
        given = {name: it for name, it in others.items() if name in takes and it is not None}
        try:
            inputs = {name: self._value_of(name, it) for name, it in {**required, **given}.items()}
        except TypeError as error:
            raise rejection(op, label, str(error)) from None
        node = make_node(op, inputs, others, label, self._context._max_tensor_bytes)
        self._nodes.append(node)
        return [self._operand(output) for output in node.outputs]

    def _record(
        self, op: str, label: str, required: Mapping[str, object], /, **others: object
    ) -> MLOperand:
        return self._record_all(op, label, required, **others)[0]


def _check_name(role: str, name: object) -> None:
    if not isinstance(name, str) or not name:
        raise TypeError(f"an {role}'s name must be a string that is not empty, got {name!r}")
