"""Matrix products and determinants."""

import math
from functools import reduce
from typing import Any

import numpy as np

from nnapi._api.operand import MLOperand
from nnapi._errors import NotSupportedError
from nnapi._graph.data_types import FLOAT_TYPES
from nnapi._onnx.converters.registry import Result, converts
from nnapi._onnx.converters.shapes import filled
from nnapi._onnx.emitter import Emitter
from nnapi._onnx.tensor import Tensor

MAX_DETERMINANT_SIZE = 1024  # each row takes some twenty nodes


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
    left: Tensor,
    right: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    broadcast: int = 1,
) -> MLOperand:
    addend = b.operand(c) if c and beta else None
    if left.rank == 2 and not left.is_empty and left.data_type in FLOAT_TYPES:
        options: dict[str, Any] = {"a_transpose": bool(transA), "b_transpose": bool(transB)}
        return b.gemm(
            b.operand(left), b.operand(right), c=addend, alpha=alpha, beta=beta, **options
        )
    order = list(range(left.rank))
    order[-2:] = order[-2:][:: -1 if transA else 1]
    *rows, depth = (left.shape[axis] for axis in order)
    if depth:
        columns = b.permuted(b.operand(right), [1, 0] if transB else [0, 1])
        product = matmul(b, b.permuted(b.operand(left), order), columns)
    else:
        shape = [*rows, right.shape[0 if transB else 1]]
        product = b.operand(filled(b, shape, np.zeros((), left.data_type)))
    product = product if alpha == 1 else product * alpha
    return product + (addend if beta == 1 else addend * beta) if addend else product


@converts("Det")
def determinant(b: Emitter, x: MLOperand) -> Result:
    """Gaussian elimination with partial pivoting, which leaves a smaller matrix at each step."""
    *batch, size, _ = x.shape
    if size > MAX_DETERMINANT_SIZE:
        raise NotSupportedError(f"it has {size:,} rows; the limit is {MAX_DETERMINANT_SIZE:,}")
    matrices = b.reshape(b.as_type(x, "float32"), [math.prod(batch), size, size])
    factors, one = [], b.constant(1, "float32")
    for rest in range(size - 1, 0, -1):
        best = b.arg_max(b.abs(b.part(matrices, 2, 0, 1)), 1, keep_dimensions=True)
        pivot_row = b.gather_elements(
            matrices, b.expand(best, [best.shape[0], 1, rest + 1]), axis=1
        )
        is_pivot_row = b.equal(best, b.positions(rest + 1, 1, 3, "int32"))
        others = b.part(b.where(is_pivot_row, b.part(matrices, 1, 0, 1), matrices), 1, 1, rest)
        pivot = b.part(pivot_row, 2, 0, 1)
        factors.append(b.where(b.part(is_pivot_row, 1, 0, 1), pivot, -pivot))
        divisor = b.where(b.equal(pivot, b.constant(0, "float32")), one, pivot)
        matrices = b.part(others - b.part(others, 2, 0, 1) / divisor * pivot_row, 2, 1, rest)
    return b.as_type(b.reshape(reduce(b.mul, factors, matrices), batch), x.data_type)
