"""The builder's matrix products."""

from nnapi._api.builder.core import BuilderCore
from nnapi._api.operand import MLOperand


class LinearAlgebraMethods(BuilderCore):
    def matmul(self, a: MLOperand, b: MLOperand, *, label: str = "") -> MLOperand:
        """The matrix product over the last two axes; the others broadcast."""
        return self._record("matmul", label, {"a": a, "b": b})

    def gemm(
        self,
        a: MLOperand,
        b: MLOperand,
        *,
        c: MLOperand | None = None,
        alpha: float = 1.0,
        beta: float = 1.0,
        a_transpose: bool = False,
        b_transpose: bool = False,
        label: str = "",
    ) -> MLOperand:
        """`alpha * a @ b + beta * c` for matrices, either of them transposed first."""
        return self._record(
            "gemm",
            label,
            {"a": a, "b": b},
            c=c,
            alpha=alpha,
            beta=beta,
            a_transpose=a_transpose,
            b_transpose=b_transpose,
        )
