"""Rotary position embedding, as ONNX and as ONNX Runtime define it."""

from typing import NamedTuple

from nnapi._api.operand import MLOperand
from nnapi._onnx.converters.attention import join_heads, split_heads
from nnapi._onnx.converters.registry import MICROSOFT, Result, converts, refuse
from nnapi._onnx.emitter import Emitter
from nnapi._onnx.tensor import Tensor


class Angles(NamedTuple):
    """Each is `[batch or 1, length, pairs]`."""

    cos: MLOperand
    sin: MLOperand


def angles_at(b: Emitter, cos: Tensor, sin: Tensor, positions: MLOperand) -> Angles:
    if cos.rank != 2 or cos.shape != sin.shape or len(positions.shape) != 2:
        tables = f"{list(cos.shape)} and {list(sin.shape)}"
        raise ValueError(f"tables of {tables} cannot be read at {list(positions.shape)} positions")
    return Angles(*(b.gather(b.operand(table), positions) for table in (cos, sin)))


def angles_for_ids(b: Emitter, cos: Tensor, sin: Tensor, ids: Tensor, length: int) -> Angles:
    """One id alone is the first position, and the others follow it."""
    positions = b.operand(ids)
    if ids.size == 1:
        b.check_indices(positions, cos.shape[0] - length + 1, from_end=False)
        positions = b.as_shape(positions, [1, 1]) + b.positions(length, 1, 2, positions.data_type)
    else:
        b.check_indices(positions, cos.shape[0], from_end=False)
    return angles_at(b, cos, sin, positions)


def rotated(b: Emitter, x: MLOperand, angles: Angles, interleaved: int, width: int) -> MLOperand:
    """Turns pairs of the first `width` elements of each head in `[batch, heads, length, size]`.

    With the two halves of each pair along an axis, it is `x * cos + reverse(x) * [-sin, sin]`.
    """
    *outer, size = x.shape
    rows, length, pairs = angles.cos.shape
    if width != 2 * pairs or width > size or length != outer[2] or rows not in (1, outer[0]):
        given = list(angles.cos.shape)
        raise ValueError(f"{given} angles cannot turn {width} elements of {list(x.shape)}")
    axis = 4 if interleaved else 3

    def paired(halves: int, count: int) -> list[int]:
        return [count, halves] if interleaved else [halves, count]

    cos, sin = (
        b.reshape(b.as_type(it, "float32"), [rows, 1, length, *paired(1, pairs)]) for it in angles
    )
    signs = b.reshape(b.constant([-1, 1], "float32"), paired(2, 1))
    halves = b.reshape(b.as_type(b.part(x, 3, 0, width), "float32"), [*outer, *paired(2, pairs)])
    turned = halves * cos + b.reverse(halves, axes=[axis]) * signs * sin
    result = b.as_type(b.reshape(turned, [*outer, width]), x.data_type)
    return result if width == size else b.concat([result, b.part(x, 3, width, size - width)], 3)


@converts("RotaryEmbedding")
def rotary_embedding(
    b: Emitter,
    x: MLOperand,
    cos: Tensor,
    sin: Tensor,
    position_ids: Tensor | None = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> MLOperand:
    heads = x if len(x.shape) == 4 else split_heads(b, x, num_heads)
    if position_ids:
        angles = b.once(angles_for_ids, cos, sin, position_ids, heads.shape[2])
    else:
        angles = Angles(b.operand(cos), b.operand(sin))
    result = rotated(b, heads, angles, interleaved, rotary_embedding_dim or heads.shape[3])
    return result if heads is x else join_heads(b, result)


@converts(MICROSOFT + "RotaryEmbedding")
def microsoft_rotary_embedding(
    b: Emitter,
    x: MLOperand,
    position_ids: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    interleaved: int = 0,
    is_packed_batching: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> Result:
    refuse(is_packed_batching=is_packed_batching, scale=scale != 1 and scale)
    return rotary_embedding(
        b,
        x,
        cos,
        sin,
        position_ids,
        interleaved=interleaved,
        num_heads=num_heads or x.shape[-1] // (2 * cos.shape[-1]),
        rotary_embedding_dim=rotary_embedding_dim,
    )
