"""Motifs with quantized weights, and with quantized inputs and results around them."""

from dataclasses import replace

import numpy as np

from nnapi._fuzz.draft import GraphDraft
from nnapi._graph.data_types import Shape, integer_range
from nnapi._graph.graph import Value

_BYTES = ("int8", "uint8")


def quantized_matmul(draft: GraphDraft, data_type: str) -> Value:
    block = draft.pick(16, 32, 32, 64, 128, draft.size(65))
    inner, columns = block * draft.pick(1, 1, 2, 3), draft.size(65)
    shape = (*draft.pick((), (), (2,)), draft.pick(1, 1, draft.size(65)), inner)
    x = _maybe_quantized(draft, draft.input(draft.data(shape, data_type)))
    blocks = draft.pick((1, 1), (columns, 1), *[(columns, inner // block)] * 2)
    if draft.chance():
        weights = _weights(draft, (columns, inner), blocks, data_type)
        weights = draft.apply("transpose", weights, permutation=None)
    else:
        weights = _weights(draft, (inner, columns), blocks[::-1], data_type)
    y = draft.add("matmul", {"a": x, "b": weights})
    draft.nodes[-1] = replace(draft.nodes[-1], may_quantize=draft.chance(0.25))
    if draft.chance():
        y = draft.apply("add", y, draft.operand([columns], data_type))
    return _maybe_quantized(draft, draft.apply("relu", y) if draft.chance(0.3) else y)


def quantized_convolution(draft: GraphDraft, data_type: str) -> Value:
    channels, taps = draft.size(33), draft.pick(1, 3, 3, 2)
    groups = draft.pick(1, 1, channels, draft.regrouped(channels, 2)[0])
    filters = groups * (draft.size(33) if groups == 1 else draft.pick(1, 1, 2))
    image = (draft.pick(1, 1, 2), channels, draft.between(3, 14), draft.between(3, 14))
    x = _maybe_quantized(draft, draft.input(draft.data(image, data_type)))
    blocks = (draft.pick(1, filters), 1, 1, 1)
    weights = _weights(draft, (filters, channels // groups, taps, taps), blocks, data_type)
    y = draft.add(
        "conv2d",
        {"input": x, "filter": weights, **draft.optional(data_type, bias=(filters,))},
        padding=draft.pick(None, [taps // 2] * 4, [draft.between(0, 2) for _ in range(4)]),
        strides=draft.pick(None, None, (2, 2), (1, 2)),
        dilations=None,
        groups=groups,
        input_layout="nchw",
        filter_layout="oihw",
    )
    return _maybe_quantized(draft, draft.apply("relu", y) if draft.chance(0.3) else y)


def long_convolution(draft: GraphDraft, data_type: str) -> Value:
    """Along one axis, as in a vocoder, and large enough for Winograd's method."""
    channels, filters, taps = draft.pick(32, 40, 64), draft.pick(32, 36, 64), draft.between(3, 12)
    x = draft.input(draft.data((1, channels, 1, draft.between(170, 400)), data_type))
    shape = (filters, channels, 1, taps)
    if draft.chance():
        x = _maybe_quantized(draft, x)
        weights = _weights(draft, shape, (filters, 1, 1, 1), data_type)
    else:
        weights = draft.constant(draft.data(shape, data_type, 0.1))
    return draft.add(
        "conv2d",
        {"input": x, "filter": weights, **draft.optional(data_type, bias=(filters,))},
        padding=[0, 0, draft.between(0, taps), draft.between(0, taps)],
        strides=None,
        dilations=(1, draft.pick(1, 1, 2, 3)),
        groups=1,
        input_layout="nchw",
        filter_layout="oihw",
    )


def quantized_embedding(draft: GraphDraft, data_type: str) -> Value:
    """Sometimes tied to the product that follows it."""
    rows, width = draft.pick(5, 33, 300), draft.pick(16, 64, 64, 10, 7)
    blocks = draft.pick((1, 1), (rows, 1), (1, width), (rows, max(width // 16, 1)))
    table = _weights(draft, (rows, width), blocks, data_type)
    indices = draft.input(draft.integers((draft.size(9),), "int32", -rows, rows))
    y = draft.add("gather", {"input": table, "indices": indices}, axis=0)
    if draft.chance():
        return y
    return draft.add("matmul", {"a": y, "b": draft.apply("transpose", table, permutation=None)})


def _weights(draft: GraphDraft, shape: Shape, blocks: Shape, data_type: str) -> Value:
    codes = draft.pick(*_BYTES, "int8", "int4", "uint4", "uint4")
    low, high = integer_range(codes)
    zeros = draft.pick((low, high), [(low + high + 1) // 2] * 2)
    weights = draft.integers(shape, codes, low, high)
    if codes in _BYTES and draft.chance():  # as `reduce_range` makes of trained weights
        bell = np.nan_to_num(draft.data(shape, "float32", draft.pick(8, 18, 30)))
        weights = (bell.clip(-64, 64).round() + (low + high + 1) // 2).astype(codes)
    return draft.apply(
        "dequantize_linear",
        draft.constant(weights, codes),
        draft.constant(draft.positive(blocks, data_type, 0.4 / (high - low))),
        draft.constant(draft.integers(blocks, codes, *zeros), codes),
    )


def _maybe_quantized(draft: GraphDraft, x: Value) -> Value:
    if draft.chance(0.4):
        return x
    ones, codes = (1,) * x.rank, draft.pick(*_BYTES)
    if x.data_type == "float32" and draft.chance(0.3):
        steps = _fitted(draft, x)
    else:
        zero_point = draft.integers(ones, codes, 0, 127)
        steps = (
            draft.parameter(draft.positive(ones, x.data_type, 0.03)),
            draft.parameter(zero_point),
        )
    return draft.apply("dequantize_linear", draft.apply("quantize_linear", x, *steps), *steps)


def _fitted(draft: GraphDraft, x: Value) -> tuple[Value, Value]:
    """The scale and zero point of dynamic quantization."""
    apply, zero = draft.apply, draft.number(0, x)
    low, high = (
        apply(end, apply(f"reduce_{end}", x, axes=None, keep_dimensions=True), zero)
        for end in ("min", "max")
    )
    step = apply("div", apply("sub", high, low), draft.number(255, x))
    scale = apply("where", apply("equal", step, zero), draft.number(1, x), step)
    point = apply("clamp", apply("div", apply("neg", low), scale), min_value=0, max_value=255)
    return scale, apply("cast", apply("round_even", point), data_type="uint8")
