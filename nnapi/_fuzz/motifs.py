"""Patterns that have kernels of their own, and that single random nodes would hardly ever form."""

import math

import numpy as np

from nnapi._fuzz.draft import GraphDraft
from nnapi._fuzz.quantized import (
    long_convolution,
    quantized_convolution,
    quantized_embedding,
    quantized_matmul,
)
from nnapi._graph.graph import Value


def attention(draft: GraphDraft, data_type: str) -> Value:
    batch, key_heads, group = draft.between(1, 2), draft.between(1, 2), draft.pick(1, 1, 2, 3)
    queries, keys = draft.pick(1, 1, 3, 9, 33, 40), draft.size(130)
    width, heads = draft.pick(4, 8, 12, 32, 64, 7, 80, 256), key_heads * group

    def by_head(length: int, count: int, size: int) -> Value:
        x = draft.input(draft.data((batch, length, count, size), data_type, size**-0.25))
        x = draft.apply("transpose", x, permutation=(0, 2, 1, 3))
        if count < heads:
            x = draft.apply("reshape", x, new_shape=(batch, count, 1, length, size))
            x = draft.apply("expand", x, new_shape=(batch, count, group, length, size))
            x = draft.apply("reshape", x, new_shape=(batch, heads, length, size))
        return x

    def maybe_scaled(x: Value) -> Value:
        scale = draft.constant(draft.positive((), data_type))
        return draft.apply(draft.pick("mul", "div"), x, scale) if draft.chance(0.35) else x

    k = draft.apply("transpose", by_head(keys, key_heads, width), permutation=(0, 1, 3, 2))
    scores = draft.apply("matmul", maybe_scaled(by_head(queries, heads, width)), maybe_scaled(k))
    scores = maybe_scaled(scores)
    for _ in range(draft.pick(0, 1, 1, 1, 2)):
        scores = _masked(draft, scores)
    weights = draft.apply("softmax", scores, axis=3)
    if draft.chance(0.3):
        is_nan = draft.apply("is_nan", weights)
        weights = draft.apply("where", is_nan, draft.number(0, weights), weights)
    values = by_head(keys, key_heads, draft.pick(width, width, 12))
    return draft.add("matmul", {"a": weights, "b": values})


def _masked(draft: GraphDraft, scores: Value) -> Value:
    shape, data_type = draft.broadcastable(scores.shape), scores.data_type
    if draft.chance(0.4):
        return draft.apply("add", scores, draft.operand(shape, data_type))
    queries, keys = scores.shape[2:]
    seen = np.tri(queries, keys, max(keys - queries, 0), np.uint8)
    low = draft.pick(-math.inf, float(np.finfo(data_type).min))
    if draft.chance():
        return draft.apply("add", scores, draft.parameter(np.where(seen, 0, low).astype(data_type)))
    return draft.apply("where", draft.parameter(seen), scores, draft.number(low, scores))


def rms_norm(draft: GraphDraft, data_type: str) -> Value:
    x = draft.input(draft.data(draft.shape(draft.between(1, 3)), data_type))
    wide = draft.apply("cast", x, data_type="float32") if draft.chance() else x
    squares = draft.apply(*draft.pick(("mul", wide, wide), ("pow", wide, draft.number(2, wide))))
    axes = draft.pick(*[(x.rank - 1,)] * 3, draft.axes(x.rank))
    mean = draft.apply("reduce_mean", squares, axes=axes, keep_dimensions=True)
    root = draft.apply("sqrt", draft.apply("add", mean, draft.number(1e-3, wide)))
    if draft.chance():
        normalized = draft.apply("div", wide, root)
    else:
        normalized = draft.apply("mul", wide, draft.apply("reciprocal", root))
    if normalized.data_type != data_type:
        normalized = draft.apply("cast", normalized, data_type=data_type)
    scale = draft.operand(draft.pick(x.shape[-1:], draft.broadcastable(x.shape)), data_type)
    return draft.add("mul", {"a": normalized, "b": scale})


def gated_product(draft: GraphDraft, data_type: str) -> Value:
    x = draft.input(draft.data(draft.shape(2), data_type))
    shape = (x.shape[1], draft.size(65))
    y, gate = (draft.apply("matmul", x, draft.operand(shape, data_type, 0.2)) for _ in range(2))
    activated = draft.pick("sigmoid", "hard_swish")
    share = draft.apply(activated, y)
    y = draft.apply("mul", y, share) if activated == "sigmoid" else share
    return draft.add("mul", {"a": y, "b": gate})


def wide_convolution(draft: GraphDraft, data_type: str) -> Value:
    """Large enough for Winograd's method, and for several tiles and threads."""
    layout, channels = draft.pick("nchw", "nhwc"), draft.pick(32, 32, 36, 48)
    sizes = {"n": draft.pick(1, 1, 2), "c": channels, **{it: draft.between(7, 29) for it in "hw"}}
    x = draft.input(draft.data(tuple([sizes[axis] for axis in layout]), data_type))
    draft.values.append(x)  # for a residual to find
    filters = draft.pick(channels, channels, 32, 44)
    weights = draft.constant(draft.data((filters, channels, 3, 3), data_type, 0.06))
    return draft.add(
        "conv2d",
        {"input": x, "filter": weights, **draft.optional(data_type, bias=(filters,))},
        padding=draft.pick((1, 1, 1, 1), [draft.between(0, 2) for _ in range(4)]),
        strides=None,
        dilations=None,
        groups=1,
        input_layout=layout,
        filter_layout="oihw",
    )


MOTIFS = (
    *(attention, attention, wide_convolution, wide_convolution, rms_norm, gated_product),
    *(quantized_matmul, quantized_matmul, quantized_convolution, quantized_embedding),
    *(quantized_matmul, long_convolution),
)
