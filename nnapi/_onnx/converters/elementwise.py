"""Arithmetic, comparisons, casts and activations. Small known tensors are folded."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from nnapi._api.operand import MLOperand
from nnapi._errors import NotSupportedError
from nnapi._graph.data_types import FLOAT_TYPES, PACKED_TYPES, Array, integer_range
from nnapi._graph.operators.definition import broadcast_shapes
from nnapi._onnx.converters.registry import Result, UseDefinitionError, choice, converts
from nnapi._onnx.emitter import Emitter
from nnapi._onnx.tensor import SMALL, STORED_AS, Tensor, check_limits, foldable_arrays, stored_type
from nnapi._onnx.weights import type_name


def _divide(a: Array, b: Array) -> Any:
    """Integers truncate toward zero."""
    return (a - np.fmod(a, b)) // b if a.dtype.kind in "iu" else a / b


# By operator: the builder's method, and the NumPy function that folds it.
_FUNCTIONS: dict[str, tuple[str, Callable[..., Any] | None]] = {
    "Abs": ("abs", np.abs),
    "Add": ("add", np.add),
    "And": ("logical_and", np.logical_and),
    "Ceil": ("ceil", np.ceil),
    "Cos": ("cos", np.cos),
    "Div": ("div", _divide),
    "Equal": ("equal", np.equal),
    "Erf": ("erf", None),
    "Exp": ("exp", np.exp),
    "Floor": ("floor", np.floor),
    "Greater": ("greater", np.greater),
    "GreaterOrEqual": ("greater_or_equal", np.greater_equal),
    "HardSwish": ("hard_swish", None),
    "IsNaN": ("is_nan", np.isnan),
    "Less": ("lesser", np.less),
    "LessOrEqual": ("lesser_or_equal", np.less_equal),
    "Log": ("log", np.log),
    "Mul": ("mul", np.multiply),
    "Neg": ("neg", np.negative),
    "Not": ("logical_not", np.logical_not),
    "Or": ("logical_or", np.logical_or),
    "PRelu": ("prelu", None),
    "Reciprocal": ("reciprocal", np.reciprocal),
    "Relu": ("relu", lambda x: np.maximum(x, 0)),
    "Round": ("round_even", np.rint),
    "Sigmoid": ("sigmoid", None),
    "Sign": ("sign", np.sign),
    "Sin": ("sin", np.sin),
    "Softplus": ("softplus", None),
    "Softsign": ("softsign", None),
    "Sqrt": ("sqrt", np.sqrt),
    "Sub": ("sub", np.subtract),
    "Tan": ("tan", np.tan),
    "Tanh": ("tanh", np.tanh),
    "Where": ("where", np.where),
    "Xor": ("logical_xor", np.logical_xor),
}
_SHORT_INTEGERS = ("int16", "uint16")
_OVERFLOWING = ("Abs", "Add", "BitShift", "BitwiseNot", "Div", "Einsum", "Mul", "Neg", "Pow", "Sub")
_VARIADIC = {"Max": ("max", np.maximum), "Min": ("min", np.minimum), "Sum": ("add", np.add)}


def to_fold(tensors: Sequence[Tensor]) -> list[Array] | None:
    """The arrays of tensors that broadcast together, if NumPy should combine them."""
    if (arrays := foldable_arrays(tensors)) is None:
        return None
    shape = broadcast_shapes(*(tensor.shape for tensor in tensors))
    if math.prod(shape) <= SMALL:
        return arrays
    check_limits(shape, tensors[-1].data_type)
    return None if all(tensor.data_type in STORED_AS for tensor in tensors) else arrays


@converts(*_FUNCTIONS)
def function(b: Emitter, *inputs: Tensor) -> Result:
    method, fold = _FUNCTIONS[b.node.op]
    if b.node.op == "PRelu" and b.node.opset < 7:
        raise UseDefinitionError  # the slope did not broadcast as it does now
    if fold and (arrays := to_fold(inputs)):
        return np.asarray(fold(*arrays))
    result: MLOperand = getattr(b, method)(*map(b.operand, inputs))
    return result


@converts(*_VARIADIC)
def variadic(b: Emitter, *inputs: Tensor) -> Result:
    method, fold = _VARIADIC[b.node.op]
    if arrays := to_fold(inputs):
        return np.asarray(reduce(fold, arrays))
    return reduce(getattr(b, method), map(b.operand, inputs))


@converts("Mean")
def mean(b: Emitter, *inputs: MLOperand) -> Result:
    return reduce(b.add, inputs) / len(inputs)


@converts("Pow")
def power(b: Emitter, x: Tensor, y: Tensor) -> Result:
    if arrays := to_fold([x, y]):
        exact = all(it.dtype.kind in "iu" for it in arrays) and (arrays[1] >= 0).all()
        return np.asarray((np.power if exact else np.float_power)(*arrays)).astype(x.data_type)
    base = b.operand(x)
    if y.array is not None and y.size == 1 and y.rank <= x.rank and y.array.item() == 2:
        return base * base
    floats = {x.data_type, y.data_type} & {*FLOAT_TYPES, "bfloat16", "float64"}
    working = "float32" if floats and x.data_type != y.data_type else x.data_type
    exponent = b.operand(cast_tensor(b, y, working))
    return b.as_type(b.pow(b.as_type(base, working), exponent), x.data_type)


def cast_tensor(b: Emitter, x: Tensor, data_type: str) -> Tensor:
    if x.data_type == data_type:
        return x
    if x.foldable is not None or (data_type not in STORED_AS and b.is_constant(x)):
        return Tensor.known(_cast_array(b.array(x), data_type))
    if data_type in PACKED_TYPES:
        raise NotSupportedError(f"WebNN has no cast to {data_type}")
    operand = b.operand(x)
    if x.data_type in PACKED_TYPES:  # the one operator that reads them
        ones = np.ones([1] * x.rank, np.float32)
        operand = b.dequantize_linear(operand, b.constant(ones), b.constant(0 * ones, x.data_type))
        operand = operand if STORED_AS[data_type] in FLOAT_TYPES else b.cast(operand, "int32")
    if data_type == "bool":
        return Tensor.computed(b.not_equal(operand, b.constant(0, operand.data_type)), "bool")
    result = b.as_type(operand, data_type)
    if data_type in _SHORT_INTEGERS and operand.data_type in FLOAT_TYPES:
        low, high = integer_range(data_type)
        return Tensor.computed(b.clamp(result, min_value=low, max_value=high), data_type)
    return Tensor.computed(_wrapped(b, result, data_type), data_type)


def narrowed(b: Emitter, result: MLOperand, data_type: str | None) -> Tensor:
    """A node's result as a tensor of ONNX's type, which a wider one of WebNN's may hold."""
    if data_type is None or STORED_AS.get(data_type) != result.data_type:
        return Tensor.computed(result)
    return Tensor.computed(
        _wrapped(b, result, data_type) if b.node.op in _OVERFLOWING else result, data_type
    )


def _wrapped(b: Emitter, x: MLOperand, data_type: str) -> MLOperand:
    """The low 16 bits, for such a type. The product drops the others."""
    if data_type not in _SHORT_INTEGERS:
        return x
    bits = b.as_type(x, "uint32" if data_type == "uint16" else "int32")
    return b.as_type(bits * 2**16 / 2**16, "int32")


def _cast_array(array: Array, data_type: str) -> Array:
    """Floats saturate, as they do on every backend."""
    if np.dtype(data_type).kind not in "biuf":
        stored_type(data_type)
    array = array.astype(np.float32) if array.dtype.name == "bfloat16" else array
    if array.dtype.kind != "f" or np.dtype(data_type).kind not in "iu":
        return array.astype(data_type)
    low, high = (np.array(limit, data_type) for limit in integer_range(data_type))
    inside = np.nan_to_num(array).astype(data_type)
    return np.where(array >= high, high, np.where(array <= low, low, inside))


# `saturate` and `round_mode` concern 8-bit floats only, which are refused.
@converts("Cast")
def cast(b: Emitter, x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Result:
    return cast_tensor(b, x, type_name(to))


@converts("CastLike")
def cast_like(
    b: Emitter, x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "up"
) -> Result:
    return cast_tensor(b, x, like.data_type)


@converts("Clip")
def clip(b: Emitter, x: Tensor, min: Tensor | None = None, max: Tensor | None = None) -> Result:
    bounds = [bound for bound in (min, max) if bound]
    if all(bound.array is not None for bound in bounds):
        low, high = (b.array(bound).item() if bound else None for bound in (min, max))
        if low is not None and high is not None and low > high:
            low = high
        if not bounds:
            return x
        if (array := x.foldable) is not None:
            return np.asarray(np.clip(array, low, high), x.data_type)
        return b.clamp(b.operand(x), min_value=low, max_value=high)
    result = b.operand(x)
    for bound, limit in ((min, b.max), (max, b.min)):
        if bound:
            result = limit(result, b.as_shape(b.operand(bound), []))
    return result


@converts("IsInf")
def is_inf(
    b: Emitter, x: MLOperand, *, detect_negative: int = 1, detect_positive: int = 1
) -> Result:
    if detect_negative and detect_positive:
        return b.is_infinite(x)
    if detect_negative or detect_positive:
        return b.equal(x, b.constant(math.inf if detect_positive else -math.inf, x.data_type))
    return b.expand(b.constant(0, "uint8"), x.shape)


@converts("Elu")
def elu(b: Emitter, x: MLOperand, *, alpha: float = 1.0) -> Result:
    return b.elu(x, alpha=alpha)


@converts("Selu")
def selu(
    b: Emitter, x: MLOperand, *, alpha: float = 1.67326319, gamma: float = 1.05070102
) -> MLOperand:
    return b.elu(x, alpha=alpha) * gamma


@converts("LeakyRelu")
def leaky_relu(b: Emitter, x: MLOperand, *, alpha: float = 0.01) -> Result:
    return b.leaky_relu(x, alpha=alpha)


@converts("HardSigmoid")
def hard_sigmoid(b: Emitter, x: MLOperand, *, alpha: float = 0.2, beta: float = 0.5) -> Result:
    return b.hard_sigmoid(x, alpha=alpha, beta=beta)


@converts("Gelu")
def gelu(b: Emitter, x: MLOperand, *, approximate: str = "none") -> MLOperand:
    if not choice("approximate", approximate, {"none": False, "tanh": True}):
        return b.gelu(x)
    # (1 + tanh(u)) / 2 is sigmoid(2 u), which does not cancel in the negative tail.
    wide = b.as_type(x, "float32")
    gate = b.sigmoid((wide * wide * 0.044715 + 1) * wide * math.sqrt(8 / math.pi))
    return b.as_type(wide * gate, x.data_type)
