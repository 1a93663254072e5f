"""Operators that read or write at positions given by a tensor."""

import numpy as np

from nnapi._onnx.converters.registry import Result, axis_in, converts
from nnapi._onnx.emitter import Emitter
from nnapi._onnx.tensor import SMALL, STORED_AS, Tensor, check_limits


@converts("Gather")
def gather(b: Emitter, x: Tensor, indices: Tensor, *, axis: int = 0) -> Result:
    axis = axis_in(x.rank, axis)
    size, known = x.shape[axis], indices.foldable
    shape = [*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]]
    check_limits(shape, x.data_type)
    if known is not None and known.size and not -size <= known.min() <= known.max() < size:
        raise ValueError(f"an index is out of range for an axis of size {size}")
    if known is not None and (array := x.foldable) is not None:
        if np.prod(shape) <= SMALL or x.data_type not in STORED_AS:
            return np.asarray(array.take(known, axis))
    if known is not None and known.size == 1 and x.size:
        return b.as_shape(b.part(b.operand(x), axis, known.item() % size, 1), shape)
    return b.gather(b.operand(x), b.operand(indices), axis=axis)
