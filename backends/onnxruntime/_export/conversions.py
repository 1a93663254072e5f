"""Casts and quantization."""

from collections.abc import Callable

import numpy as np

from nnapi._graph.data_types import FLOAT_TYPES, integer_range
from nnapi._graph.graph import Node
from nnapi.backends.onnxruntime._export.draft import Tensor

_BYTE_TYPES = ("int8", "uint8")
_PAST_EVERY_ZERO_POINT = 2.0**40


def _without_nan(floats: Tensor) -> Tensor:
    return floats.replace(floats.apply("IsNaN"), 0)


def _cast(node: Node, input: Tensor) -> Tensor:
    target = node.options["data_type"]
    if input.data_type != "float32" or target in FLOAT_TYPES:
        return input
    low, high = integer_range(target)
    highest_float = float(np.nextafter(np.float32(high + 1), np.float32(0)))
    result = _without_nan(input).apply("Clip", low, min(high, highest_float)).cast(target)
    if highest_float >= high:
        return result
    return result.replace(input.apply("Greater", highest_float), high)


def _native_axis(node: Node) -> int | None:
    """The axis for ONNX's own operator, if that can take these types and blocks."""
    shape, counts = node.inputs["input"].shape, node.inputs["scale"].shape
    varying = [axis for axis, count in enumerate(counts) if count > 1]
    if node.inputs["zero_point"].data_type not in _BYTE_TYPES or len(varying) > 1:
        return None
    if not varying:
        return 0
    return varying[0] if counts[varying[0]] == shape[varying[0]] else None


def _as_vector(node: Node, parameter: Tensor) -> Tensor:
    size = node.inputs["scale"].size
    return parameter.reshape([size] if size > 1 else [])


def _spread(node: Node, parameter: Tensor) -> Tensor:
    """Repeat each block's parameter over the block, wherever broadcasting would not."""
    sizes = zip(node.inputs["input"].shape, node.inputs["scale"].shape, strict=True)
    for axis, (size, count) in enumerate(sizes):
        if 1 < count < size:
            parameter = parameter.take(np.arange(size) // (size // count), axis)
    return parameter


def _quantize(node: Node, input: Tensor, scale: Tensor, zero_point: Tensor) -> Tensor:
    target = zero_point.data_type
    if (axis := _native_axis(node)) is not None and _is_ordinary(scale):
        parameters = _as_vector(node, scale), _as_vector(node, zero_point)
        return _without_nan(input).apply("QuantizeLinear", *parameters, axis=axis, gives=target)
    steps = _without_nan(input / _spread(node, scale)).apply("Round")
    steps = steps.apply("Clip", -_PAST_EVERY_ZERO_POINT, _PAST_EVERY_ZERO_POINT)
    shifted = steps.cast("int64") + _spread(node, zero_point).cast("int64")
    return shifted.apply("Clip", *integer_range(target))


def _is_ordinary(scale: Tensor) -> bool:
    """Whether dividing by it is sure to make no new NaN."""
    scales = scale.known()
    return scales is not None and bool(np.all(np.isfinite(scales) & (scales != 0)))


def _dequantize(node: Node, input: Tensor, scale: Tensor, zero_point: Tensor) -> Tensor:
    if (axis := _native_axis(node)) is not None:
        parameters = _as_vector(node, scale), _as_vector(node, zero_point)
        return input.apply("DequantizeLinear", *parameters, axis=axis, gives="float32")
    exact = "float32" if input.data_type in _BYTE_TYPES else "int64"
    steps = input.cast(exact) - _spread(node, zero_point).cast(exact)
    return steps.cast("float32") * _spread(node, scale)


TRANSLATIONS: dict[str, Callable[..., Tensor]] = {
    "cast": _cast,
    "dequantize_linear": _dequantize,
    "quantize_linear": _quantize,
}
