"""Weights of 2, 4 or 8 bits with a scale for each block. They stay as the file has them."""

import math

import numpy as np

from nnapi._api.operand import MLOperand
from nnapi._errors import NotSupportedError
from nnapi._graph.data_types import PACKED_TYPES, Array, Shape, pack, unpack
from nnapi._onnx.converters.movement import padded_along
from nnapi._onnx.converters.quantization import dequantize, uniform_zero
from nnapi._onnx.converters.registry import MICROSOFT, Result, axis_in, converts, refuse
from nnapi._onnx.emitter import Emitter
from nnapi._onnx.tensor import Tensor
from nnapi._util.rounding import ceil_div


def _check_format(bits: int, block_size: int) -> None:
    refuse(bits=bits not in (2, 4, 8) and (bits or True))
    if block_size < 16 or block_size.bit_count() != 1:
        raise ValueError(f"its block_size is {block_size}, not a power of two from 16 up")


def _check_size(name: str, tensor: Tensor, shape: Shape, data_type: str) -> None:
    """Older files have these tensors flat."""
    is_flat = tensor.shape == (math.prod(shape),)
    rows_agree = tensor.shape[:1] == shape[:1] and tensor.size == math.prod(shape)
    if tensor.data_type != data_type or not (is_flat or rows_agree):
        found = f"{tensor.data_type}{list(tensor.shape)}"
        raise ValueError(f"its {name} is {found}, but its sizes call for {data_type}{list(shape)}")


def _codes(b: Emitter, data: Tensor, bits: int, shape: Shape) -> MLOperand:
    """The integers in a tensor of bytes, lowest bits first."""
    data = data.whole or data  # so that a tied embedding shares its weights with the last product
    if bits == 8:
        return b.as_shape(b.operand(data), shape)
    if bits == 4 and data.array is not None:
        return b.operand(b.derived(data, shape, lambda it: Tensor.packed(it, "uint4", shape)))
    # WebNN has no 2-bit type. The compiler knows this arithmetic, and keeps the bytes.
    count, base = 8 // bits, 2**bits
    column = b.as_shape(b.operand(data), [*shape[:-1], shape[-1] // count, 1])
    shifted = column / b.constant(base ** np.arange(count), "uint8")
    return b.reshape(shifted - shifted / base * base, shape)


def _zero_points(
    b: Emitter, packed: Tensor | None, scales: Tensor, bits: int, shape: Shape, data_type: str
) -> Tensor:
    """Each row of them is packed into whole bytes. Without any, the middle code is zero."""
    if packed is None:
        return uniform_zero(data_type, 2 ** (bits - 1), beside=scales)
    _check_size("zero_points", packed, (*shape[:-1], ceil_div(shape[-1] * bits, 8)), "uint8")

    def make(array: Array) -> Tensor:
        codes = unpack(array, bits).reshape(*shape[:-1], -1)[..., : shape[-1]]
        if data_type in PACKED_TYPES:
            return Tensor.packed(pack(codes), data_type, shape)
        return Tensor.known(codes)

    return b.derived(packed, (data_type, shape), make)


@converts(MICROSOFT + "MatMulNBits")
def matmul_n_bits(
    b: Emitter,
    x: MLOperand,
    weights: Tensor,
    scales: Tensor,
    zero_points: Tensor | None = None,
    g_idx: Array | None = None,
    bias: MLOperand | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    accuracy_level: int = 0,
    bits: int = 4,
    weight_prepacked: int = 0,
) -> Result:
    """Each of the `N` rows of weights is padded to whole blocks, so `x` is padded to match."""
    refuse(weight_prepacked=weight_prepacked)
    _check_format(bits, block_size)
    if x.shape[-1:] != (K,) or (bias and bias.shape != (N,)):
        shapes = " and ".join(str(list(it.shape)) for it in (x, bias) if it)
        raise ValueError(f"{shapes} cannot go with K={K} and N={N}")
    if g_idx is not None and not np.array_equal(g_idx[:K], np.arange(K) // block_size):
        raise NotSupportedError("a g_idx that reorders the blocks is not supported")
    blocks = ceil_div(K, block_size)
    _check_size("B", weights, (N, blocks, block_size * bits // 8), "uint8")
    _check_size("scales", scales, (N, blocks), x.data_type)
    is_fractional = zero_points is not None and zero_points.data_type != "uint8"

    codes = _codes(b, weights, bits, (N, blocks * block_size))
    scale = b.as_shape(b.operand(scales), [N, blocks])
    whole_zeros = None if is_fractional else zero_points
    zero = _zero_points(b, whole_zeros, scales, bits, (N, blocks), codes.data_type)
    matrix = b.transpose(dequantize(b, codes, scale, zero, 1, block_size))
    rows = padded_along(b, x, len(x.shape) - 1, 0, blocks * block_size - K)
    rows = b.as_shape(rows, [1, *rows.shape]) if len(x.shape) == 1 else rows
    result = b.matmul_quantizing(rows, matrix) if accuracy_level == 4 else rows @ matrix

    if zero_points and is_fractional:  # each block's sum makes up for the middle code's error
        _check_size("zero_points", zero_points, (N, blocks), x.data_type)
        offsets = (2 ** (bits - 1) - b.as_shape(b.operand(zero_points), [N, blocks])) * scale
        blocked = b.reshape(rows, [*rows.shape[:-1], blocks, block_size])
        result = result + b.reduce_sum(blocked, axes=[len(rows.shape)]) @ b.transpose(offsets)
    return b.as_shape(result + bias if bias else result, [*x.shape[:-1], N])


@converts(MICROSOFT + "GatherBlockQuantized")
def gather_block_quantized(
    b: Emitter,
    data: Tensor,
    indices: MLOperand,
    scales: Tensor,
    zero_points: Tensor | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Result:
    """The data has a 4-bit type, or is bytes with the codes packed along the last axis."""
    if data.data_type in PACKED_TYPES:
        codes = b.operand(data)
        zero = zero_points or uniform_zero(data.data_type, beside=scales)
    elif data.data_type == "uint8":
        _check_format(bits, block_size)
        codes = _codes(b, data, bits, (*data.shape[:-1], data.shape[-1] * 8 // bits))
        zero = _zero_points(b, zero_points, scales, bits, scales.shape, codes.data_type)
    else:
        raise NotSupportedError(f"WebNN has no {data.data_type} tensors")
    axis = axis_in(data.rank, gather_axis)
    table = dequantize(b, codes, b.operand(scales), zero, quantize_axis, block_size)
    b.check_indices(indices, table.shape[axis])
    return b.gather(table, indices, axis=axis)
