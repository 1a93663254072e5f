"""The attention operators that ONNX Runtime's optimiser writes."""

from typing import Any

from nnapi._api.operand import MLOperand
from nnapi._errors import NotSupportedError
from nnapi._onnx.converters.attention import (
    appended,
    attend,
    bias_unless,
    causal_bias,
    join_heads,
    key_positions,
    split_heads,
    total_bias,
)
from nnapi._onnx.converters.integer_products import matmul_to_float
from nnapi._onnx.converters.registry import MICROSOFT, Ints, Result, converts, refuse
from nnapi._onnx.converters.shapes import merged
from nnapi._onnx.emitter import Emitter
from nnapi._onnx.tensor import Tensor


def _padding_bias(b: Emitter, mask: Tensor, batch: int, keys: int, penalty: float) -> MLOperand:
    """A mask with several axes is 0 for hidden keys. A vector starts with where each row's keys
    end, and at twice the batch's length goes on with where they start."""
    values = b.operand(mask)
    if mask.rank == 4:
        raise NotSupportedError("a mask with four axes is not supported")
    if mask.rank in (2, 3):
        if mask.shape[1:] == (1,):  # one value for a whole row hides no key more than another
            return b.constant(0, "float32")
        lined_up = b.reshape(values, [mask.shape[0], 1, *(1, *mask.shape[1:])[-2:]])
        return bias_unless(b, b.greater(lined_up, b.constant(0, mask.data_type)), penalty)
    if mask.shape not in ((batch,), (2 * batch,), (3 * batch + 2,)):
        raise ValueError(f"a mask of {list(mask.shape)} does not fit a batch of {batch}")

    def limits(start: int) -> MLOperand:
        return b.reshape(b.part(values, 0, start, batch), [batch, 1, 1, 1])

    visible = b.lesser(key_positions(b, keys), limits(0))
    if mask.size == 2 * batch:
        visible = b.logical_and(visible, b.greater_or_equal(key_positions(b, keys), limits(batch)))
    return bias_unless(b, visible, penalty)


def _attended(
    b: Emitter,
    qkv: list[MLOperand],
    past: int,
    mask: Tensor | None,
    bias: MLOperand | None,
    *,
    mask_filter_value: float = -10000.0,
    scale: float = 0,
    unidirectional: int = 0,
) -> MLOperand:
    q, k, v = qkv
    (batch, _, queries, _), keys = q.shape, k.shape[2]
    padding = b.once(_padding_bias, mask, batch, keys, mask_filter_value) if mask else None
    causal = b.once(causal_bias, queries, keys, past) if unidirectional and queries > 1 else None
    return join_heads(b, attend(b, q, k, v, total_bias(b, [padding, causal, bias]), scale or None))


def _pieces(b: Emitter, x: MLOperand, sizes: Ints) -> list[MLOperand]:
    return b.split(x, list(sizes), axis=len(x.shape) - 1)


def _unpacked(b: Emitter, x: MLOperand, count: int) -> list[MLOperand]:
    """From `[batch, length, heads, count, head size]` to that many of `[batch, length, width]`."""
    if x.shape[3:4] != (count,) or len(x.shape) != 5:
        raise ValueError(f"{list(x.shape)} does not hold {count} packed tensors")
    return [merged(b, b.part(x, 3, place, 1), 2, 5) for place in range(count)]


@converts(MICROSOFT + "MultiHeadAttention")
def multi_head_attention(
    b: Emitter,
    query: MLOperand,
    key: MLOperand | None = None,
    value: MLOperand | None = None,
    bias: MLOperand | None = None,
    key_padding_mask: Tensor | None = None,
    attention_bias: MLOperand | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    past_sequence_length: Tensor | None = None,
    cache_indirection: Tensor | None = None,
    *,
    num_heads: int,
    mask_filter_value: float = -10000.0,
    scale: float = 0,
    unidirectional: int = 0,
) -> list[Result]:
    refuse(past_sequence_length=past_sequence_length, cache_indirection=cache_indirection)
    if key is None:
        qkv = _unpacked(b, query, 3)
    else:
        qkv = [query, *([key, value] if value else _unpacked(b, key, 2))]
    if bias:  # keys and values that come split into heads have theirs already
        widths = [it.shape[-1] * (num_heads if len(it.shape) == 4 else 1) for it in qkv]
        shifts = zip(qkv, _pieces(b, bias, widths), strict=True)
        qkv = [it if len(it.shape) == 4 else it + shift for it, shift in shifts]
    q, k, v = (it if len(it.shape) == 4 else split_heads(b, it, num_heads) for it in qkv)
    k, v = appended(b, past_key, k), appended(b, past_value, v)
    result = _attended(
        b,
        [q, k, v],
        past_key.shape[2] if past_key else 0,
        key_padding_mask,
        attention_bias,
        mask_filter_value=mask_filter_value,
        scale=scale,
        unidirectional=unidirectional,
    )
    return [result, k, v]


def _self_attention(
    b: Emitter,
    projected: MLOperand,
    mask: Tensor | None,
    past: Tensor | None,
    bias: MLOperand | None,
    *,
    num_heads: int,
    do_rotary: int = 0,
    mask_filter_value: float = -10000.0,
    past_present_share_buffer: int = 0,
    qkv_hidden_sizes: Ints = (),
    rotary_embedding_dim: int = 0,  # concerns `do_rotary` only
    scale: float = 0,
    unidirectional: int = 0,
) -> list[Result]:
    """The past and the present hold the keys and then the values, along a first axis."""
    refuse(do_rotary=do_rotary, past_present_share_buffer=past_present_share_buffer)
    widths = qkv_hidden_sizes or [projected.shape[-1] // 3] * 3
    q, k, v = (split_heads(b, it, num_heads) for it in _pieces(b, projected, widths))
    if past and not past.is_empty:
        cached = (merged(b, it, 0, 2) for it in b.split(b.operand(past), [1, 1]))
        k, v = (b.concat(pair, 2) for pair in zip(cached, (k, v), strict=True))
    result = _attended(
        b,
        [q, k, v],
        k.shape[2] - q.shape[2],
        mask,
        bias,
        mask_filter_value=mask_filter_value,
        scale=scale,
        unidirectional=unidirectional,
    )
    if not b.wants(1):
        return [result]
    return [result, b.concat([b.reshape(it, [1, *it.shape]) for it in (k, v)], 0)]


@converts(MICROSOFT + "Attention", attributes_of=_self_attention)
def attention(
    b: Emitter,
    x: MLOperand,
    weights: MLOperand,
    bias: MLOperand | None = None,
    mask_index: Tensor | None = None,
    past: Tensor | None = None,
    attention_bias: MLOperand | None = None,
    past_sequence_length: Tensor | None = None,  # concerns `past_present_share_buffer` only
    **attributes: Any,
) -> list[Result]:
    projected = x @ weights + bias if bias else x @ weights
    return _self_attention(b, projected, mask_index, past, attention_bias, **attributes)


@converts(MICROSOFT + "QAttention", attributes_of=_self_attention)
def quantized_attention(
    b: Emitter,
    x: MLOperand,
    weights: MLOperand,
    bias: MLOperand,
    x_scale: MLOperand,
    weight_scale: MLOperand,
    mask_index: Tensor | None = None,
    x_zero: Tensor | None = None,
    weight_zero: Tensor | None = None,
    past: Tensor | None = None,
    **attributes: Any,
) -> list[Result]:
    projected = matmul_to_float(b, x, weights, x_scale, weight_scale, x_zero, weight_zero, bias)
    return _self_attention(b, projected, mask_index, past, None, **attributes)
