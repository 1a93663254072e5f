"""Rules for element-wise operators, reductions, normalizations and products."""

import math
from collections.abc import Sequence

from nnapi._api.operand import MLOperand
from nnapi._graph.operators import elementwise
from nnapi._onnx.emitter import along
from nnapi._onnx.operand import own
from nnapi._onnx.padding.call import PaddedCall, Rule, agreed, masked, varying_axes
from nnapi._onnx.padding.zeros import zeroed
from nnapi._onnx.sizes import common_shape, same, varies

# What the padding must hold so as to change no result.
_NEUTRAL = {
    **dict.fromkeys(("reduce_l1", "reduce_l2", "reduce_log_sum", "reduce_mean"), 0),
    **dict.fromkeys(("reduce_sum", "reduce_sum_square"), 0),
    **dict.fromkeys(("arg_max", "reduce_log_sum_exp", "reduce_max"), -math.inf),
    **dict.fromkeys(("arg_min", "reduce_min"), math.inf),
    "reduce_product": 1,
}


def aligned(own: Sequence[int], shape: Sequence[int]) -> list[int]:
    """An operand's shape, in the terms of one that it broadcasts to."""
    pairs = zip(own, shape[len(shape) - len(own) :], strict=True)
    return [it if same(size, it) or (not same(size, 1) and size == it) else 1 for size, it in pairs]


def _elementwise(call: PaddedCall) -> list[MLOperand]:
    shape = common_shape(*(it.shape for it in call.operands.values()))
    fitted = {
        name: call.fitted(name, aligned(it.shape, shape)) for name, it in call.operands.items()
    }
    return call.record(shape, **fitted)


def _quantization(call: PaddedCall) -> list[MLOperand]:
    """Blocks along a padded axis would be of the wrong length."""
    shape, blocks = call.first.shape, call.operands["scale"].shape
    pairs = zip(shape, blocks, strict=True)
    is_safe = all(not varies(*it) or same(it[1], 1) or same(*it) for it in pairs)
    return call.record(shape) if is_safe else call.pinned()


def _independent(call: PaddedCall) -> list[MLOperand]:
    """No element of the result reads the padding."""
    return call.pinned() if call.others_vary() else call.record(call.first.shape)


def _batch_normalization(call: PaddedCall) -> list[MLOperand]:
    return call.pinned() if varies(call.first.shape[call.options["axis"]]) else _independent(call)


def _reduction(call: PaddedCall) -> list[MLOperand]:
    b, x, keeps = call.b, call.first, call.options["keep_dimensions"]
    axes = [call.options["axis"]] if "axis" in call.options else call.options["axes"]
    axes = range(len(x.shape)) if axes is None else [int(it) for it in axes]
    if call.op == "reduce_mean" and varying_axes(x, axes):
        total = b.reduce_sum(b.as_type(x, "float32"), axes=axes, keep_dimensions=keeps)
        return [b.as_type(total / math.prod(x.shape[axis] for axis in axes), x.data_type)]
    shape = [1 if at in axes else it for at, it in enumerate(x.shape) if keeps or at not in axes]
    return call.record(shape, input=masked(b, x, axes, _NEUTRAL[call.op]))


def _softmax(call: PaddedCall) -> list[MLOperand]:
    x = masked(call.b, call.first, [call.options["axis"]], -math.inf)
    [result], axis = call.record(x.shape, input=x), call.options["axis"]
    call.b.zero_padded[own(result).value] = axis, x.shape[axis]
    return [result]


def _cumulative_sum(call: PaddedCall) -> list[MLOperand]:
    x = masked(call.b, call.first, [call.options["axis"]] if call.options["reversed"] else [], 0)
    return call.record(x.shape, input=x)


def _normalization(call: PaddedCall) -> list[MLOperand]:
    b, x, rank = call.b, call.first, len(call.first.shape)
    if call.op == "layer_normalization":
        axes = range(1, rank) if call.options["axes"] is None else call.options["axes"]
        affine_shape = [size if axis in axes else 1 for axis, size in enumerate(x.shape)]
    else:
        channels, *axes = map(call.options["layout"].index, "chw")
        affine_shape = along(channels, rank, x.shape[channels])
    if list(axes) != sorted(axes) or (len(call.operands) > 1 and varies(*affine_shape)):
        return call.pinned()
    if not varying_axes(x, axes):
        return _independent(call)
    wide = b.as_type(x, "float32")
    centred = wide - b.reduce_mean(wide, axes=axes, keep_dimensions=True)
    variance = b.reduce_mean(centred * centred, axes=axes, keep_dimensions=True)
    result = centred * b.reciprocal(b.sqrt(variance + call.options["epsilon"]))
    for name, combine in (("scale", b.mul), ("bias", b.add)):
        if term := call.operands.get(name):
            result = combine(result, b.reshape(b.as_type(term, "float32"), affine_shape))
    return [b.as_type(result, x.data_type)]


def _matmul(call: PaddedCall) -> list[MLOperand]:
    (*left, rows, depth), (*right, other, columns) = (it.shape for it in call.operands.values())
    batch, [depth] = common_shape(left, right), agreed([depth], [other])
    # Both sides, since zero times a NaN in the other's padding is not zero.
    for name, axis in (("a", len(left) + 1), ("b", len(right))):
        call.operands[name] = zeroed(call.b, call.operands[name], axis)
    a = call.fitted("a", [*aligned(left, batch), rows, depth])
    b = call.fitted("b", [*aligned(right, batch), depth, columns])
    return call.record([*batch, rows, columns], a=a, b=b)


def _gemm(call: PaddedCall) -> list[MLOperand]:
    b, options = call.b, call.options
    left, right = (
        b.transpose(call.operands[it]) if options[f"{it}_transpose"] else call.operands[it]
        for it in "ab"
    )
    result = left @ right if options["alpha"] == 1 else left @ right * options["alpha"]
    if addend := call.operands.get("c"):
        result += addend if options["beta"] == 1 else addend * options["beta"]
    return [result]


RULES: dict[str, Rule] = {
    **dict.fromkeys(elementwise.OPERATORS, _elementwise),
    **dict.fromkeys(("dequantize_linear", "quantize_linear"), _quantization),
    **dict.fromkeys(_NEUTRAL, _reduction),
    **dict.fromkeys(("instance_normalization", "layer_normalization"), _normalization),
    "batch_normalization": _batch_normalization,
    "cumulative_sum": _cumulative_sum,
    "gemm": _gemm,
    "matmul": _matmul,
    "softmax": _softmax,
    "triangular": _independent,
}
