"""An ONNX graph in the making, and its tensors, which take arithmetic operators."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from onnx import TensorProto
from onnx.helper import np_dtype_to_tensor_dtype

from nnapi._graph.constant import Constant
from nnapi._graph.data_types import PACKED_TYPES, Array, Shape
from nnapi._graph.graph import Value

Operand: TypeAlias = "Symbol | Array | float | None"

_TESTS = ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "IsNaN", "IsInf")
_RESULT_TYPES = dict.fromkeys(_TESTS, "bool") | dict.fromkeys(("ArgMax", "ArgMin"), "int64")
_ZERO_BYTE = Constant.of(np.zeros(1, np.uint8))


class Step(NamedTuple):
    """One ONNX node."""

    op: str
    inputs: "tuple[Symbol | None, ...]"
    outputs: "list[Symbol]"
    attributes: dict[str, Any]
    node_index: int  # of the WebNN node that it is part of


@dataclass(eq=False)
class ModelDraft:
    steps: list[Step] = field(default_factory=list)
    node_index: int = 0
    _literals: "dict[tuple[str, Shape, bytes], Symbol]" = field(default_factory=dict)

    def literal(self, data: Any, data_type: str) -> "Symbol":
        array = np.array(data, data_type, order="C")
        key = (data_type, array.shape, array.tobytes())
        if key not in self._literals:
            value = Value(array.shape, data_type, Constant.of(array))
            self._literals[key] = Symbol(self, data_type, value)
        return self._literals[key]


@dataclass(eq=False, repr=False)
class Symbol:
    """A tensor of the ONNX model that is being drafted. Operating on one adds a step."""

    draft: ModelDraft
    data_type: str  # one of WebNN's, or bool
    constant: Value | None = None
    maker: Step | None = None

    def known(self) -> Array | None:
        """The data, if this is a constant."""
        return self.constant.constant.read() if self.constant and self.constant.constant else None

    def is_made_by(self, op: str) -> bool:
        return self.maker is not None and self.maker.op == op

    def apply(self, op: str, *others: Operand, gives: str = "", **attributes: Any) -> "Symbol":
        """A node with this as its first input. Plain numbers take this tensor's type."""
        data_type = gives or _RESULT_TYPES.get(op, self.data_type)
        return self.apply_for([data_type], op, *others, **attributes)[0]

    def apply_for(
        self, data_types: Sequence[str], op: str, *others: Operand, **attributes: Any
    ) -> "list[Symbol]":
        """A node with one output for each of the types."""
        inputs = (self, *(None if other is None else self.like(other) for other in others))
        step = Step(op, inputs, [], attributes, self.draft.node_index)
        step.outputs.extend(Symbol(self.draft, data_type, maker=step) for data_type in data_types)
        self.draft.steps.append(step)
        return step.outputs

    def like(self, operand: "Symbol | Array | float") -> "Symbol":
        if isinstance(operand, Symbol):
            return operand
        data_type = operand.dtype.name if isinstance(operand, np.ndarray) else self.data_type
        return self.draft.literal(operand, data_type)

    def cast(self, data_type: str) -> "Symbol":
        if data_type == self.data_type:
            return self
        # Only the quantization operators take the 4-bit types.
        if self.data_type in PACKED_TYPES:
            one = self.draft.literal(1, "float32")
            return self.apply("DequantizeLinear", one, gives="float32").cast(data_type)
        if data_type in PACKED_TYPES:
            zero = Symbol(self.draft, data_type, Value((), data_type, _ZERO_BYTE))
            return self.cast("float32").apply("QuantizeLinear", 1, zero, gives=data_type)
        if data_type == "bool" and self.maker and self.maker.op == "Cast":
            source = self.maker.inputs[0]
            if source and source.data_type == "bool":
                return source
        return self.apply("Cast", gives=data_type, to=element_type(data_type))

    def reshape(self, shape: Sequence[int]) -> "Symbol":
        if self.data_type in PACKED_TYPES:
            assert self.constant is not None
            return replace(self, constant=replace(self.constant, shape=tuple(shape)))
        return self.apply("Reshape", int64s(shape))

    def transpose(self, order: Sequence[int]) -> "Symbol":
        return self if list(order) == sorted(order) else self.apply("Transpose", perm=list(order))

    def relayout(self, source: str, target: str) -> "Symbol":
        """Reorder axes that are named by letters, as from `nhwc` to `nchw`."""
        return self.transpose([source.index(axis) for axis in target])

    def slice(self, axis: int, start: int, stop: int) -> "Symbol":
        return self.apply("Slice", int64s([start]), int64s([stop]), int64s([axis]))

    def split_evenly(self, count: int, axis: int) -> "list[Symbol]":
        return self.apply_for([self.data_type] * count, "Split", axis=axis, num_outputs=count)

    def take(self, indices: Any, axis: int) -> "Symbol":
        return self.apply("Gather", int64s(indices), axis=axis)

    def replace(self, condition: "Symbol | Array", replacement: "Symbol | float") -> "Symbol":
        """The replacement where the condition holds, and this tensor elsewhere."""
        carrier = signed_carrier(self.data_type)
        choices = self.like(replacement).cast(carrier), self.cast(carrier)
        return self.like(condition).apply("Where", *choices, gives=carrier).cast(self.data_type)

    def __add__(self, other: Operand) -> "Symbol":
        return self.apply("Add", other)

    def __sub__(self, other: Operand) -> "Symbol":
        return self.apply("Sub", other)

    def __mul__(self, other: Operand) -> "Symbol":
        return self.apply("Mul", other)

    def __truediv__(self, other: Operand) -> "Symbol":
        return self.apply("Div", other)


def element_type(data_type: str) -> int:
    if data_type in PACKED_TYPES:
        return TensorProto.DataType.Value(data_type.upper())
    return np_dtype_to_tensor_dtype(np.dtype(data_type))


def int64s(numbers: Any) -> Array:
    return np.array(numbers, np.int64)


def signed_carrier(data_type: str) -> str:
    """A signed type with the same bits.

    Some of ONNX Runtime's kernels are not built for small or unsigned integers, so those are cast
    to this type and back.
    """
    carriers = {"int8": "int32", "uint8": "int32", "uint32": "int32", "uint64": "int64"}
    return carriers.get(data_type, data_type)
