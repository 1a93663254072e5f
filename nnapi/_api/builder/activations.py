"""The builder's activation functions."""

from nnapi._api.builder.core import BuilderCore
from nnapi._api.operand import MLOperand


class ActivationMethods(BuilderCore):
    def clamp(
        self,
        input: MLOperand,
        *,
        min_value: float | None = None,
        max_value: float | None = None,
        label: str = "",
    ) -> MLOperand:
        """Limit to a range. An absent bound is no bound."""
        return self._record(
            "clamp", label, {"input": input}, min_value=min_value, max_value=max_value
        )

    def elu(self, input: MLOperand, *, alpha: float = 1.0, label: str = "") -> MLOperand:
        """`x` where it is positive, else `alpha * (exp(x) - 1)`."""
        return self._record("elu", label, {"input": input}, alpha=alpha)

    def hard_sigmoid(
        self, input: MLOperand, *, alpha: float = 0.2, beta: float = 0.5, label: str = ""
    ) -> MLOperand:
        """`alpha * x + beta`, limited to 0 to 1."""
        return self._record("hard_sigmoid", label, {"input": input}, alpha=alpha, beta=beta)

    def leaky_relu(self, input: MLOperand, *, alpha: float = 0.01, label: str = "") -> MLOperand:
        """`x` where it is positive, else `alpha * x`."""
        return self._record("leaky_relu", label, {"input": input}, alpha=alpha)

    def linear(
        self, input: MLOperand, *, alpha: float = 1.0, beta: float = 0.0, label: str = ""
    ) -> MLOperand:
        """`alpha * x + beta`."""
        return self._record("linear", label, {"input": input}, alpha=alpha, beta=beta)

    def prelu(self, input: MLOperand, slope: MLOperand, *, label: str = "") -> MLOperand:
        """`x` where it is positive, else `slope * x`. The operands broadcast."""
        return self._record("prelu", label, {"input": input, "slope": slope})

    def softmax(self, input: MLOperand, axis: int, *, label: str = "") -> MLOperand:
        """`exp(x)`, divided by its sum along an axis."""
        return self._record("softmax", label, {"input": input}, axis=axis)

    def gelu(self, input: MLOperand, *, label: str = "") -> MLOperand:
        """`0.5 * x * (1 + erf(x / sqrt(2)))`."""
        return self._record("gelu", label, {"input": input})

    def hard_swish(self, input: MLOperand, *, label: str = "") -> MLOperand:
        """`x * clamp(x + 3, 0, 6) / 6`."""
        return self._record("hard_swish", label, {"input": input})

    def relu(self, input: MLOperand, *, label: str = "") -> MLOperand:
        """`max(x, 0)`."""
        return self._record("relu", label, {"input": input})

    def sigmoid(self, input: MLOperand, *, label: str = "") -> MLOperand:
        """`1 / (1 + exp(-x))`."""
        return self._record("sigmoid", label, {"input": input})

    def softplus(self, input: MLOperand, *, label: str = "") -> MLOperand:
        """`log(1 + exp(x))`."""
        return self._record("softplus", label, {"input": input})

    def softsign(self, input: MLOperand, *, label: str = "") -> MLOperand:
        """`x / (1 + abs(x))`."""
        return self._record("softsign", label, {"input": input})

    def tanh(self, input: MLOperand, *, label: str = "") -> MLOperand:
        """The hyperbolic tangent."""
        return self._record("tanh", label, {"input": input})
