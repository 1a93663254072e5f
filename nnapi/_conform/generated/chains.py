"""Cases of several operators, which compilers fuse, fold or reorder."""

import numpy as np

from nnapi import MLOperand
from nnapi._conform.generated.family import FLOAT32, Family, Outputs
from nnapi._conform.generated.samples import Sampler, edge_values
from nnapi._graph.data_types import FLOAT_TYPES

family = Family()

_ROW = "subgraph"
_SAME = (1, 1, 1, 1)


def _activated(s: Sampler, x: MLOperand, activation: str) -> MLOperand:
    options = {"min_value": 0, "max_value": 1.5} if activation == "clamp" else {}
    result: MLOperand = getattr(s.builder, activation)(x, **options)
    return result


def _dense(s: Sampler, x: MLOperand, columns: int) -> MLOperand:
    return x @ s.weight(x.shape[-1], columns, terms=x.shape[-1]) + s.weight(columns)


def _normalized_conv(s: Sampler, x: MLOperand, filters: int, taps: int, groups: int) -> MLOperand:
    depth = x.shape[1] // groups
    kernel = s.weight(filters, depth, taps, taps, terms=depth * taps * taps)
    return s.builder.batch_normalization(
        s.builder.conv2d(x, kernel, padding=[taps // 2] * 4, groups=groups),
        s.weight(filters),
        s.fixed(s.between(0.5, 2, [filters])),
        scale=s.fixed(s.between(0.5, 1, [filters])),
        bias=s.weight(filters),
    )


@family.add(_ROW, types=FLOAT32, rows=(1, 37), activation=("relu", "clamp", "gelu", "sigmoid"))
@family.add(_ROW, types=FLOAT_TYPES, also_variable=True, rows=(70,), activation=("tanh",))
def matmul_with_bias_residual_and_activation(s: Sampler, rows: int, activation: str) -> Outputs:
    return _activated(s, _dense(s, s.input(rows, 45), 53) + s.input(rows, 53), activation)


@family.add(_ROW, types=FLOAT_TYPES, also_variable=True)
def residual_block(s: Sampler) -> Outputs:
    b, x = s.builder, s.input(1, 32, 18, 21)
    inner = b.relu(_normalized_conv(s, x, 32, 3, 1))
    y = b.relu(_normalized_conv(s, inner, 32, 3, 1) + x)
    pooled = b.max_pool2d(y, window_dimensions=(3, 3), strides=(2, 2), padding=_SAME)
    return [inner, pooled, b.reshape(b.average_pool2d(pooled), [1, 32])]


@family.add(_ROW, types=FLOAT32, also_variable=True, activation=("clamp", "hard_swish"))
def inverted_residual_block(s: Sampler, activation: str) -> Outputs:
    x = s.input(2, 12, 13, 10)
    wide = _activated(s, _normalized_conv(s, x, 40, 1, 1), activation)
    wide = _activated(s, _normalized_conv(s, wide, 40, 3, 40), activation)
    gate = s.builder.sigmoid(s.builder.reduce_mean(wide, axes=[2, 3], keep_dimensions=True))
    return _normalized_conv(s, wide * gate, 12, 1, 1) + x


@family.add(_ROW, types=FLOAT_TYPES, also_variable=True, queries=(1, 37))
def attention_block(s: Sampler, queries: int) -> Outputs:
    b, keys, heads, depth = s.builder, 37, 3, 16
    x, memory = s.input(2, queries, heads * depth), s.input(2, keys, heads * depth)

    def by_head(source: MLOperand, order: list[int]) -> MLOperand:
        projected = b.reshape(_dense(s, source, heads * depth), [2, source.shape[1], heads, depth])
        return b.transpose(projected, permutation=order)

    mask = s.given(np.where(np.arange(keys) < [[[[30]]], [[[37]]]], 0, -np.inf))
    scores = by_head(x, [0, 2, 1, 3]) @ by_head(memory, [0, 2, 3, 1]) / (2 * depth**0.5)
    mixed = b.softmax(scores + mask, 3) @ by_head(memory, [0, 2, 1, 3])
    merged = b.reshape(b.transpose(mixed, permutation=[0, 2, 1, 3]), x.shape)
    summed = _dense(s, merged, heads * depth) + x
    return b.layer_normalization(summed, axes=[2], scale=s.weight(48), bias=s.weight(48))


@family.add(_ROW, types=FLOAT32, activation=("relu", "clamp"))
def nan_through_a_fused_activation(s: Sampler, activation: str) -> Outputs:
    image = s.array((1, 16, 5, 6))
    image[0, 3, 2, 4] = np.nan
    x = s.given(image)
    products = [
        s.builder.conv2d(x, s.weight(16, 16, 1, 1, terms=16)),
        s.builder.conv2d(x, s.weight(16, 1, 3, 3, terms=9), groups=16, padding=_SAME),
        s.builder.gemm(s.builder.reshape(x, [16, 30]), s.weight(30, 20, terms=30)),
    ]
    return [_activated(s, product, activation) for product in products]


@family.add(_ROW, types=("float16",))
def rounding_at_each_node(s: Sampler) -> Outputs:
    x, large = s.given(s.array([67], spread=5)), s.fixed(2048)
    return [x + large - large, s.builder.cast(x + large, "float32")]


@family.add(_ROW, types=("int8", "uint32", "int64"))
def wrapping_at_each_node(s: Sampler) -> Outputs:
    x = s.given(edge_values(s.data_type))
    return [(x + x) / 2, 1 / x * x, s.builder.greater(x + 1, x)]


@family.add(_ROW, types=("int8", "int32", "int64"))
def relu_then_clamp(s: Sampler) -> Outputs:
    x = s.builder.relu(s.given(edge_values(s.data_type)))
    return s.builder.clamp(x, min_value=0, max_value=6)


@family.add(_ROW, types=FLOAT_TYPES)
def product_with_a_permuted_batch(s: Sampler) -> Outputs:
    return s.input(33, 6) @ s.builder.transpose(s.input(6, 1, 12, 32), permutation=[1, 2, 0, 3])


@family.add("gemm", types=FLOAT32)
def nan_times_a_beta_of_zero(s: Sampler) -> Outputs:
    return s.builder.gemm(s.input(2, 3), s.input(3, 2), c=s.given(np.array([1, np.nan])), beta=0)


@family.add(_ROW, types=FLOAT32)
def zero_padding_before_a_pool(s: Sampler) -> Outputs:
    """These zeros count, unlike the pool's own padding."""
    x = s.given(-np.abs(s.array((1, 3, 6, 7))))
    pools = s.builder.max_pool2d, s.builder.average_pool2d
    margin = [0, 0, 1, 1]
    return [pool(s.builder.pad(x, margin, margin), window_dimensions=(3, 3)) for pool in pools]


@family.add(_ROW, types=FLOAT32, also_variable=True)
def quantized_weights_and_activations(s: Sampler) -> Outputs:
    b = s.builder
    steps = s.fixed([[1 / 32]]), s.fixed([[128]], "uint8")
    x = b.dequantize_linear(b.quantize_linear(s.input(9, 64), *steps), *steps)
    blocks = s.fixed(s.between(0.001, 0.002, (2, 40))), s.fixed(np.ones((2, 40)), "int8")
    return x @ b.dequantize_linear(s.fixed(s.array((64, 40), "int8"), "int8"), *blocks)


@family.add(_ROW, types=("float32", "uint8"))
def views_of_views(s: Sampler) -> Outputs:
    b = s.builder
    turned = b.transpose(s.input(6, 10, 4), permutation=[2, 0, 1])
    cut = b.slice(b.reverse(b.reshape(turned, [8, 30]), axes=[1]), [1, 2], [6, 27], strides=[2, 3])
    return [cut, b.tile(cut, [2, 1]) + b.expand(s.input(6, 1), [6, 9]), b.identity(cut), cut]


@family.add(_ROW, types=("float16",))
def one_rounding_of_a_product_for_all_readers(s: Sampler) -> Outputs:
    """Whole numbers past 2,048, so that the sums are exact in float32 and not in float16."""
    b = s.builder
    y = s.given(s.random.integers(60, 63, (9, 16))) @ s.fixed(s.random.integers(3, 5, (16, 40)))
    return [b.equal(y, b.relu(y)), b.arg_max(y, 1), b.cast(b.cast(y, "float32"), "int32")]
