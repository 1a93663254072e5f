"""Cases for products and embeddings whose weights stay narrow, and for integer products."""

from collections.abc import Sequence

import numpy as np

from nnapi import MLOperand
from nnapi._conform.generated.family import FLOAT32, Family, Outputs
from nnapi._conform.generated.samples import Sampler
from nnapi._graph.data_types import FLOAT_TYPES, integer_range, pack

family = Family()

_ROW = "subgraph"
_SAME = (1, 1, 1, 1)


def _dequantized(s: Sampler, codes: str, shape: Sequence[int], blocks: Sequence[int]) -> MLOperand:
    """Weights of about a tenth, with a scale and a zero point for each block."""
    b = s.builder
    if codes == "uint2":  # which WebNN lacks, so the fields of each byte are divided out
        packed = pack(s.random.integers(0, 4, shape), 2).reshape(*shape[:-1], -1, 1)
        shifted = s.fixed(packed, "uint8") / s.fixed([1, 4, 16, 64], "uint8")
        values, reach = b.reshape(shifted - shifted / 4 * 4, shape), 4
        zero_points = s.fixed(s.random.integers(0, 4, blocks), "uint8")
    else:
        values, zero_points = (s.fixed(s.array(it, codes), codes) for it in (shape, blocks))
        low, high = integer_range(codes)
        reach = high - low
    return b.dequantize_linear(values, s.fixed(s.between(0.1, 0.4, blocks) / reach), zero_points)


@family.add(_ROW, types=FLOAT32, codes=("uint8", "uint4", "uint2"), block=(32,))
@family.add(_ROW, types=("float16",), codes=("uint4",), block=(16,))
def weights_in_blocks(s: Sampler, codes: str, block: int) -> Outputs:
    """One row has a kernel of its own."""
    weights = s.builder.transpose(_dequantized(s, codes, (37, 160), (37, 160 // block)))
    return [s.input(rows, 160) @ weights + s.weight(37) for rows in (1, 35)]


@family.add(_ROW, types=FLOAT32)
def weights_packed_across_their_blocks(s: Sampler) -> Outputs:
    return s.input(2, 3, 96) @ _dequantized(s, "int4", (96, 21), (2, 21))


@family.add(_ROW, types=FLOAT32)
def weights_by_column_and_as_a_whole(s: Sampler) -> Outputs:
    x = s.input(7, 45)
    return [
        s.input(1, 45) @ _dequantized(s, "int8", (45, 29), (1, 29)),
        s.builder.gemm(x, _dequantized(s, "uint8", (29, 45), (1, 1)), b_transpose=True),
        x @ s.builder.cast(s.fixed(s.array((45, 29), "float16", 0.2), "float16"), "float32"),
    ]


@family.add(_ROW, types=FLOAT32)
def quantized_filters(s: Sampler) -> Outputs:
    x = s.input(1, 12, 9, 11)
    full, depthwise = (_dequantized(s, "int8", (12, n, 3, 3), (12, 1, 1, 1)) for n in (12, 1))
    return [s.builder.conv2d(x, full, padding=_SAME), s.builder.conv2d(x, depthwise, groups=12)]


@family.add(_ROW, types=FLOAT32, codes=("uint4", "int8"))
@family.add(_ROW, types=("float16",), codes=("",))
def tied_embedding(s: Sampler, codes: str) -> Outputs:
    table = _dequantized(s, codes, (301, 64), (301, 2)) if codes else s.weight(301, 64, terms=64)
    rows = s.builder.gather(table, s.given([[300, 0, -2, 17, 17]], "int64"))
    return [rows, s.input(1, 64) @ s.builder.transpose(table)]


@family.add(_ROW, types=FLOAT32)
def embedding_with_a_scale_for_each_column(s: Sampler) -> Outputs:
    return s.builder.gather(_dequantized(s, "int4", (700, 26), (1, 26)), s.given([699, 3], "int32"))


def _steps(s: Sampler, rank: int, scale: float, zero_point: int, codes: str) -> list[MLOperand]:
    return [s.fixed(np.full((1,) * rank, scale)), s.fixed(np.full((1,) * rank, zero_point), codes)]


def _in_steps(s: Sampler, x: MLOperand, scale: float, zero_point: int, codes: str) -> MLOperand:
    steps = _steps(s, len(x.shape), scale, zero_point, codes)
    return s.builder.dequantize_linear(s.builder.quantize_linear(x, *steps), *steps)


def _exact_weights(s: Sampler, shape: Sequence[int], axis: int, codes: str) -> MLOperand:
    """Scales that are powers of two make float32 sums exact too, so that ties fall one way."""
    blocks = [size if index == axis else 1 for index, size in enumerate(shape)]
    scales = s.fixed(np.exp2(-s.random.integers(9, 11, blocks)))
    middle = sum(integer_range(codes)) // 2
    zero_points = s.fixed(middle + s.random.integers(-3, 4, blocks), codes)
    return s.builder.dequantize_linear(s.fixed(s.array(shape, codes), codes), scales, zero_points)


@family.add(_ROW, types=FLOAT32, codes=("uint8", "int8"))
def integer_matmul(s: Sampler, codes: str) -> Outputs:
    weights = _exact_weights(s, (131, 37), 1, codes)
    one, many = (_in_steps(s, s.input(rows, 131), 2**-5, 100, codes) for rows in (1, 35))
    total = s.builder.relu(many @ weights + s.fixed(s.random.integers(-99, 99, 37) / 64))
    return [one @ weights, s.builder.quantize_linear(total, *_steps(s, 2, 2**-6, 5, codes))]


@family.add(_ROW, types=FLOAT32)
def integer_matmul_of_extreme_codes(s: Sampler) -> Outputs:
    """Pairs of these products pass int16, in which some dot product instructions add them."""
    b, ends = s.builder, np.array([-128, 127, -128, -127])
    x = b.dequantize_linear(s.given(np.full((6, 72), 255), "uint8"), *_steps(s, 2, 1, 0, "uint8"))
    weights = s.fixed(np.tile(ends, (72, 3)), "int8")
    return b.cast(x @ b.dequantize_linear(weights, *_steps(s, 2, 1, 0, "int8")), "int32")


@family.add(_ROW, types=FLOAT32)
def integer_matmul_of_a_reduced_range(s: Sampler) -> Outputs:
    """Such weights go through 7-bit instructions, but -64 to 64 is one code too many for those."""
    b, codes = s.builder, s.random.integers(-64, 64, (203, 37))
    codes[[0, 77, 202], [36, 5, 0]] = 64, -128, 127
    inputs = s.given(s.array((11, 203), "uint8"), "uint8")
    x = b.dequantize_linear(inputs, *_steps(s, 2, 1, 31, "uint8"))
    weights = b.dequantize_linear(s.fixed(codes, "int8"), *_steps(s, 2, 1, -2, "int8"))
    return b.cast(x @ weights, "int32")


@family.add(_ROW, types=FLOAT32)
def integer_convolutions(s: Sampler) -> Outputs:
    """The padding is the zero point's code, not 0."""
    b = s.builder
    x = _in_steps(s, s.input(2, 3, 13, 10), 2**-5, 120, "uint8")
    for filters, taps, groups, stride in ((20, 3, 1, 2), (20, 3, 20, 1), (11, 1, 1, 1)):
        kernel = _exact_weights(s, (filters, x.shape[1] // groups, taps, taps), 0, "int8")
        bias = s.fixed(s.random.integers(-99, 99, filters) / 64)
        padding, strides = [taps // 2] * 4, (stride, stride)
        y = b.conv2d(x, kernel, bias=bias, padding=padding, strides=strides, groups=groups)
        x = _in_steps(s, b.clamp(y, min_value=-1, max_value=6), 2**-5, 40, "uint8")
    return b.quantize_linear(x, *_steps(s, 4, 2**-5, -50, "int8"))


@family.add(_ROW, types=FLOAT32, data=("mixed", "positive", "zeros"))
def dynamic_quantization(s: Sampler, data: str) -> Outputs:
    """As ONNX's DynamicQuantizeLinear fits its scale and zero point."""
    b, values = s.builder, s.array((19, 70))
    x = s.given({"mixed": values, "positive": np.abs(values) + 1, "zeros": values * 0}[data])
    zero = b.constant(0, "float32")
    low = b.min(b.reduce_min(x, keep_dimensions=True), zero)
    step = (b.max(b.reduce_max(x, keep_dimensions=True), zero) - low) / 255
    scale = b.where(b.equal(step, zero), b.constant(1, "float32"), step)
    zero_point = b.cast(b.round_even(b.clamp(-low / scale, min_value=0, max_value=255)), "uint8")
    rounded = b.dequantize_linear(b.quantize_linear(x, scale, zero_point), scale, zero_point)
    return b.gelu(rounded @ _dequantized(s, "int8", (70, 23), (1, 23)) + s.weight(23))


@family.add(_ROW, types=FLOAT_TYPES, activation=("silu", "hard_swish"))
def gated_feed_forward(s: Sampler, activation: str) -> Outputs:
    b, outputs = s.builder, []
    gate, up = (s.weight(48, 53, terms=12) for _ in range(2))
    for x in (s.input(1, 48), s.input(21, 48)):
        y = x @ gate
        share = b.sigmoid(y) if activation == "silu" else b.hard_sigmoid(y, alpha=1 / 6, beta=0.5)
        outputs.append(y * share * (x @ up) @ s.weight(53, 20, terms=53 * 9))
    return outputs
