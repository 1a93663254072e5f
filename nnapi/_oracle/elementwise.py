"""Operators that compute each element from the matching elements of their operands."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nnapi._graph.data_types import FLOAT_TYPES, Array, integer_range
from nnapi._graph.graph import Node

_erf = np.vectorize(math.erf, otypes=[float])
_erfc = np.vectorize(math.erfc, otypes=[float])


def _div(a: Array, b: Array) -> Any:
    if a.dtype.kind == "f":
        return a / b
    divisor = np.where(b == 0, 1, b)
    is_rounded_down = (a % divisor != 0) & ((a < 0) != (divisor < 0))
    return np.where(b == 0, 0, a // divisor + is_rounded_down)


def _pow(a: Array, b: Array) -> Any:
    if a.dtype.kind == "f":
        # NumPy computes a scalar exponent of 0.5 as sqrt, which differs from C's pow at -inf.
        return np.power(a, b + np.zeros_like(a))
    return np.where((b < 0) & (np.abs(a) != 1), 0, np.power(a, np.where(b < 0, b & 1, b)))


def _cast(x: Array, data_type: str) -> Array:
    if x.dtype.kind != "f":
        return x.astype(data_type)  # in one step, since float64 would round 64-bit integers first
    if data_type in FLOAT_TYPES:
        return x
    low, high = integer_range(data_type)
    inside = np.where((x > low) & (x < high + 1), x, 0).astype(data_type)
    return np.where(x <= low, low, np.where(x >= high + 1, high, inside))


def _per_element(blocks: Array, like: Array) -> Array:
    for axis, (size, count) in enumerate(zip(like.shape, blocks.shape, strict=True)):
        blocks = blocks if count == 1 else blocks.repeat(size // count, axis)
    return blocks


def _quantize(node: Node, input: Array, scale: Array, zero_point: Array) -> Any:
    quotient = input.astype(np.float32) / _per_element(scale, input).astype(np.float32)
    steps = np.where(np.isnan(quotient), 0, np.rint(quotient)).astype(np.float64)
    limits = integer_range(node.outputs[0].data_type)
    return np.clip(steps + _per_element(zero_point, input), *limits)


def _dequantize(x: Array, scale: Array, zero_point: Array) -> Any:
    steps = x.astype(np.int64) - _per_element(zero_point, x)
    return steps.astype(np.float32) * _per_element(scale, x)


# These take the operands in order, then the options by name.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": np.abs,
    "add": np.add,
    "cast": _cast,
    "ceil": np.ceil,
    "clamp": lambda x, min_value, max_value: np.minimum(np.maximum(x, min_value), max_value),
    "cos": np.cos,
    "dequantize_linear": _dequantize,
    "div": _div,
    "elu": lambda x, alpha: np.where(x < 0, alpha * np.expm1(x), x),
    "equal": np.equal,
    "erf": _erf,
    "exp": np.exp,
    "floor": np.floor,
    "gelu": lambda x: x * _erfc(-x / math.sqrt(2)) / 2,
    "greater": np.greater,
    "greater_or_equal": np.greater_equal,
    "hard_sigmoid": lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1),
    "hard_swish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "identity": lambda x: x,
    "is_infinite": np.isinf,
    "is_nan": np.isnan,
    "leaky_relu": lambda x, alpha: np.where(x < 0, alpha * x, x),
    "lesser": np.less,
    "lesser_or_equal": np.less_equal,
    "linear": lambda x, alpha, beta: alpha * x + beta,
    "log": np.log,
    "logical_and": np.logical_and,
    "logical_not": np.logical_not,
    "logical_or": np.logical_or,
    "logical_xor": np.logical_xor,
    "max": np.maximum,
    "min": np.minimum,
    "mul": np.multiply,
    "neg": np.negative,
    "not_equal": np.not_equal,
    "pow": _pow,
    "prelu": lambda x, slope: np.where(x < 0, x * slope, x),
    "reciprocal": np.reciprocal,
    "relu": lambda x: np.maximum(x, 0),
    "round_even": np.rint,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "sign": np.sign,
    "sin": np.sin,
    "softplus": lambda x: np.logaddexp(0, x),
    "softsign": lambda x: x / (1 + np.abs(x)),
    "sqrt": np.sqrt,
    "sub": np.subtract,
    "tan": np.tan,
    "tanh": np.tanh,
    "where": np.where,
}


def _apply(node: Node, **operands: Array) -> Any:
    return FUNCTIONS[node.op](*operands.values(), **node.options)


FORMULAS: dict[str, Callable[..., Array]] = dict.fromkeys(FUNCTIONS, _apply)
FORMULAS["quantize_linear"] = _quantize
