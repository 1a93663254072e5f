"""The builder's element-wise arithmetic, comparisons and conversions. Operands broadcast."""

from numpy.typing import DTypeLike

from nnapi._api.builder.core import BuilderCore
from nnapi._api.operand import MLOperand


class ElementwiseMethods(BuilderCore):
    def add(self, a: MLOperand, b: MLOperand, *, label: str = "") -> MLOperand:
        """`a + b`."""
        return self._record("add", label, {"a": a, "b": b})

    def sub(self, a: MLOperand, b: MLOperand, *, label: str = "") -> MLOperand:
        """`a - b`."""
        return self._record("sub", label, {"a": a, "b": b})

    def mul(self, a: MLOperand, b: MLOperand, *, label: str = "") -> MLOperand:
        """`a * b`."""
        return self._record("mul", label, {"a": a, "b": b})

    def div(self, a: MLOperand, b: MLOperand, *, label: str = "") -> MLOperand:
        """`a / b`. Integers truncate toward zero, and give 0 where `b` is 0."""
        return self._record("div", label, {"a": a, "b": b})

    def max(self, a: MLOperand, b: MLOperand, *, label: str = "") -> MLOperand:
        """The larger of `a` and `b`, or NaN if either is."""
        return self._record("max", label, {"a": a, "b": b})

    def min(self, a: MLOperand, b: MLOperand, *, label: str = "") -> MLOperand:
        """The smaller of `a` and `b`, or NaN if either is."""
        return self._record("min", label, {"a": a, "b": b})

    def pow(self, a: MLOperand, b: MLOperand, *, label: str = "") -> MLOperand:
        """`a` to the power `b`."""
        return self._record("pow", label, {"a": a, "b": b})

    def abs(self, input: MLOperand, *, label: str = "") -> MLOperand:
        """The absolute value."""
        return self._record("abs", label, {"input": input})

    def ceil(self, input: MLOperand, *, label: str = "") -> MLOperand:
        """The nearest integer that is not below."""
        return self._record("ceil", label, {"input": input})

    def cos(self, input: MLOperand, *, label: str = "") -> MLOperand:
        """The cosine, of radians."""
        return self._record("cos", label, {"input": input})

    def erf(self, input: MLOperand, *, label: str = "") -> MLOperand:
        """The Gauss error function."""
        return self._record("erf", label, {"input": input})

    def exp(self, input: MLOperand, *, label: str = "") -> MLOperand:
        """`e` to the power of the input."""
        return self._record("exp", label, {"input": input})

    def floor(self, input: MLOperand, *, label: str = "") -> MLOperand:
        """The nearest integer that is not above."""
        return self._record("floor", label, {"input": input})

    def identity(self, input: MLOperand, *, label: str = "") -> MLOperand:
        """The input unchanged."""
        return self._record("identity", label, {"input": input})

    def log(self, input: MLOperand, *, label: str = "") -> MLOperand:
        """The natural logarithm."""
        return self._record("log", label, {"input": input})

    def neg(self, input: MLOperand, *, label: str = "") -> MLOperand:
        """`-input`."""
        return self._record("neg", label, {"input": input})

    def reciprocal(self, input: MLOperand, *, label: str = "") -> MLOperand:
        """`1 / input`."""
        return self._record("reciprocal", label, {"input": input})

    def round_even(self, input: MLOperand, *, label: str = "") -> MLOperand:
        """The nearest integer, and the even one at halves."""
        return self._record("round_even", label, {"input": input})

    def sign(self, input: MLOperand, *, label: str = "") -> MLOperand:
        """-1, 0 or 1, by the input's sign."""
        return self._record("sign", label, {"input": input})

    def sin(self, input: MLOperand, *, label: str = "") -> MLOperand:
        """The sine, of radians."""
        return self._record("sin", label, {"input": input})

    def sqrt(self, input: MLOperand, *, label: str = "") -> MLOperand:
        """The square root."""
        return self._record("sqrt", label, {"input": input})

    def tan(self, input: MLOperand, *, label: str = "") -> MLOperand:
        """The tangent, of radians."""
        return self._record("tan", label, {"input": input})

    def equal(self, a: MLOperand, b: MLOperand, *, label: str = "") -> MLOperand:
        """`a == b`, as uint8."""
        return self._record("equal", label, {"a": a, "b": b})

    def not_equal(self, a: MLOperand, b: MLOperand, *, label: str = "") -> MLOperand:
        """`a != b`, as uint8."""
        return self._record("not_equal", label, {"a": a, "b": b})

    def greater(self, a: MLOperand, b: MLOperand, *, label: str = "") -> MLOperand:
        """`a > b`, as uint8."""
        return self._record("greater", label, {"a": a, "b": b})

    def greater_or_equal(self, a: MLOperand, b: MLOperand, *, label: str = "") -> MLOperand:
        """`a >= b`, as uint8."""
        return self._record("greater_or_equal", label, {"a": a, "b": b})

    def lesser(self, a: MLOperand, b: MLOperand, *, label: str = "") -> MLOperand:
        """`a < b`, as uint8."""
        return self._record("lesser", label, {"a": a, "b": b})

    def lesser_or_equal(self, a: MLOperand, b: MLOperand, *, label: str = "") -> MLOperand:
        """`a <= b`, as uint8."""
        return self._record("lesser_or_equal", label, {"a": a, "b": b})

    def logical_and(self, a: MLOperand, b: MLOperand, *, label: str = "") -> MLOperand:
        """1 where neither is 0."""
        return self._record("logical_and", label, {"a": a, "b": b})

    def logical_or(self, a: MLOperand, b: MLOperand, *, label: str = "") -> MLOperand:
        """1 where either is not 0."""
        return self._record("logical_or", label, {"a": a, "b": b})

    def logical_xor(self, a: MLOperand, b: MLOperand, *, label: str = "") -> MLOperand:
        """1 where exactly one is not 0."""
        return self._record("logical_xor", label, {"a": a, "b": b})

    def logical_not(self, a: MLOperand, *, label: str = "") -> MLOperand:
        """1 where `a` is 0."""
        return self._record("logical_not", label, {"a": a})

    def is_nan(self, a: MLOperand, *, label: str = "") -> MLOperand:
        """1 where `a` is NaN, as uint8."""
        return self._record("is_nan", label, {"a": a})

    def is_infinite(self, a: MLOperand, *, label: str = "") -> MLOperand:
        """1 where `a` is an infinity, as uint8."""
        return self._record("is_infinite", label, {"a": a})

    def where(
        self,
        condition: MLOperand,
        true_value: MLOperand,
        false_value: MLOperand,
        *,
        label: str = "",
    ) -> MLOperand:
        """`true_value` where the uint8 condition is not 0, else `false_value`."""
        return self._record(
            "where",
            label,
            {"condition": condition, "true_value": true_value, "false_value": false_value},
        )

    def cast(self, input: MLOperand, data_type: DTypeLike, *, label: str = "") -> MLOperand:
        """Convert to another type. Floats truncate and saturate; integers wrap."""
        return self._record("cast", label, {"input": input}, data_type=data_type)

    def quantize_linear(
        self, input: MLOperand, scale: MLOperand, zero_point: MLOperand, *, label: str = ""
    ) -> MLOperand:
        """`round_even(input / scale) + zero_point`, saturated to the zero point's type.

        `scale` and `zero_point` have the input's rank, with one element for each block of it.
        """
        return self._record(
            "quantize_linear", label, {"input": input, "scale": scale, "zero_point": zero_point}
        )

    def dequantize_linear(
        self, input: MLOperand, scale: MLOperand, zero_point: MLOperand, *, label: str = ""
    ) -> MLOperand:
        """`(input - zero_point) * scale`, in blocks as for `quantize_linear`."""
        return self._record(
            "dequantize_linear", label, {"input": input, "scale": scale, "zero_point": zero_point}
        )
