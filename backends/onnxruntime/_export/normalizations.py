"""Softmax and the three normalizations."""

import math
from collections.abc import Callable

import numpy as np

from nnapi._graph.data_types import Shape
from nnapi._graph.graph import Node
from nnapi.backends.onnxruntime._export.draft import Symbol, int64s
from nnapi.backends.onnxruntime._export.reductions import LONGEST_NATIVE_SUM, fold_axes


def _or_filled(given: Symbol | None, input: Symbol, shape: Shape, fill: float) -> Symbol:
    return given or input.like(np.full(shape, fill, np.float32))


def _batch(
    node: Node,
    input: Symbol,
    mean: Symbol,
    variance: Symbol,
    scale: Symbol | None = None,
    bias: Symbol | None = None,
) -> Symbol:
    shape, axis = node.outputs[0].shape, node.options["axis"]
    channels = (shape[axis],)
    if axis != 1:
        input = input.reshape([math.prod(shape[:axis]), *channels, -1])
    if not input.is_made_by("Conv"):
        # ONNX Runtime's BatchNormalization folds the mean into its offset, which loses digits to
        # cancellation. So subtract the mean first, unless the whole node will be folded into a
        # convolution.
        input = input - mean.reshape([-1, *[1] * (len(shape) - 2 if axis == 1 else 1)])
        mean = _or_filled(None, input, channels, 0)
    result = input.apply(
        "BatchNormalization",
        _or_filled(scale, input, channels, 1),
        _or_filled(bias, input, channels, 0),
        mean,
        variance,
        epsilon=node.options["epsilon"],
    )
    return result if axis == 1 else result.reshape(shape)


def _normalized(
    x: Symbol,
    shape: Shape,
    axis: int,
    epsilon: float,
    scale: Symbol | None = None,
    bias: Symbol | None = None,
) -> Symbol:
    """Over the axes from `axis` on."""
    count, axes = math.prod(shape[axis:]), range(axis, len(shape))
    if count <= LONGEST_NATIVE_SUM:
        scale = _or_filled(scale, x, shape[axis:], 1)
        return x.apply("LayerNormalization", scale, bias, axis=axis, epsilon=epsilon)
    for _ in ("the mean", "what rounding left of it"):
        x = x - fold_axes(x, "Add", shape, axes) / count
    x = x / (fold_axes(x * x, "Add", shape, axes) / count + epsilon).apply("Sqrt")
    x = x * scale if scale else x
    return x + bias if bias else x


def _instance(
    node: Node, input: Symbol, scale: Symbol | None = None, bias: Symbol | None = None
) -> Symbol:
    """Written as a layer normalization.

    ONNX Runtime's InstanceNormalization takes the mean by a naive running sum. For a nearly
    constant image, the error of that sum swamps the true deviation.
    """
    layout = node.options["layout"]
    shape = tuple([node.outputs[0].shape[layout.index(axis)] for axis in "nchw"])
    result = _normalized(input.relayout(layout, "nchw"), shape, 2, node.options["epsilon"])
    if scale:
        result = result * scale.reshape([-1, 1, 1])
    if bias:
        result = result + bias.reshape([-1, 1, 1])
    return result.relayout("nchw", layout)


def _softmax(node: Node, input: Symbol) -> Symbol:
    shape, axis = node.outputs[0].shape, node.options["axis"]
    if shape[axis] <= LONGEST_NATIVE_SUM:
        return input.apply("Softmax", axis=axis)
    powers = (input - input.apply("ReduceMax", int64s([axis]))).apply("Exp")
    return powers / fold_axes(powers, "Add", shape, [axis])


def _layer(
    node: Node, input: Symbol, scale: Symbol | None = None, bias: Symbol | None = None
) -> Symbol:
    shape, axes, epsilon = node.outputs[0].shape, node.options["axes"], node.options["epsilon"]
    if not axes:  # each element is its own mean
        result = (input - input) / input.like(epsilon).apply("Sqrt") * (scale or 1)
        return result + bias if bias else result
    others = [axis for axis in range(len(shape)) if axis not in axes]
    order = [*others, *axes]
    moved = tuple([shape[axis] for axis in order])
    result = _normalized(input.transpose(order), moved, len(others), epsilon, scale, bias)
    return result.transpose(np.argsort(order).tolist())


TRANSLATIONS: dict[str, Callable[..., Symbol]] = {
    "batch_normalization": _batch,
    "instance_normalization": _instance,
    "layer_normalization": _layer,
    "softmax": _softmax,
}
