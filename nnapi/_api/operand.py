"""Operands: the tensors of a graph that is being built."""

import numbers
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

from nnapi._api.indexing import Index, select
from nnapi._api.spelling import with_spelling_hints
from nnapi._graph.data_types import FLOAT_TYPES, cast_number
from nnapi._graph.graph import Value

if TYPE_CHECKING:
    from nnapi._api.builder.methods import OperatorMethods

_Term: TypeAlias = "MLOperand | float"


@with_spelling_hints
class MLOperand:
    """Made by a builder's methods.

    As in NumPy, it takes `+ - * / ** @`, `< <= > >=`, unary minus, `abs` and basic indexing, and
    the other side may be a plain number. `==` compares identity, so an operand can be a dict's key.
    """

    __slots__ = ("_builder", "_is_comparison", "_value")
    __array_ufunc__ = None  # so that `numpy_scalar * operand` reaches our own operators
    __iter__ = None  # or `for` and `in` would use `__getitem__`, and add a node at each step

    def __init__(self, builder: "OperatorMethods", value: Value) -> None:
        self._builder = builder
        self._value = value
        self._is_comparison = False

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

    def __pow__(self, other: _Term) -> "MLOperand":
        return self._builder.pow(self, self._operand(other))

    def __rpow__(self, other: float) -> "MLOperand":
        return self._builder.pow(self._operand(other), self)

    def __matmul__(self, other: "MLOperand") -> "MLOperand":
        return self._builder.matmul(self, other)

    def __neg__(self) -> "MLOperand":
        return self._builder.neg(self)

    def __abs__(self) -> "MLOperand":
        is_unsigned = self.data_type.startswith("uint")  # which WebNN's abs does not take
        return self._builder.identity(self) if is_unsigned else self._builder.abs(self)

    def __lt__(self, other: _Term) -> "MLOperand":
        return self._compare(self._builder.lesser, other)

    def __le__(self, other: _Term) -> "MLOperand":
        return self._compare(self._builder.lesser_or_equal, other)

    def __gt__(self, other: _Term) -> "MLOperand":
        return self._compare(self._builder.greater, other)

    def __ge__(self, other: _Term) -> "MLOperand":
        return self._compare(self._builder.greater_or_equal, other)

    def __bool__(self) -> bool:
        """True, for `if bias:`. But `if x > 0:` and `max(x, 0)` would be silently wrong."""
        if self._is_comparison:
            raise TypeError(
                "a comparison of operands has no truth value until the graph runs; "
                "use builder.where(), builder.logical_and(), builder.max() or builder.min()"
            )
        return True

    def __getitem__(self, index: Index) -> "MLOperand":
        builder, result, chosen = self._builder, self, select(self.shape, index)
        if tuple(chosen.sizes) != self.shape or any(stride > 1 for stride in chosen.strides):
            result = builder.slice(result, chosen.starts, chosen.sizes, strides=chosen.strides)
        if chosen.reversed_axes:
            result = builder.reverse(result, axes=chosen.reversed_axes)
        if result is self or result.shape != chosen.shape:  # a graph's output must be a node's
            result = builder.reshape(result, chosen.shape)
        return result

    def _compare(self, method: Callable[..., "MLOperand"], other: _Term) -> "MLOperand":
        result = method(self, self._operand(other))
        result._is_comparison = True
        return result

    def _operand(self, term: object) -> "MLOperand":
        if isinstance(term, MLOperand):
            return term
        if not isinstance(term, numbers.Real):
            raise TypeError(f"pass the {type(term).__name__} through builder.constant() first")
        number = int(term) if isinstance(term, numbers.Integral) else float(term)
        if self.data_type not in FLOAT_TYPES and cast_number(number, self.data_type) != number:
            raise TypeError(f"{term} does not fit the operand's type, {self.data_type}")
        return self._builder.constant(number, self.data_type)
