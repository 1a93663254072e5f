"""Remainders and bit operations, from WebNN's integer arithmetic, which wraps and truncates."""

import math

import numpy as np

from nnapi._api.operand import MLOperand
from nnapi._errors import NotSupportedError
from nnapi._graph.data_types import FLOAT_TYPES, ITEM_SIZES
from nnapi._onnx.converters.elementwise import cast_tensor, to_fold
from nnapi._onnx.converters.registry import Result, choice, converts
from nnapi._onnx.emitter import Emitter
from nnapi._onnx.tensor import Tensor, stored_type
from nnapi._onnx.weights import type_name

_BITWISE = {
    "BitwiseAnd": ("logical_and", np.bitwise_and),
    "BitwiseOr": ("logical_or", np.bitwise_or),
    "BitwiseXor": ("logical_xor", np.bitwise_xor),
}
_HALF_RANGE = 87  # of the exponents that `_unit_exponent` gives


def _is_negative(b: Emitter, x: MLOperand) -> MLOperand:
    return b.lesser(x, b.constant(0, x.data_type))


def _integer_remainder(x: MLOperand, y: MLOperand) -> MLOperand:
    return x - x / y * y


def _times_power_of_two(b: Emitter, x: MLOperand, exponent: MLOperand) -> MLOperand:
    """In two steps, since the power itself may not fit float32."""
    powers = b.constant(np.exp2(np.arange(-_HALF_RANGE, _HALF_RANGE + 1)), "float32")
    half = exponent / 2
    return (
        x * b.gather(powers, half + _HALF_RANGE) * b.gather(powers, exponent - half + _HALF_RANGE)
    )


def _unit_exponent(b: Emitter, size: MLOperand) -> MLOperand:
    """An `e` for which `size / 2**e` is a whole number below `2**25`."""
    log2 = b.clamp(b.log(size) * (1 / math.log(2)), min_value=-149, max_value=128)
    return b.cast(b.round_even(log2), "int32") - 24


def _float_remainder(b: Emitter, x: MLOperand, y: MLOperand) -> MLOperand:
    """Exact, as C's `fmodf`. With `|x| = m * 2**(e + gap)` and `|y| = n * 2**e`, it is
    `(m * 2**gap % n) * 2**e`. The gap may be 277, so its power is found modulo `n` by squaring."""
    size, step = b.abs(x), b.abs(y)
    e = _unit_exponent(b, step)
    gap = b.relu(_unit_exponent(b, size) - e)
    m = b.cast(_times_power_of_two(b, size, -(e + gap)), "int64")
    n = b.cast(_times_power_of_two(b, step, -e), "int64")
    powers = b.constant(2 ** np.arange(35), "int64")
    power = _integer_remainder(b.gather(powers, gap / 8), n)
    for _ in range(3):
        power = _integer_remainder(power * power, n)
    units = _integer_remainder(m * power * b.gather(powers, gap - gap / 8 * 8), n)
    rest = _times_power_of_two(b, b.cast(units, "float32"), e)
    defined = b.logical_and(
        b.greater(step, b.constant(0, "float32")), b.lesser(size, b.constant(math.inf, "float32"))
    )
    rest = b.where(
        b.lesser(size, step), size, b.where(defined, rest, b.constant(math.nan, "float32"))
    )
    return rest * b.sign(x + 1 / x)  # which is -1 for -0 too


def remainder(b: Emitter, x: MLOperand, y: MLOperand, *, sign_of_divisor: bool) -> MLOperand:
    data_type = x.data_type
    if data_type in FLOAT_TYPES:
        x, y = b.as_type(x, "float32"), b.as_type(y, "float32")
        rest = _float_remainder(b, x, y)
    else:
        rest = _integer_remainder(x, y)
    if sign_of_divisor and not data_type.startswith("u"):
        opposed = b.lesser(b.sign(rest) * b.sign(y), b.constant(0, rest.data_type))
        rest = b.where(opposed, rest + y, rest)
    return b.as_type(rest, data_type)


@converts("Mod")
def mod(b: Emitter, x: Tensor, y: Tensor, *, fmod: int = 0) -> Result:
    if arrays := to_fold([x, y]):
        return np.asarray((np.fmod if fmod else np.mod)(*arrays))
    return remainder(b, b.operand(x), b.operand(y), sign_of_divisor=not fmod)


@converts("BitwiseNot")
def bitwise_not(b: Emitter, x: MLOperand) -> MLOperand:
    return b.constant(np.invert(np.zeros((), x.data_type))) - x


def _unsigned(data_type: str) -> str:
    return f"uint{8 * ITEM_SIZES[data_type]}"


def _powers_of_two(data_type: str) -> list[int]:
    return [2**bit for bit in range(8 * ITEM_SIZES[data_type])]


@converts(*_BITWISE)
def bitwise(b: Emitter, x: Tensor, y: Tensor) -> Result:
    """The bits are spread along a new last axis, combined there, and summed again."""
    method, fold = _BITWISE[b.node.op]
    if arrays := to_fold([x, y]):
        return np.asarray(fold(*arrays))
    working = "uint64" if ITEM_SIZES[stored_type(x.data_type)] == 8 else "uint32"
    powers = b.constant(_powers_of_two(stored_type(x.data_type)), working)

    def bits(tensor: Tensor) -> MLOperand:
        shifted = b.as_shape(b.as_type(b.operand(tensor), working), [*tensor.shape, 1]) / powers
        return b.cast(shifted - shifted / 2 * 2, "uint8")

    terms = b.cast(getattr(b, method)(bits(x), bits(y)), working) * powers
    return b.as_type(b.reduce_sum(terms, axes=[len(terms.shape) - 1]), x.data_type)


@converts("BitShift")
def bit_shift(b: Emitter, x: MLOperand, y: MLOperand, *, direction: str) -> Result:
    left = choice("direction", direction, {"LEFT": True, "RIGHT": False})
    unsigned = _unsigned(x.data_type)
    powers = _powers_of_two(unsigned)
    # Any amount out of range finds the last factor, 0, and both x * 0 and x / 0 are 0.
    amount = b.cast(b.clamp(b.as_type(y, unsigned), max_value=len(powers)), "int32")
    factor = b.gather(b.constant([*powers, 0], unsigned), amount)
    if left:
        return b.as_type(b.as_type(x, unsigned) * factor, x.data_type)
    if x.data_type == unsigned:
        return x / factor
    negative = _is_negative(b, x)
    shifted = b.cast(
        b.cast(b.where(negative, bitwise_not(b, x), x), unsigned) / factor, x.data_type
    )
    return b.where(negative, bitwise_not(b, shifted), shifted)


@converts("BitCast")
def bit_cast(b: Emitter, x: Tensor, *, to: int) -> Result:
    data_type, array = type_name(to), x.foldable
    if array is None and (
        data_type == "bool" or {stored_type(x.data_type), stored_type(data_type)} & {*FLOAT_TYPES}
    ):
        raise NotSupportedError(f"WebNN cannot read the bits of {x.data_type} as {data_type}")
    if np.dtype(data_type).itemsize != np.dtype(x.data_type).itemsize:
        raise ValueError(f"{x.data_type} and {data_type} differ in width")
    return cast_tensor(b, x, data_type) if array is None else array.view(data_type)
