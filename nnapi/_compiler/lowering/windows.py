"""Convolutions, pools and resampling. Kernels work channels-last, whatever the graph's layout."""

from typing import Any, Literal

import numpy as np

from nnapi._compiler.expression import apply, load
from nnapi._compiler.lowering.emitter import Operands, Result, Rule, StepEmitter, along
from nnapi._compiler.lowering.indexing import gather_along
from nnapi._compiler.lowering.matrices import matmul
from nnapi._compiler.lowering.reductions import reduce
from nnapi._compiler.program import Conv, Epilogue, Pool
from nnapi._compiler.view import View
from nnapi._graph.data_types import FLOAT_TYPES, Shape


def _relayout(view: View, source: str, target: str) -> View:
    return view.permute([source.index(axis) for axis in target])


def _channels_last(emitter: StepEmitter, view: View, layout: str) -> tuple[View, Shape]:
    """The image for a kernel, and the shape of the kernel's output."""
    image = emitter.dense(_relayout(emitter.widen(view), layout, "nhwc"))
    return image, tuple([emitter.output_shape[layout.index(axis)] for axis in "nhwc"])


def _placement(emitter: StepEmitter) -> dict[str, Any]:
    options = emitter.options
    top_left = options["padding"][::2]
    return {"strides": options["strides"], "dilations": options["dilations"], "padding": top_left}


def _convolution(emitter: StepEmitter, operands: Operands) -> Result:
    options = emitter.options
    layout, groups = options["input_layout"], options["groups"]
    transposed = emitter.node.op == "conv_transpose2d"
    image, shape = _channels_last(emitter, operands["input"], layout)
    kernel = _relayout(emitter.widen(operands["filter"]), options["filter_layout"], "hwio")
    bias = emitter.dense(emitter.widen(operands["bias"])) if "bias" in operands else None
    height, width, inputs, outputs = kernel.shape
    if transposed:  # its filter holds the groups along the input channels
        by_group = emitter.reshape(kernel, (height, width, groups, inputs // groups, outputs))
        regrouped = (height, width, inputs // groups, groups * outputs)
        kernel = emitter.reshape(by_group.permute((0, 1, 3, 2, 4)), regrouped)

    is_pointwise = (height, width, groups, *options["strides"]) == (1,) * 5
    if is_pointwise and not any(options["padding"]) and shape[:3] == image.shape[:3]:
        output = matmul(emitter, image, kernel, bias)
    else:
        output = emitter.emit(
            Conv,
            View.new("float32", shape),
            input=image,
            filter=emitter.dense(kernel),
            groups=groups,
            transposed=transposed,
            epilogue=Epilogue(bias=bias),
            **_placement(emitter),
        )
    return _relayout(output, "nhwc", layout)


def _pool(emitter: StepEmitter, kind: Literal["max", "mean", "sum"], view: View) -> View:
    options = emitter.options
    layout, window = options["layout"], options["window_dimensions"]
    axes = [layout.index("h"), layout.index("w")]
    is_global = window == tuple([view.shape[axis] for axis in axes])
    if is_global and not any(options["padding"]) and options["dilations"] == (1, 1):
        return reduce(emitter, kind, view, axes)
    image, shape = _channels_last(emitter, view, layout)
    output = View.new(image.data_type, shape)
    emitter.emit(Pool, output, kind=kind, input=image, window=window, **_placement(emitter))
    return _relayout(output, "nhwc", layout)


def _l2_pool(emitter: StepEmitter, operands: Operands) -> Result:
    x = load(operands["input"])
    return apply("sqrt", load(_pool(emitter, "sum", emitter.map(x * x))))


def _resample_axis(emitter: StepEmitter, view: View, axis: int) -> View:
    size, new_size = view.shape[axis], emitter.output_shape[axis]
    # Source coordinates as exact fractions, so that ties fall as the specification says.
    denominator = 2 * new_size
    centres = (2 * np.arange(new_size, dtype=np.int64) + 1) * size - new_size
    numerators = centres.clip(0, (size - 1) * denominator)

    def slices_at(positions: Any) -> View:
        return gather_along(emitter, view, axis, View.holding(positions.astype(np.int32)))

    if emitter.options["mode"] == "nearest-neighbor":
        return slices_at(-((new_size - numerators) // denominator))
    low, high = slices_at(numerators // denominator), slices_at(-(-numerators // denominator))
    fractions = numerators % denominator / denominator
    far, near = (
        load(along(View.holding(weights.astype(np.float32)), axis, 4))
        for weights in (fractions, 1 - fractions)
    )
    return emitter.map(load(low) * near + load(high) * far)


def _resample(emitter: StepEmitter, operands: Operands) -> Result:
    view = operands["input"]
    rounds = emitter.options["mode"] == "linear" and view.data_type not in FLOAT_TYPES
    if rounds:
        view = emitter.map(load(view), "float32")
    for axis in reversed(emitter.options["axes"]):
        if view.shape[axis] != emitter.output_shape[axis]:
            view = _resample_axis(emitter, view, axis)
    return apply("round_even", load(view)) if rounds else view


RULES: dict[str, Rule] = {
    "conv2d": _convolution,
    "conv_transpose2d": _convolution,
    "average_pool2d": lambda emitter, operands: _pool(emitter, "mean", operands["input"]),
    "max_pool2d": lambda emitter, operands: _pool(emitter, "max", operands["input"]),
    "l2_pool2d": _l2_pool,
    "resample2d": _resample,
}
