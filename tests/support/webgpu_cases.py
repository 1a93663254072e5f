"""Small graphs that each reach one form of a WebGPU kernel, and the kernels that they take."""

from typing import NamedTuple

import numpy as np

from support.webgpu import integers, normal


class Case(NamedTuple):
    kernels: list
    function: object
    arrays: tuple


def blocks(builder, data_type, rows, inner, block, *, scale_type="float32", symmetric=False):
    """`[rows, inner]` from codes, as `MatMulNBits` is imported."""
    grid = (rows, inner // block)
    if data_type == "uint2":
        packed = builder.constant(integers(256, rows, inner // 4, 1, dtype="uint8"))
        shifted = packed / builder.constant(np.array([1, 4, 16, 64], np.uint8))
        four = builder.constant(4, "uint8")
        codes = builder.reshape(shifted - shifted / four * four, [rows, inner])
        high, data_type = 4, "uint8"
    else:
        high = 16 if data_type == "uint4" else 256
        codes = builder.constant(integers(high, rows, inner, dtype="uint8"), data_type)
    zeros = (
        np.full(grid, high // 2, np.uint8) if symmetric else integers(high, *grid, dtype="uint8")
    )
    # Powers of two, so that a float16 weight is exact.
    scales = builder.constant((0.5 ** integers(3, *grid) / high).astype(scale_type))
    weights = builder.dequantize_linear(codes, scales, builder.constant(zeros, data_type))
    return builder.cast(weights, "float32")


def halves(builder, *shape):
    return builder.cast(builder.constant(normal(*shape).astype(np.float16)), "float32")


def int8_weights(builder, shape, axis, *, symmetric=False):
    grid = [size if each == axis else 1 for each, size in enumerate(shape)]
    zeros = integers(1 if symmetric else 9, *grid, dtype="int8")
    return builder.dequantize_linear(
        builder.constant(integers(256, *shape, dtype="int8")),
        builder.constant((0.5 ** integers(3, *grid) / 128).astype(np.float32)),
        builder.constant(zeros),
    )


def coding(builder, x, scale, zero_point):
    ones = np.ones([1] * len(x.shape))
    return (
        builder.constant((ones * scale).astype(np.float32)),
        builder.constant((ones * zero_point).astype(np.uint8)),
    )


def statically_quantized(builder, x):
    parameters = coding(builder, x, 0.03, 120)
    return builder.dequantize_linear(builder.quantize_linear(x, *parameters), *parameters)


def dynamically_quantized(builder, x):
    """As `DynamicQuantizeLinear` is imported."""
    zero, one = builder.constant(0, "float32"), builder.constant(1, "float32")
    low = builder.min(builder.reduce_min(x), zero)
    step = (builder.max(builder.reduce_max(x), zero) - low) / 255
    scale = builder.where(builder.equal(step, zero), one, step)
    zero_point = builder.round_even(builder.clamp(-low / scale, min_value=0, max_value=255))
    parameters = [
        builder.reshape(it, [1] * len(x.shape)) for it in (scale, builder.cast(zero_point, "uint8"))
    ]
    return builder.dequantize_linear(builder.quantize_linear(x, *parameters), *parameters)


def times(weights, *arguments, **options):
    return lambda builder, x: x @ builder.transpose(weights(builder, *arguments, **options))


def gated(builder, x):
    gate = x @ halves(builder, 64, 36)
    return gate * builder.sigmoid(gate) * (x @ builder.constant(normal(64, 36)))


def two_dynamic_layers(builder, x):
    hidden = dynamically_quantized(builder, x) @ int8_weights(builder, (72, 36), 1, symmetric=True)
    return dynamically_quantized(builder, hidden) @ int8_weights(builder, (36, 10), 1)


def integer_convolution(groups, outputs):
    def convolve(builder, codes):
        x = builder.dequantize_linear(codes, *coding(builder, codes, 0.25, 100))
        weights = int8_weights(builder, (outputs, codes.shape[3] // groups, 3, 3), 0)
        y = builder.conv2d(x, weights, groups=groups, padding=[1] * 4, input_layout="nhwc")
        return builder.quantize_linear(y, *coding(builder, y, 1, 120))

    return convolve


def attend(builder, queries, keys, values, mask=None):
    """With the keys' heads repeated for each group, and a causal mask if none is given."""
    (batch, heads, count, _), (_, key_heads, length, _) = queries.shape, keys.shape

    def repeated(x):
        apart = builder.reshape(x, [batch, key_heads, 1, length, x.shape[3]])
        copies = builder.expand(apart, [batch, key_heads, heads // key_heads, length, x.shape[3]])
        return builder.reshape(copies, [batch, heads, length, x.shape[3]])

    if mask is None:
        seen = np.tri(count, length, length - count)
        mask = builder.constant(np.where(seen, 0, -np.inf).astype(np.float32))
    scores = queries @ builder.transpose(repeated(keys), permutation=[0, 1, 3, 2]) * 0.125
    return builder.softmax(scores + mask, 3) @ repeated(values)


def attention_case(kernels, count, length, width, value_width, *, masked=False):
    arrays = normal(2, 4, count, width), normal(2, 2, length, width) + 0.5
    mask = [normal(2, 1, 1, length)] if masked else []
    return Case(kernels, attend, (*arrays, normal(2, 2, length, value_width), *mask))


def rms_norm(builder, x):
    mean = builder.reduce_mean(x * x, axes=[1], keep_dimensions=True)
    return x / builder.sqrt(mean + 1e-6) * builder.constant(normal(x.shape[1]))


def scaled_columns(builder, x):
    """Batch norm of a float16 product, whose factors cannot be folded into the weights."""
    product = x @ halves(builder, 70, 260)
    mean, variance = (builder.constant(it) for it in normal(2, 260) ** 2 + 1)
    return builder.batch_normalization(product, mean, variance)


def embedding(builder, indices):
    return builder.gather(blocks(builder, "uint4", 50, 64, 32), indices)


def bytes_image(channels):
    return (integers(256, 1, 5, 6, channels, dtype="uint8"),)


CASES = {
    "float16 row": Case(["matvec"], times(halves, 35, 131), (normal(1, 131),)),
    "float16 with factors": Case(["matvec"], scaled_columns, (normal(2, 70),)),
    "4-bit rows": Case(
        ["matvec"], times(blocks, "uint4", 36, 192, 32, symmetric=True), (normal(2, 192),)
    ),
    "4-bit tiles": Case(
        ["matmul"], times(blocks, "uint4", 35, 192, 32, scale_type="float16"), (normal(19, 192),)
    ),
    "2-bit row": Case(["matvec"], times(blocks, "uint2", 9, 96, 16), (normal(1, 96),)),
    "8-bit row": Case(["matvec"], times(blocks, "uint8", 9, 96, 48), (normal(1, 96),)),
    "4-bit embedding": Case(["map", "lookup"], embedding, (integers(50, 7),)),
    "gated SiLU": Case(["matvec", "matvec"], gated, (normal(1, 64),)),
    "integer row": Case(
        ["matvec"],
        lambda b, x: statically_quantized(b, x) @ int8_weights(b, (70, 9), 1),
        (normal(1, 70),),
    ),
    "dynamic quantization": Case(
        ["map", "map", "find_range", "matmul", "matmul"], two_dynamic_layers, (normal(20, 72),)
    ),
    "integer groups": Case(["matmul"], integer_convolution(2, 10), bytes_image(6)),
    "integer depthwise": Case(["depthwise"], integer_convolution(8, 8), bytes_image(8)),
    "RMS norm": Case(["normalize"], rms_norm, (normal(3, 70),)),
    "a long cache": attention_case(["attention_few", "attention_merge"], 1, 600, 8, 8, masked=True),
    "a few queries": attention_case(["attention_few"], 3, 50, 6, 10),
    "odd heads": attention_case(["attention"], 40, 45, 6, 10),
    "wide heads": attention_case(["attention"], 17, 20, 136, 8, masked=True),
}
