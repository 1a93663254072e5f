"""Folds the nodes that compute shapes, where those hold symbolic sizes."""

import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np

from nnapi._graph.data_types import Array
from nnapi._onnx.converters import CONVERTERS
from nnapi._onnx.converters.registry import axes_in
from nnapi._onnx.emitter import Emitter
from nnapi._onnx.sizes import largest, smallest
from nnapi._onnx.tensor import Tensor
from nnapi._onnx.weights import type_name

MOST_SIZES = 64  # in one tensor; more are data, not a shape
INTEGERS = ("int32", "int64")


def _truncated_quotient(a: int, b: int) -> int:
    return a // b if a >= 0 and b > 0 else math.trunc(Fraction(int(a), int(b)))


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Div": _truncated_quotient,
    "Max": largest,
    "Min": smallest,
    "Mod": operator.mod,
    "Mul": operator.mul,
    "Pow": operator.pow,
    "Sub": operator.sub,
    "Sum": operator.add,
}
_UNARY: dict[str, Callable[..., Any]] = {"Abs": abs, "Neg": operator.neg}
_COMPARISONS: dict[str, Callable[..., Any]] = {
    "Equal": operator.eq,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
}
_REDUCTIONS = {"ReduceMax": "Max", "ReduceMin": "Min", "ReduceProd": "Mul", "ReduceSum": "Add"}
# Operators that only move the elements of these inputs.
_MOVED = {
    **dict.fromkeys(("Expand", "Flatten", "Gather", "Reshape", "Slice", "Split"), slice(1)),
    **dict.fromkeys(("Squeeze", "Tile", "Transpose", "Unsqueeze"), slice(1)),
    "Concat": slice(None),
    "Where": slice(1, None),
}


def folded(b: Emitter, inputs: Sequence[Tensor | None]) -> list[Tensor] | None:
    """The outputs of the emitter's node, if it only computes sizes from sizes."""
    given = [it for it in inputs if it]
    if not any(it.symbolic is not None for it in given) or not all(map(_is_small, given)):
        return None
    op, attributes, data_type = b.node.op, b.node.attributes, given[-1].data_type
    if op in _MOVED:
        return _moved(b, inputs)
    arrays = [_elements(it) for it in given]
    if op in _COMPARISONS:
        return [Tensor.known(np.asarray(_each(_COMPARISONS[op])(*arrays), bool))]
    if op == "Cast" and (target := type_name(attributes["to"])) in (*INTEGERS, "bool"):
        return [Tensor.of_sizes(arrays[0] if target != "bool" else arrays[0] != 0, target)]
    if op in _REDUCTIONS and not attributes.get("noop_with_empty_axes"):
        rank = given[0].rank
        listed = b.integers(given[1]) if given[1:] else attributes.get("axes")
        result = arrays[0]
        for axis in sorted(axes_in(rank, listed or range(rank)), reverse=True):
            combine = _each(_FUNCTIONS[_REDUCTIONS[op]])
            result = combine.reduce(result, axis, keepdims=bool(attributes.get("keepdims", 1)))
        return [Tensor.of_sizes(result, given[0].data_type)]
    if op in _UNARY:
        return [Tensor.of_sizes(np.frompyfunc(_UNARY[op], 1, 1)(*arrays), data_type)]
    if op in _FUNCTIONS and not attributes.get("fmod") and given[0].data_type in INTEGERS:
        result = reduce(lambda *two: np.asarray(_each(_FUNCTIONS[op])(*two), object), arrays)
        return [Tensor.of_sizes(result, given[0].data_type)]
    return None


def _each(function: Callable[..., Any]) -> Any:
    return np.frompyfunc(function, 2, 1)


def _is_small(tensor: Tensor) -> bool:
    return tensor.symbolic is not None or (tensor.array is not None and tensor.size <= MOST_SIZES)


def _elements(tensor: Tensor) -> Array:
    return np.asarray(tensor.array, object) if tensor.symbolic is None else tensor.symbolic


def _moved(b: Emitter, inputs: Sequence[Tensor | None]) -> list[Tensor] | None:
    """The ordinary converter moves the elements' positions in one list."""
    moved = range(len(inputs))[_MOVED[b.node.op]]
    stand_ins, elements, data_type = list(inputs), list[Any](), ""
    for index, tensor in enumerate(inputs):
        if tensor and index in moved:
            positions = np.arange(len(elements), len(elements) + tensor.size)
            stand_ins[index], data_type = (
                Tensor.known(positions.reshape(tensor.shape)),
                tensor.data_type,
            )
            elements += _elements(tensor).flat
        elif tensor and tensor.symbolic is not None:
            return None
    results = CONVERTERS[b.node.op](b, stand_ins, b.node.attributes)
    listed = results if isinstance(results, Sequence) else [results]
    arrays: list[Any] = [it.array if isinstance(it, Tensor) else it for it in listed]
    if not all(isinstance(it, np.ndarray) for it in arrays):
        return None
    return [Tensor.of_sizes(np.array(elements, object)[it], data_type) for it in arrays]
