"""Matrix products."""

from nnapi._api.operand import MLOperand
from nnapi._graph.data_types import FLOAT_TYPES
from nnapi._onnx.converters.registry import Result, converts
from nnapi._onnx.emitter import Emitter


@converts("MatMul")
def matmul(b: Emitter, left: MLOperand, right: MLOperand) -> MLOperand:
    """As in NumPy, a vector is a row on the left and a column on the right."""
    rows = b.reshape(left, [1, *left.shape]) if len(left.shape) == 1 else left
    columns = b.reshape(right, [*right.shape, 1]) if len(right.shape) == 1 else right
    if left.data_type in FLOAT_TYPES:
        product = rows @ columns
    else:
        if rows.shape[-1] != columns.shape[-2]:
            raise ValueError(f"{list(left.shape)} and {list(right.shape)} cannot be multiplied")
        terms = b.as_shape(rows, [*rows.shape, 1]) * b.as_shape(
            columns, [*columns.shape[:-2], 1, *columns.shape[-2:]]
        )
        product = b.reduce_sum(terms, axes=[len(terms.shape) - 2])
    width = right.shape[-1:] if len(right.shape) > 1 else ()
    return b.as_shape(product, [*product.shape[:-2], *left.shape[-2:-1], *width])


@converts("Gemm")
def gemm(
    b: Emitter,
    left: MLOperand,
    right: MLOperand,
    c: MLOperand | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    broadcast: int = 1,
) -> Result:
    c = c if beta else None
    if left.data_type in FLOAT_TYPES:
        transposes = {"a_transpose": bool(transA), "b_transpose": bool(transB)}
        return b.gemm(left, right, c=c, alpha=alpha, beta=beta, **transposes)
    left, right = (b.transpose(x) if flip else x for x, flip in ((left, transA), (right, transB)))
    product = matmul(b, left, right) * alpha
    return product + c * beta if c else product
