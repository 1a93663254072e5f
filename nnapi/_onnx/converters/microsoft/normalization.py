"""Layer normalizations of a sum: with a residual, or of embeddings."""

from functools import reduce

import numpy as np

from nnapi._api.operand import MLOperand
from nnapi._onnx.converters.normalization import normalize, rms_norm
from nnapi._onnx.converters.quantization import dequantize
from nnapi._onnx.converters.registry import MICROSOFT, Result, converts, refuse
from nnapi._onnx.emitter import Emitter
from nnapi._onnx.tensor import Tensor


def _wide_sum(b: Emitter, *terms: MLOperand | None) -> MLOperand:
    return reduce(b.add, [b.as_type(term, "float32") for term in terms if term])


def _layer_norm(
    b: Emitter, wide: MLOperand, scale: MLOperand, bias: MLOperand | None, epsilon: float
) -> MLOperand:
    factor, shift = b.as_type(scale, "float32"), bias and b.as_type(bias, "float32")
    return b.as_type(normalize(b, wide, factor, shift, [-1], epsilon), scale.data_type)


def _with_sum(b: Emitter, result: MLOperand, wide: MLOperand) -> list[Result]:
    """The second and third outputs are statistics for training, which no kernel fills in."""
    refuse(mean=b.wants(1), inv_std_var=b.wants(2))
    return [result, result, result, b.as_type(wide, result.data_type)]


@converts(MICROSOFT + "SkipLayerNormalization")
def skip_layer_norm(
    b: Emitter,
    x: MLOperand,
    skip: MLOperand,
    gamma: MLOperand,
    beta: MLOperand | None = None,
    bias: MLOperand | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Result]:
    wide = _wide_sum(b, x, bias, skip)  # in the order in which a product's epilogue adds them
    return _with_sum(b, _layer_norm(b, wide, gamma, beta, epsilon), wide)


@converts(MICROSOFT + "SkipSimplifiedLayerNormalization")
def skip_rms_norm(
    b: Emitter,
    x: MLOperand,
    skip: MLOperand,
    gamma: MLOperand,
    bias: MLOperand | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Result]:
    wide = _wide_sum(b, x, bias, skip)
    result = rms_norm(b, wide, [-1], epsilon) * b.as_type(gamma, "float32")
    return _with_sum(b, b.as_type(result, x.data_type), wide)


@converts(MICROSOFT + "EmbedLayerNormalization")
def embed_layer_norm(
    b: Emitter,
    input_ids: MLOperand,
    segment_ids: MLOperand | None,
    words: MLOperand,
    positions: MLOperand,
    segments: MLOperand | None,
    gamma: MLOperand,
    beta: MLOperand | None,
    mask: MLOperand | None = None,
    position_ids: MLOperand | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,  # concerns shape inference only
) -> list[Result]:
    """The second output counts each row's tokens, so padding must be on the right."""
    batch, length = input_ids.shape
    places = position_ids or b.positions(length, 1, 2, "int32")
    rows = []
    for table, ids in ((words, input_ids), (positions, places), (segments, segment_ids)):
        if table and ids:
            b.check_indices(ids, table.shape[0], from_end=False)
            rows.append(b.gather(table, ids))
    wide = _wide_sum(b, *rows)
    counts: Result = np.zeros(batch, np.int32)
    if mask:
        is_token = b.equal(mask, b.constant(1, mask.data_type))
        counts = b.reduce_sum(b.cast(is_token, "int32"), axes=[1])
    return [_layer_norm(b, wide, gamma, beta, epsilon), counts, b.as_type(wide, gamma.data_type)]


@converts(MICROSOFT + "QEmbedLayerNormalization")
def quantized_embed_layer_norm(
    b: Emitter, *inputs: Tensor | None, epsilon: float = 1e-12
) -> list[Result]:
    """After the ids come five quantized tensors, the mask, their scales and their zero points."""
    input_ids, segment_ids, *codes, mask = (b.operand(it) if it else None for it in inputs[:8])
    words, positions, segments, gamma, beta = (
        dequantize(b, table, b.operand(scale), zero) if table and scale else None
        for table, scale, zero in zip(codes, inputs[8:13], inputs[13:], strict=True)
    )
    if not (input_ids and words and positions and gamma):
        raise ValueError("it lacks its ids, an embedding, gamma or a scale")
    tables = (words, positions, segments, gamma, beta)
    return embed_layer_norm(b, input_ids, segment_ids, *tables, mask, epsilon=epsilon)
