"""GroupQueryAttention, whose cache has a length of its own for each row of the batch."""

from typing import NamedTuple

from nnapi._api.operand import MLOperand
from nnapi._onnx.converters.attention import (
    attend,
    bias_unless,
    join_heads,
    key_positions,
    query_positions,
    split_heads,
    total_bias,
    window_bias,
)
from nnapi._onnx.converters.movement import cropped
from nnapi._onnx.converters.normalization import rms_norm
from nnapi._onnx.converters.registry import MICROSOFT, Ints, Result, converts, refuse
from nnapi._onnx.converters.rotary import Angles, angles_at, angles_for_ids, rotated
from nnapi._onnx.emitter import Emitter
from nnapi._onnx.padding.caches import grown, has_room, next_rows
from nnapi._onnx.padding.call import masked, whole
from nnapi._onnx.sizes import same
from nnapi._onnx.tensor import Tensor


class _Step(NamedTuple):
    """What all the layers of a model have in common."""

    last_keys: Tensor  # [batch]: the position of each row's last token
    batch: int
    queries: int
    capacity: int  # of the cache after this step


def _last_keys(b: Emitter, step: _Step) -> MLOperand:
    last = b.operand(step.last_keys)
    b.check_indices(last, step.capacity, from_end=False)
    return b.reshape(last, [step.batch, 1, 1, 1])


def _positions(b: Emitter, step: _Step) -> MLOperand:
    """Of the new tokens. A row of a first prompt may be short, and is then padded on the right."""
    first = b.relu(b.once(_last_keys, step) - (step.queries - 1))
    return query_positions(b, step.queries, first)


def _angles(b: Emitter, step: _Step, cos: Tensor, sin: Tensor) -> Angles:
    b.check_indices(b.operand(step.last_keys), cos.shape[0], from_end=False)
    return angles_at(b, cos, sin, b.reshape(b.once(_positions, step), [step.batch, step.queries]))


def _bias(b: Emitter, step: _Step, causal: int, window: int) -> MLOperand:
    """A window counts the query's own position."""
    if causal:
        return window_bias(b, b.once(_positions, step), step.capacity, max(window, 0) - 1, 0)
    keys = key_positions(b, step.capacity)
    return bias_unless(b, b.lesser_or_equal(keys, b.once(_last_keys, step)))


def _rows(b: Emitter, step: _Step, length: int) -> MLOperand:
    """Where the new tokens go. Their padding, and a step that is to be refused, spare the past."""
    is_wanted = b.greater_or_equal(b.once(_last_keys, step), b.constant(0, "int32"))
    positions = b.where(is_wanted, b.once(_positions, step), b.constant(-1, "int32"))
    positions = whole(b, masked(b, positions, [2], -1))
    is_spare = b.lesser(positions, b.constant(0, "int32"))
    return b.where(is_spare, next_rows(b, length, step.queries, 2, 4), positions)


def _updated(b: Emitter, step: _Step, past: Tensor | None, new: MLOperand) -> MLOperand:
    if past is None or past.is_empty:
        return cropped(b, new, 2, 0, step.capacity)
    cache, length = b.operand(past), past.shape[2]
    if same(step.capacity, length + step.queries) and has_room(b, cache, new, 2):
        return grown(b, cache, new, 2, b.once(_rows, step, length))
    cache = cropped(b, cache, 2, 0, step.capacity)
    return b.scatter_elements(cache, b.expand(b.once(_positions, step), new.shape), new, axis=2)


@converts(MICROSOFT + "GroupQueryAttention")
def group_query_attention(
    b: Emitter,
    query: MLOperand,
    key: MLOperand | None,
    value: MLOperand | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    seqlens_k: Tensor,
    total_sequence_length: Ints,
    cos_cache: Tensor | None = None,
    sin_cache: Tensor | None = None,
    position_ids: Tensor | None = None,
    attention_bias: MLOperand | None = None,
    head_sink: MLOperand | None = None,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
    q_norm_weight: MLOperand | None = None,
    k_norm_weight: MLOperand | None = None,
    query_seqlens: Tensor | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    causal: int = 1,
    do_rotary: int = 0,
    k_norm_epsilon: float | None = None,
    k_quant_type: str = "NONE",
    kv_cache_bit_width: int = 0,
    local_window_size: int = -1,
    q_norm_epsilon: float | None = None,
    qk_norm_epsilon: float = 1e-6,
    qk_output: int = 0,
    rotary_interleaved: int = 0,
    scale: float = 0,
    sliding_window_cache: int = 0,
    smooth_softmax: int = 0,
    softcap: float = 0,
    v_quant_type: str = "NONE",
) -> list[Result]:
    refuse(
        k_quant_type=k_quant_type != "NONE" and k_quant_type,
        v_quant_type=v_quant_type != "NONE" and v_quant_type,
        kv_cache_bit_width=kv_cache_bit_width,
        k_scale=k_scale,
        v_scale=v_scale,
        qk_output=qk_output,
        query_seqlens=query_seqlens,
        sliding_window_cache=sliding_window_cache,
    )
    [total] = total_sequence_length
    if key and value:
        q = split_heads(b, query, num_heads)
        k, v = (split_heads(b, it, kv_num_heads) for it in (key, value))
    else:
        counts = [num_heads, kv_num_heads, kv_num_heads]
        q, k, v = b.split(split_heads(b, query, sum(counts)), counts, axis=1)
    batch, _, queries, _ = q.shape
    if not k.shape[2] == queries <= total:
        lengths = f"{queries} queries and {k.shape[2]} keys"
        raise ValueError(f"{lengths} do not fit a total_sequence_length of {total}")
    length = past_key.shape[2] if past_key else 0
    capacity = length + queries if total == length + queries else max(total, length)
    step = _Step(seqlens_k, batch, queries, capacity)

    if q_norm_weight:
        q = rms_norm(b, q, [3], q_norm_epsilon or qk_norm_epsilon) * q_norm_weight
    if k_norm_weight:
        k = rms_norm(b, k, [3], k_norm_epsilon or qk_norm_epsilon) * k_norm_weight
    if do_rotary:
        if cos_cache is None or sin_cache is None:
            raise ValueError("do_rotary needs cos_cache and sin_cache")
        if position_ids:
            angles = b.once(angles_for_ids, cos_cache, sin_cache, position_ids, queries)
        else:
            angles = b.once(_angles, step, cos_cache, sin_cache)
        q, k = (rotated(b, it, angles, rotary_interleaved, 2 * cos_cache.shape[1]) for it in (q, k))

    k, v = _updated(b, step, past_key, k), _updated(b, step, past_value, v)
    given = attention_bias and cropped(b, attention_bias, 3, 0, capacity)
    bias = total_bias(b, [b.once(_bias, step, causal, local_window_size), given])
    sinks = head_sink or (b.constant(0, "float32") if smooth_softmax == 1 else None)
    result = attend(b, q, k, v, bias, scale or None, softcap=softcap, sinks=sinks)
    return [join_heads(b, result), k, v]
