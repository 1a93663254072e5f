"""Operators that read shapes, change them, or make tensors from them."""

import math

import numpy as np

from nnapi._api.operand import MLOperand
from nnapi._errors import NotSupportedError
from nnapi._graph.data_types import Array
from nnapi._graph.operators.definition import broadcast_shapes
from nnapi._onnx.converters.registry import Ints, Result, axes_in, axis_in, converts
from nnapi._onnx.emitter import Emitter
from nnapi._onnx.tensor import SMALL, STORED_AS, Tensor, check_limits
from nnapi._onnx.weights import type_name


def reshaped(b: Emitter, x: Tensor, shape: Ints) -> Tensor:
    if (array := x.foldable) is not None:
        return Tensor.known(array.reshape(shape))
    result = Tensor.computed(b.as_shape(b.operand(x), shape), x.data_type)
    result.whole = x.whole or x
    return result


def broadcast(b: Emitter, x: Tensor, shape: Ints) -> Tensor:
    check_limits(shape, x.data_type)
    size = math.prod(shape)
    if x.shape == tuple(shape):
        return x
    if not size:
        return Tensor.known(np.zeros(shape, x.data_type))
    if x.array is not None and (size <= SMALL or x.data_type not in STORED_AS):
        return Tensor.known(np.broadcast_to(x.array, shape))
    return Tensor.computed(b.expand(b.operand(x), shape), x.data_type)


def filled(b: Emitter, shape: Ints, value: Array) -> Tensor:
    return broadcast(b, Tensor.known(value.reshape(())), shape)


@converts("Identity")
def identity(b: Emitter, x: Tensor) -> Result:
    return x


@converts("Optional", "OptionalGetElement")
def optional(b: Emitter, x: Tensor | None = None) -> Result:
    if x is None:
        raise NotSupportedError("WebNN has no absent values")
    return x


@converts("OptionalHasElement")
def optional_has_element(b: Emitter, x: Tensor | None = None) -> Result:
    return np.array(x is not None)


@converts("Dropout")
def dropout(
    b: Emitter,
    x: Tensor,
    ratio: Tensor | None = None,
    training_mode: int = 0,
    *,
    seed: int = 0,
    is_test: int = 1,
) -> list[Result]:
    if (training_mode or not is_test) and (ratio is None or b.array(ratio).any()):
        raise NotSupportedError("dropping at random, in training mode, has no WebNN equivalent")
    return [x, filled(b, x.shape, np.ones((), "bool" if b.node.opset >= 10 else x.data_type))]


@converts("Shape")
def shape_of(b: Emitter, x: Tensor, *, start: int = 0, end: int | None = None) -> Result:
    return np.array(x.shape[start:end], np.int64)


@converts("Size")
def size_of(b: Emitter, x: Tensor) -> Result:
    return np.array(x.size, np.int64)


@converts("Reshape")
def reshape(b: Emitter, x: Tensor, shape: Ints, *, allowzero: int = 0) -> Result:
    kept = {} if allowzero else dict(enumerate(x.shape))  # what a 0 stands for
    sizes = [it or kept.get(axis, 0) for axis, it in enumerate(shape)]
    if sizes.count(-1) == 1 and (others := -math.prod(sizes)):
        sizes[sizes.index(-1)] = x.size // others
    if math.prod(sizes) != x.size or min(sizes, default=0) < 0:
        raise ValueError(f"a tensor of shape {list(x.shape)} cannot take the shape {list(shape)}")
    return reshaped(b, x, sizes)


@converts("Flatten")
def flatten(b: Emitter, x: Tensor, *, axis: int = 1) -> Result:
    axis = axis if axis == x.rank else axis_in(x.rank, axis)
    return reshaped(b, x, [math.prod(x.shape[:axis]), math.prod(x.shape[axis:])])


@converts("Squeeze")
def squeeze(b: Emitter, x: Tensor, axes: Ints | None = None) -> Tensor:
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    dropped = ones if axes is None else axes_in(x.rank, axes)
    return reshaped(b, x, [size for axis, size in enumerate(x.shape) if axis not in dropped])


@converts("Unsqueeze")
def unsqueeze(b: Emitter, x: Tensor, axes: Ints) -> Tensor:
    shape = list(x.shape)
    for axis in sorted(axes_in(x.rank + len(axes), axes)):
        shape.insert(axis, 1)
    return reshaped(b, x, shape)


@converts("Expand")
def expand(b: Emitter, x: Tensor, shape: Ints) -> Result:
    return broadcast(b, x, broadcast_shapes(x.shape, tuple(shape)))


@converts("ConstantOfShape")
def constant_of_shape(b: Emitter, shape: Ints, *, value: Array | None = None) -> Result:
    return filled(b, shape, np.zeros((), np.float32) if value is None else value)


@converts("Range")
def range_(b: Emitter, start: Array, limit: float, delta: float, *, stash_type: int = 1) -> Result:
    first = start.item()
    count = max(math.ceil((limit - first) / delta), 0)
    check_limits([count], start.dtype.name)
    working = type_name(stash_type) if start.dtype == np.float16 else start.dtype
    return np.asarray(first + np.arange(count, dtype=working) * delta, start.dtype)


@converts("EyeLike")
def eye_like(b: Emitter, x: Tensor, *, dtype: int | None = None, k: int = 0) -> Result:
    rows, columns = x.shape
    data_type = x.data_type if dtype is None else type_name(dtype)
    check_limits(x.shape, data_type)
    return np.eye(rows, columns, k, data_type)


def merged(b: Emitter, x: MLOperand, start: int, stop: int) -> MLOperand:
    """The operand with the axes from `start` up to `stop` as one."""
    return b.as_shape(x, [*x.shape[:start], math.prod(x.shape[start:stop]), *x.shape[stop:]])
