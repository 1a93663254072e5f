"""Attention: ONNX's operator, and the parts that ONNX Runtime's own ones share with it.

Queries, keys and values are `[batch, heads, length, head size]`. A bias is float32, and
broadcasts to the scores, `[batch, heads, queries, keys]`.
"""

import math
from collections.abc import Iterable
from functools import reduce

from nnapi._api.operand import MLOperand
from nnapi._onnx.converters.movement import padded_along
from nnapi._onnx.converters.registry import Result, UseDefinitionError, converts
from nnapi._onnx.converters.shapes import merged
from nnapi._onnx.emitter import Emitter
from nnapi._onnx.tensor import Tensor

_FLOAT32 = 1  # as a `softmax_precision`


def split_heads(b: Emitter, x: MLOperand, heads: int) -> MLOperand:
    """From `[batch, length, heads * head size]`."""
    if len(x.shape) != 3 or heads < 1 or x.shape[2] % heads:
        raise ValueError(f"{list(x.shape)} cannot be split into {heads} heads")
    return b.permuted(b.reshape(x, [*x.shape[:2], heads, x.shape[2] // heads]), [0, 2, 1, 3])


def join_heads(b: Emitter, x: MLOperand) -> MLOperand:
    return merged(b, b.permuted(x, [0, 2, 1, 3]), 2, 4)


def appended(b: Emitter, past: Tensor | None, new: MLOperand) -> MLOperand:
    return b.concat([b.operand(past), new], 2) if past and not past.is_empty else new


def key_positions(b: Emitter, count: int) -> MLOperand:
    return b.positions(count, 3, 4, "int32")


def query_positions(b: Emitter, count: int, first: MLOperand | int) -> MLOperand:
    """`first` is one position for all, or `[batch, 1, 1, 1]`."""
    return b.positions(count, 2, 4, "int32") + first


def bias_unless(b: Emitter, visible: MLOperand, penalty: float = -math.inf) -> MLOperand:
    return b.where(visible, b.constant(0, "float32"), b.constant(penalty, "float32"))


def window_bias(b: Emitter, queries: MLOperand, keys: int, left: int, right: int) -> MLOperand:
    """Hides the keys that are further than that from each query's position. -1 is no limit."""
    positions, limits = key_positions(b, keys), []
    if left >= 0:
        limits.append(b.greater_or_equal(positions, queries - min(left, 2**30)))
    if right >= 0:
        limits.append(
            b.lesser_or_equal(positions, queries + min(right, 2**30) if right else queries)
        )
    return bias_unless(b, reduce(b.logical_and, limits))


def causal_bias(b: Emitter, queries: int, keys: int, past: int) -> MLOperand:
    return window_bias(b, query_positions(b, queries, past), keys, -1, 0)


def total_bias(b: Emitter, biases: Iterable[MLOperand | None]) -> MLOperand | None:
    given = [b.as_type(bias, "float32") for bias in biases if bias]
    return reduce(b.add, given) if given else None


def _repeated(b: Emitter, x: MLOperand, heads: int) -> MLOperand:
    """Each head of keys or values, once for each of the query heads that share it."""
    batch, groups, *rest = x.shape
    if groups == heads:
        return x
    if heads % groups:
        raise ValueError(f"{heads} query heads cannot share {groups} key heads")
    copies = b.expand(
        b.reshape(x, [batch, groups, 1, *rest]), [batch, groups, heads // groups, *rest]
    )
    return merged(b, copies, 1, 3)


def attend(
    b: Emitter,
    q: MLOperand,
    k: MLOperand,
    v: MLOperand,
    bias: MLOperand | None,
    scale: float | None,
    *,
    softcap: float = 0,
    sinks: MLOperand | None = None,
) -> MLOperand:
    """`softmax(q @ k.T * scale + bias) @ v` in float32, since scores can overflow float16.

    A sink is one more score for each head, which takes its share of the softmax and has no value.
    """
    batch, heads, queries, size = q.shape
    keys, values = (_repeated(b, b.as_type(it, "float32"), heads) for it in (k, v))
    scores = b.as_type(q, "float32") @ b.permuted(keys, [0, 1, 3, 2])
    scores = scores * (size**-0.5 if scale is None else scale)
    if softcap:
        scores = b.tanh(scores / softcap) * softcap
    if bias:
        scores = scores + bias
    if scores.shape != (batch, heads, queries, v.shape[2]) or not k.shape[0] == v.shape[0] == batch:
        shapes = ", ".join(str(list(it.shape)) for it in (q, k, v, bias) if it)
        raise ValueError(f"its queries, keys, values and mask do not fit each other: {shapes}")
    if sinks:
        column = b.reshape(b.as_type(sinks, "float32"), [math.prod(sinks.shape), 1, 1])
        scores = b.concat([scores, b.expand(column, [batch, heads, queries, 1])], 3)
    weights = b.part(b.softmax(scores, 3), 3, 0, v.shape[2])
    return b.as_type(weights @ values, q.data_type)


def _mask_bias(b: Emitter, mask: Tensor, keys: int) -> MLOperand:
    """The keys past the end of a short mask are hidden."""
    operand = b.as_shape(b.operand(mask), (1,) * (4 - mask.rank) + mask.shape)
    bias = bias_unless(b, operand) if mask.data_type == "bool" else b.as_type(operand, "float32")
    return padded_along(b, bias, 3, 0, keys - bias.shape[3], -math.inf)


@converts("Attention")
def attention(
    b: Emitter,
    q: MLOperand,
    k: MLOperand,
    v: MLOperand,
    mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    valid_keys: MLOperand | None = None,
    *,
    is_causal: int = 0,
    kv_num_heads: int = 0,
    left_window_size: int = -1,
    q_num_heads: int = 0,
    qk_matmul_output_mode: int = 0,
    right_window_size: int = -1,
    scale: float | None = None,
    softcap: float = 0,
    softmax_precision: int = _FLOAT32,
) -> list[Result]:
    if b.wants(3) or softmax_precision != _FLOAT32:
        raise UseDefinitionError
    is_split = len(q.shape) == 4
    if not is_split:
        q = split_heads(b, q, q_num_heads)
        k, v = (split_heads(b, it, kv_num_heads) for it in (k, v))
    k, v = appended(b, past_key, k), appended(b, past_value, v)
    queries, keys = q.shape[2], k.shape[2]
    first: MLOperand | int = past_key.shape[2] if past_key else 0
    biases = [b.once(_mask_bias, mask, keys) if mask else None]
    if valid_keys:
        lengths = b.reshape(b.cast(valid_keys, "int32"), [q.shape[0], 1, 1, 1])
        biases.append(bias_unless(b, b.lesser(key_positions(b, keys), lengths)))
        first = first if past_key else lengths - queries
    left, right = left_window_size, 0 if is_causal else right_window_size
    if max(left, right) >= 0:
        positions = b.once(query_positions, queries, first)
        biases.append(b.once(window_bias, positions, keys, left, right))
    bias = total_bias(b, biases)
    result = attend(b, q, k, v, bias, scale, softcap=softcap)
    if bias and (mask or valid_keys or left >= 0):  # a query that sees no key gives zeros
        is_blind = b.once(_hides_every_key, bias)
        result = b.where(is_blind, b.constant(0, result.data_type), result)
    return [result if is_split else join_heads(b, result), k, v]


def _hides_every_key(b: Emitter, bias: MLOperand) -> MLOperand:
    largest = b.reduce_max(bias, axes=[3], keep_dimensions=True)
    return b.equal(largest, b.constant(-math.inf, "float32"))
