"""Normalizations and the softmax family."""

import math
from collections.abc import Callable

from nnapi._api.operand import MLOperand
from nnapi._errors import NotSupportedError
from nnapi._onnx.converters.movement import padded_along
from nnapi._onnx.converters.registry import (
    Ints,
    Result,
    UseDefinitionError,
    axes_in,
    axis_in,
    converts,
)
from nnapi._onnx.converters.shapes import merged
from nnapi._onnx.converters.transcendental import log1p
from nnapi._onnx.emitter import Emitter, along

_FLOAT32 = 1  # as a `stash_type`: the precision in which WebNN normalizes
_FLOAT16_MAX = 65504


def log_softmax(b: Emitter, x: MLOperand, axes: Ints) -> MLOperand:
    """The largest term of the sum, 1, is kept apart so that a near-certain result is not 0."""
    axes = axes_in(len(x.shape), axes)
    wide = b.as_type(x, "float32")
    shifted = wide - b.reduce_max(wide, axes=axes, keep_dimensions=True)
    zero = b.constant(0, "float32")
    is_largest = b.equal(shifted, zero)
    ties, others = (
        b.reduce_sum(terms, axes=axes, keep_dimensions=True)
        for terms in (b.cast(is_largest, "float32"), b.where(is_largest, zero, b.exp(shifted)))
    )
    return b.as_type(shifted - log1p(b, others + b.relu(ties - 1)), x.data_type)


def _hardmax(b: Emitter, x: MLOperand, axis: int) -> MLOperand:
    positions = b.positions(x.shape[axis], axis, len(x.shape), "int32")
    return b.cast(b.equal(b.arg_max(x, axis, keep_dimensions=True), positions), x.data_type)


_SOFTMAXES: dict[str, Callable[[Emitter, MLOperand, int], MLOperand]] = {
    "Softmax": Emitter.softmax,
    "LogSoftmax": lambda b, x, axis: log_softmax(b, x, [axis]),
    "Hardmax": _hardmax,
}


@converts(*_SOFTMAXES)
def softmax(b: Emitter, x: MLOperand, *, axis: int | None = None) -> Result:
    rank, function = len(x.shape), _SOFTMAXES[b.node.op]
    if b.node.opset >= 13:
        axis = axis_in(rank, -1 if axis is None else axis)
        if b.node.op == "Softmax" and x.data_type == "float16" and x.shape[axis] <= _FLOAT16_MAX:
            raise UseDefinitionError  # ONNX's float16 results round at each of its steps
        return function(b, x, axis)
    axis = axis_in(rank, 1 if axis is None else axis)  # and all the axes after it
    return b.as_shape(function(b, merged(b, x, axis, rank), axis), x.shape)


@converts("BatchNormalization")
def batch_normalization(
    b: Emitter,
    x: MLOperand,
    scale: MLOperand,
    bias: MLOperand,
    mean: MLOperand,
    variance: MLOperand,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
    spatial: int = 1,
    is_test: int = 1,
) -> list[Result]:
    if not spatial or not is_test:
        raise NotSupportedError("spatial=0 and is_test=0 are not supported")
    image = b.as_shape(x, [*x.shape, 1]) if len(x.shape) == 1 else x
    running: list[Result] = []
    if training_mode:
        wide = b.as_type(image, "float32")
        axes = [0, *range(2, len(image.shape))]
        centred = wide - b.reduce_mean(wide, axes=axes, keep_dimensions=True)
        batch = [b.reduce_mean(it, axes=axes) for it in (wide, centred * centred)]
        for old, new in zip((mean, variance), batch, strict=True):
            running.append(old * momentum + b.as_type(new, old.data_type) * (1 - momentum))
        mean, variance = batch
    operands = (image, scale, bias, mean, variance)
    working = x.data_type if all(it.data_type == x.data_type for it in operands) else "float32"
    image, scale, bias, mean, variance = (b.as_type(it, working) for it in operands)
    result = b.batch_normalization(image, mean, variance, scale=scale, bias=bias, epsilon=epsilon)
    return [b.as_shape(b.as_type(result, x.data_type), x.shape), *running]


@converts("InstanceNormalization")
def instance_normalization(
    b: Emitter, x: MLOperand, scale: MLOperand, bias: MLOperand, *, epsilon: float = 1e-5
) -> Result:
    image = x if len(x.shape) == 4 else b.reshape(x, [*x.shape[:2], 1, math.prod(x.shape[2:])])
    result = b.instance_normalization(image, scale=scale, bias=bias, epsilon=epsilon)
    return b.as_shape(result, x.shape)


def normalize(
    b: Emitter,
    x: MLOperand,
    scale: MLOperand | None,
    bias: MLOperand | None,
    axes: Ints,
    epsilon: float,
) -> MLOperand:
    """A scale or bias that does not lie exactly along the axes is applied afterwards."""
    rank = len(x.shape)
    axes = sorted(axes_in(rank, axes))
    spread = tuple(size if axis in axes else 1 for axis, size in enumerate(x.shape))
    affine = {name: it for name, it in (("scale", scale), ("bias", bias)) if it}
    if all((1,) * (rank - len(it.shape)) + it.shape == spread for it in affine.values()):
        sizes = [x.shape[axis] for axis in axes]
        scale, bias = (it and b.as_shape(it, sizes) for it in (scale, bias))
        return b.layer_normalization(x, scale=scale, bias=bias, axes=axes, epsilon=epsilon)
    result = b.layer_normalization(x, axes=axes, epsilon=epsilon)
    result = result * scale if scale else result
    return result + bias if bias else result


def root_mean_square(b: Emitter, x: MLOperand, axes: Ints, epsilon: float) -> MLOperand:
    """In float32, where the squares of float16 values fit."""
    wide = b.as_type(x, "float32")
    axes = axes_in(len(x.shape), axes)
    return b.sqrt(b.reduce_mean(wide * wide, axes=axes, keep_dimensions=True) + epsilon)


def rms_norm(b: Emitter, x: MLOperand, axes: Ints, epsilon: float) -> MLOperand:
    wide = b.as_type(x, "float32")
    return b.as_type(wide / root_mean_square(b, wide, axes, epsilon), x.data_type)


def _axes_from(x: MLOperand, axis: int) -> Ints:
    return range(axis_in(len(x.shape), axis), len(x.shape))


def _check_stash_type(b: Emitter, stash_type: int) -> None:
    if stash_type != _FLOAT32:
        if b.node.schema:
            raise UseDefinitionError
        raise NotSupportedError(f"stash_type={stash_type} is not supported")


@converts("LayerNormalization")
def layer_normalization(
    b: Emitter,
    x: MLOperand,
    scale: MLOperand,
    bias: MLOperand | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = _FLOAT32,
) -> list[Result]:
    """Before opset 17 it is ONNX Runtime's, where the scale's type may differ from the input's."""
    _check_stash_type(b, stash_type)
    axes = _axes_from(x, axis)
    working = x.data_type if x.data_type == scale.data_type else "float32"
    affine = [it and b.as_type(it, working) for it in (scale, bias)]
    result = normalize(b, b.as_type(x, working), affine[0], affine[1], axes, epsilon)
    if not b.wants(1) and not b.wants(2):
        return [b.as_type(result, scale.data_type)]
    wide = b.as_type(x, "float32")
    mean = b.reduce_mean(wide, axes=axes, keep_dimensions=True)
    deviation = root_mean_square(b, wide - mean, axes, epsilon)
    return [b.as_type(result, scale.data_type), mean, b.reciprocal(deviation)]


@converts("RMSNormalization", "SimplifiedLayerNormalization")
def rms_normalization(
    b: Emitter,
    x: MLOperand,
    scale: MLOperand,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = _FLOAT32,
) -> list[Result]:
    _check_stash_type(b, stash_type)
    axes = _axes_from(x, axis)
    result = b.as_type(rms_norm(b, b.as_type(x, "float32"), axes, epsilon), scale.data_type) * scale
    if not b.wants(1):
        return [result]
    return [result, b.reciprocal(root_mean_square(b, x, axes, epsilon))]


@converts("MeanVarianceNormalization")
def mean_variance_normalization(
    b: Emitter, x: MLOperand, *, axes: Ints = (0, 2, 3), epsilon: float = 1e-9
) -> Result:
    """ONNX's function body is for float32 alone, and its variance cancels."""
    axes = axes_in(len(x.shape), axes or range(len(x.shape)))
    wide = b.as_type(x, "float32")
    centred = wide - b.reduce_mean(wide, axes=axes, keep_dimensions=True)
    return b.as_type(centred / (root_mean_square(b, centred, axes, 0) + epsilon), x.data_type)


@converts("GroupNormalization")
def group_normalization(
    b: Emitter,
    x: MLOperand,
    scale: MLOperand,
    bias: MLOperand,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = _FLOAT32,
) -> Result:
    if b.node.opset < 21 or stash_type != _FLOAT32:
        raise UseDefinitionError
    groups = b.reshape(x, [x.shape[0], num_groups, math.prod(x.shape[1:]) // num_groups])
    normalized = b.reshape(b.layer_normalization(groups, axes=[2], epsilon=epsilon), x.shape)
    channels = along(1, len(x.shape), x.shape[1])
    return normalized * b.reshape(scale, channels) + b.reshape(bias, channels)


@converts("LpNormalization")
def lp_normalization(b: Emitter, x: MLOperand, *, axis: int = -1, p: int = 2) -> Result:
    if p not in (1, 2):
        raise NotSupportedError(f"p={p} is not supported")
    reduce = b.reduce_l1 if p == 1 else b.reduce_l2
    norm = reduce(x, axes=[axis_in(len(x.shape), axis)], keep_dimensions=True)
    zero = b.constant(0, x.data_type)
    return b.where(b.equal(norm, zero), zero, x / norm)


@converts("LRN")
def local_response_normalization(
    b: Emitter,
    x: MLOperand,
    *,
    size: int,
    alpha: float = 1e-4,
    beta: float = 0.75,
    bias: float = 1.0,
) -> Result:
    wide = b.as_type(x, "float32")
    rows = b.reshape(wide * wide, [x.shape[0], 1, x.shape[1], math.prod(x.shape[2:])])
    padded = padded_along(b, rows, 2, (size - 1) // 2, size // 2)
    mean = b.reshape(b.average_pool2d(padded, window_dimensions=[size, 1]), x.shape)
    return b.as_type(wide / b.pow(mean * alpha + bias, b.constant(beta, "float32")), x.data_type)
