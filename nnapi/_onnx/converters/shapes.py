"""Operators that read shapes, change them, or make tensors from them."""

import math

import numpy as np

from nnapi._api.operand import MLOperand
from nnapi._errors import NotSupportedError
from nnapi._graph.data_types import Array
from nnapi._onnx.converters.registry import Ints, Result, axes_in, axis_in, converts
from nnapi._onnx.emitter import Emitter
from nnapi._onnx.sizes import common_shape, has_no_elements, largest, same, same_shape, varies
from nnapi._onnx.tensor import SMALL, STORED_AS, Tensor, check_limits
from nnapi._onnx.weights import type_name
from nnapi._util.rounding import ceil_div


def reshaped(b: Emitter, x: Tensor, shape: Ints) -> Tensor:
    if (array := x.foldable) is not None:
        return Tensor.known(array.reshape(shape))
    result = Tensor.computed(b.as_shape(b.operand(x), shape), x.data_type)
    result.whole = x.whole or x
    return result


def broadcast(b: Emitter, x: Tensor, shape: Ints) -> Tensor:
    check_limits(shape, x.data_type)
    if same_shape(x.shape, shape):
        return x
    if has_no_elements(shape):
        return Tensor.known(np.zeros(shape, x.data_type))
    is_small = not varies(*shape) and math.prod(shape) <= SMALL
    if x.array is not None and (is_small or x.data_type not in STORED_AS):
        return Tensor.known(np.broadcast_to(x.array, shape))
    return Tensor.computed(b.expand(b.operand(x), shape), x.data_type)


def filled(b: Emitter, shape: Ints, value: Array) -> Tensor:
    return broadcast(b, Tensor.known(value.reshape(())), shape)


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
    return Tensor.of_sizes(x.shape[start:end])


@converts("Size")
def size_of(b: Emitter, x: Tensor) -> Result:
    return Tensor.of_sizes(x.size)


@converts("Reshape")
def reshape(b: Emitter, x: Tensor, shape: Ints, *, allowzero: int = 0) -> Result:
    kept = {} if allowzero else dict(enumerate(x.shape))  # what a 0 stands for
    sizes = [
        it if same(it, kept.get(axis, it)) else it or kept[axis] for axis, it in enumerate(shape)
    ]
    if sizes.count(-1) == 1:
        sizes[sizes.index(-1)] = _left_over(x.shape, [it for it in sizes if it != -1])
    if math.prod(sizes) != x.size or any(it < 0 for it in sizes):
        raise ValueError(f"a tensor of shape {list(x.shape)} cannot take the shape {list(shape)}")
    return reshaped(b, x, sizes)


def _left_over(shape: Ints, sizes: Ints) -> int:
    """What -1 stands for. Symbolic sizes that both have are cancelled, and so may be 0."""
    left, divisor = list(shape), 1
    for size in sizes:
        if varies(size) and (twins := [at for at, it in enumerate(left) if same(it, size)]):
            del left[twins[0]]
        else:
            divisor *= size
    return math.prod(left) // divisor if divisor else -1


@converts("Flatten")
def flatten(b: Emitter, x: Tensor, *, axis: int = 1) -> Result:
    axis = axis if axis == x.rank else axis_in(x.rank, axis)
    return reshaped(b, x, [math.prod(x.shape[:axis]), math.prod(x.shape[axis:])])


@converts("Squeeze")
def squeeze(b: Emitter, x: Tensor, axes: Ints | None = None) -> Tensor:
    if axes is None:
        axes = [axis for axis, size in enumerate(x.shape) if size == 1]
    dropped = axes_in(x.rank, axes)
    return reshaped(b, x, [size for axis, size in enumerate(x.shape) if axis not in dropped])


@converts("Unsqueeze")
def unsqueeze(b: Emitter, x: Tensor, axes: Ints) -> Tensor:
    shape = list(x.shape)
    for axis in sorted(axes_in(x.rank + len(axes), axes)):
        shape.insert(axis, 1)
    return reshaped(b, x, shape)


@converts("Expand")
def expand(b: Emitter, x: Tensor, shape: Ints) -> Result:
    return broadcast(b, x, common_shape(x.shape, shape))


@converts("ConstantOfShape")
def constant_of_shape(b: Emitter, shape: Ints, *, value: Array | None = None) -> Result:
    return filled(b, shape, np.zeros((), np.float32) if value is None else value)


@converts("Range")
def range_(
    b: Emitter, start: Tensor, limit: Tensor, delta: float, *, stash_type: int = 1
) -> Result:
    data_type = start.data_type
    if isinstance(delta, int):
        [first], [last] = b.integers(start), b.integers(limit)
        count = largest(ceil_div(last - first, delta), 0)
    else:
        first = b.array(start).item()
        count = max(math.ceil((b.array(limit).item() - first) / delta), 0)
    check_limits([count], data_type)
    if varies(first, count) and not has_no_elements([count]):
        return b.table([count], data_type, _counted, first, count, delta, data_type)
    working = type_name(stash_type) if data_type in ("float16", "bfloat16") else data_type
    return np.asarray(
        _counted(int(first) if varies(first) else first, count, delta, working), data_type
    )


def _counted(first: float, count: int, delta: float, data_type: str) -> Array:
    return first + np.arange(count, dtype=data_type) * delta


@converts("EyeLike")
def eye_like(b: Emitter, x: Tensor, *, dtype: int | None = None, k: int = 0) -> Result:
    rows, columns = x.shape
    data_type = x.data_type if dtype is None else type_name(dtype)
    check_limits(x.shape, data_type)
    return np.eye(rows, columns, k, data_type)


def merged(b: Emitter, x: MLOperand, start: int, stop: int) -> MLOperand:
    """The operand with the axes from `start` up to `stop` as one."""
    return b.as_shape(x, [*x.shape[:start], math.prod(x.shape[start:stop]), *x.shape[stop:]])
