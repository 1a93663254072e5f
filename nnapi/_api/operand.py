"""Operands: the tensors of a graph that is being built."""

import numbers
from typing import TYPE_CHECKING, TypeAlias

from nnapi._graph.data_types import FLOAT_TYPES, cast_number
from nnapi._graph.graph import Value

if TYPE_CHECKING:
    from nnapi._api.builder.methods import OperatorMethods

_Term: TypeAlias = "MLOperand | float"


class MLOperand:
    """Made by a builder's methods. Takes `+ - * / @` and unary minus, with plain numbers too."""

    __slots__ = ("_builder", "_value")
    __array_ufunc__ = None  # so that `numpy_scalar * operand` reaches our own operators

    def __init__(self, builder: "OperatorMethods", value: Value) -> None:
        self._builder = builder
        self._value = value

    @property
    def shape(self) -> tuple[int, ...]:
        return self._value.shape

    @property
    def data_type(self) -> str:
        return self._value.data_type

    def __repr__(self) -> str:
        return f"<MLOperand {self._value}>"

    def __add__(self, other: _Term) -> "MLOperand":
        return self._builder.add(self, self._operand(other))

    def __radd__(self, other: float) -> "MLOperand":
        return self._builder.add(self._operand(other), self)

    def __sub__(self, other: _Term) -> "MLOperand":
        return self._builder.sub(self, self._operand(other))

    def __rsub__(self, other: float) -> "MLOperand":
        return self._builder.sub(self._operand(other), self)

    def __mul__(self, other: _Term) -> "MLOperand":
        return self._builder.mul(self, self._operand(other))

    def __rmul__(self, other: float) -> "MLOperand":
        return self._builder.mul(self._operand(other), self)

    def __truediv__(self, other: _Term) -> "MLOperand":
        return self._builder.div(self, self._operand(other))

    def __rtruediv__(self, other: float) -> "MLOperand":
        return self._builder.div(self._operand(other), self)

    def __matmul__(self, other: "MLOperand") -> "MLOperand":
        return self._builder.matmul(self, other)

    def __neg__(self) -> "MLOperand":
        return self._builder.neg(self)

    def _operand(self, term: object) -> "MLOperand":
        if isinstance(term, MLOperand):
            return term
        if not isinstance(term, numbers.Real):
            raise TypeError(f"pass the {type(term).__name__} through builder.constant() first")
        number = int(term) if isinstance(term, numbers.Integral) else float(term)
        if self.data_type not in FLOAT_TYPES and cast_number(number, self.data_type) != number:
            raise TypeError(f"{term} does not fit the operand's type, {self.data_type}")
        return self._builder.constant(number, self.data_type)
