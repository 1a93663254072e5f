"""To and from quantized tensors of 4, 8 and 16 bits."""

import math
from typing import NamedTuple

import numpy as np

from nnapi._api.operand import MLOperand
from nnapi._errors import NotSupportedError
from nnapi._graph.data_types import FLOAT_TYPES, PACKED_TYPES, Array, Shape, integer_range, pack
from nnapi._onnx.converters.registry import MICROSOFT, Result, axis_in, converts
from nnapi._onnx.emitter import Emitter, along
from nnapi._onnx.padding.call import masked, whole
from nnapi._onnx.sizes import varies
from nnapi._onnx.tensor import Tensor, stored_type
from nnapi._onnx.weights import type_name
from nnapi._util.rounding import ceil_div


def _lined_up(shape: Shape, axis: int, rank: int) -> Shape:
    """A parameter's shape in the given rank. A vector lies along `axis`."""
    if math.prod(shape) == 1:
        return (1,) * rank
    if len(shape) == 1:
        return tuple(along(axis_in(rank, axis), rank, shape[0]))
    return (1,) * (rank - len(shape)) + shape


class _Blocks(NamedTuple):
    """How a scale or zero point becomes what WebNN takes: one for each of equal blocks."""

    shape: Shape  # in the input's rank
    axis: int
    repeats: tuple[int, ...]  # if the last block is short: the block of each smaller, equal one

    @classmethod
    def of(cls, x: Shape, given: list[Shape], axis: int, block_size: int) -> "_Blocks":
        shape = np.broadcast_shapes(*(_lined_up(it, axis, len(x)) for it in given))
        counts = list(x)
        repeats: tuple[int, ...] = ()
        if block_size:
            axis = axis_in(len(x), axis)
            counts[axis], common = ceil_div(x[axis], block_size), math.gcd(x[axis], block_size)
            if shape[axis] > 1 and common != block_size:
                repeats = tuple(start // block_size for start in range(0, x[axis], common))
        fits = len(shape) == len(x) and all(
            size == count or (size == 1 and not block_size)
            for size, count in zip(shape, counts, strict=True)
        )
        if not fits and math.prod(shape) > 1:
            shapes = " and ".join(str(list(it)) for it in given)
            blocks = f" in blocks of {block_size}" if block_size else ""
            raise ValueError(f"a scale and zero point of {shapes} do not fit {list(x)}{blocks}")
        return cls(shape, axis, repeats)

    def arranged(self, b: Emitter, parameter: MLOperand) -> MLOperand:
        result = b.as_shape(parameter, _lined_up(parameter.shape, self.axis, len(self.shape)))
        result = result if result.shape == self.shape else b.expand(result, self.shape)
        if self.repeats:
            return b.gather(result, b.constant(self.repeats, "int32"), axis=self.axis)
        return result

    def zero_points(self, b: Emitter, zero: Tensor) -> MLOperand:
        """WebNN cannot move 4-bit elements, so those are arranged as floats or on the host."""
        if zero.data_type not in PACKED_TYPES or (zero.shape == self.shape and not self.repeats):
            return self.arranged(b, b.operand(zero))
        if zero.operand:
            one = b.constant(1, "float32")
            wide = self.arranged(b, dequantize(b, zero.operand, one, None))
            return b.operand(quantize(b, wide, one, uniform_zero(zero.data_type)))

        def make(array: Array) -> Tensor:
            codes = array.astype(np.int8).reshape(_lined_up(zero.shape, self.axis, len(self.shape)))
            codes = np.broadcast_to(codes, self.shape)
            codes = codes.take(self.repeats, self.axis) if self.repeats else codes
            return Tensor.packed(pack(codes), zero.data_type, codes.shape)

        return b.operand(b.derived(zero, self, make))


def _parameters(
    b: Emitter, x: MLOperand, scale: MLOperand, zero: Tensor, axis: int, block_size: int
) -> tuple[MLOperand, MLOperand]:
    blocks = _Blocks.of(x.shape, [scale.shape, zero.shape], axis, block_size)
    return blocks.arranged(b, scale), blocks.zero_points(b, zero)


def uniform_zero(data_type: str, value: int = 0, *, beside: Tensor | None = None) -> Tensor:
    """A zero point that the file leaves out. Kept `beside` its scale, all graphs share it."""
    zero = Tensor.known(np.array(value).astype(data_type))
    return beside.derived.setdefault((data_type, value), zero) if beside else zero


def quantize(
    b: Emitter, x: MLOperand, scale: MLOperand, zero: Tensor, axis: int = 1, block_size: int = 0
) -> Tensor:
    if x.data_type != scale.data_type or x.data_type not in FLOAT_TYPES:
        x, scale = b.as_type(x, "float32"), b.as_type(scale, "float32")
    codes = b.quantize_linear(x, *_parameters(b, x, scale, zero, axis, block_size))
    if codes.data_type != zero.data_type:  # 16 bits, held in 32
        low, high = integer_range(zero.data_type)
        codes = b.clamp(codes, min_value=low, max_value=high)
    return Tensor.computed(codes, zero.data_type)


def dequantize(
    b: Emitter,
    x: MLOperand,
    scale: MLOperand,
    zero: Tensor | None,
    axis: int = 1,
    block_size: int = 0,
) -> MLOperand:
    zero = zero or uniform_zero(x.data_type)
    values = b.dequantize_linear(x, *_parameters(b, x, scale, zero, axis, block_size))
    if zero.operand and b.padded_with.get(x) is zero.operand:
        b.padded_with[values] = None
    return values


@converts("QuantizeLinear", MICROSOFT + "QuantizeLinear")
def quantize_linear(
    b: Emitter,
    x: MLOperand,
    scale: MLOperand,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,  # concerns 8-bit floats only, which are refused
) -> Result:
    if precision and type_name(precision) != "float32":
        raise NotSupportedError(f"WebNN divides in float32, not in {type_name(precision)}")
    zero = zero or uniform_zero(type_name(output_dtype) if output_dtype else "uint8")
    stored_type(zero.data_type)
    return quantize(b, x, scale, zero, axis, block_size)


@converts("DequantizeLinear", MICROSOFT + "DequantizeLinear")
def dequantize_linear(
    b: Emitter,
    x: MLOperand,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Result:
    unit = b.operand(scale)
    data_type = stored_type(type_name(output_dtype)) if output_dtype else unit.data_type
    unit = unit if unit.data_type == data_type else b.as_type(unit, "float32")
    zero = zero or uniform_zero(x.data_type, beside=scale)
    return b.as_type(dequantize(b, x, unit, zero, axis, block_size), data_type)


@converts("DynamicQuantizeLinear")
def dynamic_quantize(b: Emitter, x: MLOperand) -> tuple[MLOperand, MLOperand, MLOperand]:
    """The codes, the scale and the zero point, for the range of the values and 0."""
    nothing = b.constant(0, "float32")
    x = masked(b, x, range(len(x.shape)), 0) if varies(*x.shape) else x
    values = whole(b, x)  # zeros in the padding leave the range as it is
    low, high = b.min(b.reduce_min(values), nothing), b.max(b.reduce_max(values), nothing)
    step = (high - low) / 255
    scale = b.where(b.equal(step, nothing), b.constant(1, "float32"), step)
    zero = b.cast(b.round_even(b.clamp(-low / scale, min_value=0, max_value=255)), "uint8")
    codes = b.operand(quantize(b, x, scale, Tensor.computed(zero)))
    b.padded_with[codes] = zero
    return codes, scale, zero
