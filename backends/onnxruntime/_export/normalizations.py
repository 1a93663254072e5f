"""Softmax and the three normalizations."""

import math
from collections.abc import Callable

import numpy as np

from nnapi._graph.data_types import Shape
from nnapi._graph.graph import Node
from nnapi.backends.onnxruntime._export.draft import Tensor


def _or_filled(given: Tensor | None, input: Tensor, shape: Shape, fill: float) -> Tensor:
    return given or input.like(np.full(shape, fill, np.float32))


def _batch(
    node: Node,
    input: Tensor,
    mean: Tensor,
    variance: Tensor,
    scale: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    shape, axis = node.outputs[0].shape, node.options["axis"]
    channels = (shape[axis],)
    if axis != 1:
        input = input.reshape([math.prod(shape[:axis]), *channels, -1])
    if not input.is_made_by("Conv"):
        # The kernel folds the mean into its offset, which loses digits. That is worth it only
        # where the whole node then folds into a convolution.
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


def _instance(
    node: Node, input: Tensor, scale: Tensor | None = None, bias: Tensor | None = None
) -> Tensor:
    layout = node.options["layout"]
    channels = (node.outputs[0].shape[layout.index("c")],)
    result = input.relayout(layout, "nchw").apply(
        "InstanceNormalization",
        _or_filled(scale, input, channels, 1),
        _or_filled(bias, input, channels, 0),
        epsilon=node.options["epsilon"],
    )
    return result.relayout("nchw", layout)


def _layer(
    node: Node, input: Tensor, scale: Tensor | None = None, bias: Tensor | None = None
) -> Tensor:
    shape, axes, epsilon = node.outputs[0].shape, node.options["axes"], node.options["epsilon"]
    scale = _or_filled(scale, input, tuple(shape[axis] for axis in axes), 1)
    if not axes:  # each element is its own mean
        result = (input - input) / input.like(epsilon).apply("Sqrt") * scale
        return result + bias if bias else result
    others = [axis for axis in range(len(shape)) if axis not in axes]
    order = [*others, *axes]
    result = input.transpose(order).apply(
        "LayerNormalization", scale, bias, axis=len(others), epsilon=epsilon
    )
    return result.transpose(np.argsort(order).tolist())


TRANSLATIONS: dict[str, Callable[..., Tensor]] = {
    "batch_normalization": _batch,
    "instance_normalization": _instance,
    "layer_normalization": _layer,
    "softmax": lambda node, input: input.apply("Softmax", axis=node.options["axis"]),
}
