"""Graphs with ragged edges for the product on subgroup matrices, each in a form of its own."""

import numpy as np

from support.webgpu import integers, normal
from support.webgpu_cases import (
    blocks,
    coding,
    dynamically_quantized,
    int8_weights,
    statically_quantized,
)


def half(*shape, divisor=1):
    return (normal(*shape) / divisor).astype(np.float16)


def two_layers(builder, x):
    weights, bias = builder.constant(half(72, 300, divisor=8)), builder.constant(half(300))
    hidden = builder.gelu(x @ weights + bias)
    return builder.layer_normalization(hidden @ builder.constant(half(300, 72, divisor=16)) + x)


def convolutions(builder, x):
    for shape in [(40, 3, 3, 3), (136, 40, 3, 3)]:
        filters = builder.constant(half(*shape, divisor=8))
        x = builder.relu(builder.conv2d(x, filters, padding=[1, 1, 0, 2], input_layout="nhwc"))
    return x


def four_bits(builder, x):
    weights = blocks(builder, "uint4", 139, 160, 32, scale_type="float16")
    return x @ builder.transpose(builder.cast(weights, "float16"))


def two_integer_layers(builder, x):
    hidden = statically_quantized(builder, x) @ int8_weights(builder, (70, 140), 1, symmetric=True)
    second = int8_weights(builder, (140, 19), 1, symmetric=True)
    return dynamically_quantized(builder, hidden) @ second


def integer_convolution(builder, codes):
    x = builder.dequantize_linear(codes, *coding(builder, codes, 0.25, 100))
    weights = int8_weights(builder, (20, 12, 3, 3), 0, symmetric=True)
    return builder.conv2d(x, weights, padding=[1] * 4, input_layout="nhwc")


def attention(builder, q, k, v, mask=None):
    """Pairs of heads share their keys and values. With no mask it is causal."""
    (batch, heads, queries, width), keys = q.shape, k.shape[3]
    k, v = (
        builder.reshape(
            builder.expand(it, (batch, heads // 2, 2, *it.shape[3:])),
            (batch, heads, keys, it.shape[4]),
        )
        for it in (k, v)
    )
    if mask is None:
        seen = np.tri(queries, keys, keys - queries)
        mask = builder.constant(np.where(seen, 0, -np.inf).astype(np.float16))
    scores = q @ builder.transpose(k, permutation=[0, 1, 3, 2]) * width**-0.5
    return builder.softmax(scores + mask, 3) @ v


def heads(queries, keys, width, value_width):
    return (
        half(2, 4, queries, width),
        half(2, 2, 1, keys, width),
        half(2, 2, 1, keys, value_width)[::-1].copy(),
    )


ATTENTION_CASES = {
    "causal": (attention, *heads(70, 150, 24, 24)),
    "masked, with odd widths": (attention, *heads(17, 67, 7, 13), half(2, 1, 17, 67)),
}
MATRIX_CASES = {
    "two inputs": (lambda b, x, y: x @ y, half(2, 131, 75), half(2, 75, 133)),
    "two aligned inputs": (lambda b, x, y: x @ y, half(140, 104), half(104, 136)),
    "two layers": (two_layers, half(131, 72)),
    "convolutions": (convolutions, half(2, 9, 8, 3)),
    "4 bits": (four_bits, half(131, 160)),
    "integers": (two_integer_layers, normal(131, 70)),
    "integer convolution": (integer_convolution, integers(256, 1, 13, 11, 12, dtype="uint8")),
}
