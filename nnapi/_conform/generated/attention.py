"""Cases for attention and RMS norm, which backends recognise in the operators that spell them."""

import numpy as np

from nnapi import MLOperand
from nnapi._conform.generated.family import FLOAT32, Family, Outputs
from nnapi._conform.generated.samples import Sampler
from nnapi._graph.data_types import FLOAT_TYPES, Shape

family = Family()

_ROW = "subgraph"
# Heads, key heads, queries, keys and width.
_SIZES = [(6, 2, 1, 150, 64), (4, 1, 35, 70, 20), (1, 1, 9, 9, 256), (2, 2, 3, 5, 7)]


def _scores(s: Sampler, sizes: Shape, value_width: int = 0) -> tuple[MLOperand, MLOperand]:
    """Scaled scores, and the values."""
    b, (heads, key_heads, queries, keys, width) = s.builder, sizes

    def repeated(size: int) -> MLOperand:
        grouped = (2, key_heads, heads // key_heads, keys, size)
        return b.reshape(
            b.expand(s.input(2, key_heads, 1, keys, size), grouped), (2, heads, keys, size)
        )

    q = b.transpose(s.input(2, queries, heads, width), permutation=[0, 2, 1, 3])
    k = b.transpose(repeated(width), permutation=[0, 1, 3, 2])
    return (q * 0.5) @ (k * (2 / width**0.5)), repeated(value_width or width)


@family.add(_ROW, types=FLOAT32, sizes=_SIZES)
@family.add(_ROW, types=("float16",), sizes=_SIZES[1:2])
def causal_attention(s: Sampler, sizes: Shape) -> Outputs:
    scores, values = _scores(s, sizes)
    queries, keys = scores.shape[2:]
    mask = s.fixed(np.where(np.tri(queries, keys, keys - queries), 0, -np.inf))
    return s.builder.softmax(scores + mask, 3) @ values


@family.add(_ROW, types=FLOAT32)
def attention_with_a_bias_and_narrower_values(s: Sampler) -> Outputs:
    scores, values = _scores(s, (3, 3, 18, 33, 32), value_width=12)
    return s.builder.softmax(scores + s.input(3, 18, 33) + s.input(2, 1, 1, 33), 3) @ values


@family.add(_ROW, types=FLOAT32, hidden=("infinite", "lowest"))
def attention_with_rows_that_see_nothing(s: Sampler, hidden: str) -> Outputs:
    """After -inf they are NaN, which PyTorch makes zeros. After a number they are uniform."""
    b, (scores, values) = s.builder, _scores(s, (2, 2, 20, 70, 16))
    seen = s.random.random((2, 1, 20, 70)) < 0.5
    seen[0, :, :3], seen[1, :, 5, :66] = False, False
    low = s.fixed(-np.inf if hidden == "infinite" else np.finfo(np.float32).min)
    weights = b.softmax(b.where(s.given(seen, "uint8"), scores, low), 3)
    return b.where(b.is_nan(weights), s.fixed(0), weights) @ values


@family.add(_ROW, types=FLOAT_TYPES)
def rms_norm(s: Sampler) -> Outputs:
    """In float32 between casts, as models have it, since the square of 400 is past float16."""
    b, outputs = s.builder, []
    for shape in ((1, 576), (3, 11, 67)):
        rows = s.array(shape) + 1
        rows.flat[5] = 400
        x = b.cast(s.given(rows), "float32")
        mean = b.reduce_mean(x * x, axes=[len(shape) - 1], keep_dimensions=True)
        outputs.append(b.cast(x / b.sqrt(mean + 1e-5), s.data_type) * s.weight(shape[-1]))
    return outputs
