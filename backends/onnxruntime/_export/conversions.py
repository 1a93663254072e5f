"""Casts and quantization."""

from collections.abc import Callable

import numpy as np

from nnapi._graph.data_types import FLOAT_TYPES, PACKED_TYPES, integer_range
from nnapi._graph.graph import Node
from nnapi.backends.onnxruntime._export.draft import Symbol

_BYTE_TYPES = ("int8", "uint8")
_PAST_EVERY_ZERO_POINT = 2.0**40


def _without_nan(floats: Symbol) -> Symbol:
    return floats.replace(floats.apply("IsNaN"), 0)


def _cast(node: Node, input: Symbol) -> Symbol:
    target = node.options["data_type"]
    if input.data_type != "float32" or target in FLOAT_TYPES:
        return input
    low, high = integer_range(target)
    highest_float = float(np.nextafter(np.float32(high + 1), np.float32(0)))
    result = _without_nan(input).apply("Clip", low, min(high, highest_float)).cast(target)
    if highest_float >= high:
        return result
    return result.replace(input.apply("Greater", highest_float), high)


def _natively(node: Node, op: str, input: Symbol, scale: Symbol, zero: Symbol) -> Symbol | None:
    """ONNX's own operator, if it takes these types and blocks."""
    shape, counts = node.inputs["input"].shape, node.inputs["scale"].shape
    if zero.data_type not in _BYTE_TYPES and not (zero.data_type in PACKED_TYPES and zero.constant):
        return None
    gives = zero.data_type if op == "QuantizeLinear" else "float32"
    varying = [axis for axis, count in enumerate(counts) if count > 1]
    blocked = [axis for axis, count in enumerate(counts) if count < shape[axis]]
    if len(varying) <= 1 and set(varying).isdisjoint(blocked):
        vector = [counts[axis] for axis in varying]
        parameters = scale.reshape(vector), zero.reshape(vector)
        return input.apply(op, *parameters, axis=max(varying, default=0), gives=gives)
    if len(blocked) == 1 and op == "DequantizeLinear":
        (axis,) = blocked
        size = shape[axis] // counts[axis]
        return input.apply(op, scale, zero, axis=axis, block_size=size, gives=gives)
    return None


def _spread(node: Node, parameter: Symbol) -> Symbol:
    """Repeat each block's parameter over the block, wherever broadcasting would not."""
    sizes = zip(node.inputs["input"].shape, node.inputs["scale"].shape, strict=True)
    for axis, (size, count) in enumerate(sizes):
        if 1 < count < size:
            parameter = parameter.take(np.arange(size) // (size // count), axis)
    return parameter


def _quantize(node: Node, input: Symbol, scale: Symbol, zero_point: Symbol) -> Symbol:
    target = zero_point.data_type
    if _is_ordinary(scale) and (
        result := _natively(node, "QuantizeLinear", _without_nan(input), scale, zero_point)
    ):
        return result
    steps = _without_nan(input / _spread(node, scale)).apply("Round")
    steps = steps.apply("Clip", -_PAST_EVERY_ZERO_POINT, _PAST_EVERY_ZERO_POINT)
    shifted = steps.cast("int64") + _spread(node, zero_point.cast("int64"))
    return shifted.apply("Clip", *integer_range(target))


def _is_ordinary(scale: Symbol) -> bool:
    """Whether dividing by it is sure to make no new NaN."""
    scales = scale.known()
    return scales is not None and bool(np.all(np.isfinite(scales) & (scales != 0)))


def _dequantize(node: Node, input: Symbol, scale: Symbol, zero_point: Symbol) -> Symbol:
    if result := _natively(node, "DequantizeLinear", input, scale, zero_point):
        return result
    exact = "int64" if input.data_type.endswith("32") else "float32"
    steps = input.cast(exact) - _spread(node, zero_point.cast(exact))
    return steps.cast("float32") * _spread(node, scale)


TRANSLATIONS: dict[str, Callable[..., Symbol]] = {
    "cast": _cast,
    "dequantize_linear": _dequantize,
    "quantize_linear": _quantize,
}
