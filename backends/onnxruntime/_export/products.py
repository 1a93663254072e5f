"""Matrix products and convolutions."""

from collections.abc import Callable
from typing import Any

from nnapi._graph.graph import Node
from nnapi.backends.onnxruntime._export.draft import Symbol


def _gemm(node: Node, a: Symbol, b: Symbol, c: Symbol | None = None) -> Symbol:
    options = node.options
    # ONNX Runtime's Gemm skips c when beta is 0, and so would lose a NaN in it.
    if c is not None and options["beta"] == 0:
        return _gemm(node, a, b) + c * 0
    return a.apply(
        "Gemm",
        b,
        c,
        alpha=options["alpha"],
        beta=options["beta"],
        transA=int(options["a_transpose"]),
        transB=int(options["b_transpose"]),
    )


def _convolution(node: Node, input: Symbol, filter: Symbol, bias: Symbol | None = None) -> Symbol:
    options = node.options
    layout, filter_layout = options["input_layout"], options["filter_layout"]
    top, bottom, left, right = options["padding"]
    attributes: dict[str, Any] = {
        "kernel_shape": [node.inputs["filter"].shape[filter_layout.index(axis)] for axis in "hw"],
        "pads": [top, left, bottom, right],
        "strides": options["strides"],
        "dilations": options["dilations"],
        "group": options["groups"],
    }
    op, onnx_layout = "Conv", "oihw"
    if node.op == "conv_transpose2d":
        op, onnx_layout = "ConvTranspose", "iohw"
        attributes["output_padding"] = [_output_padding(node, axis) for axis in (0, 1)]
    image, kernel = input.relayout(layout, "nchw"), filter.relayout(filter_layout, onnx_layout)
    return image.apply(op, kernel, bias, **attributes).relayout("nchw", layout)


def _output_padding(node: Node, axis: int) -> int:
    options = node.options
    position = options["input_layout"].index("hw"[axis])
    taps = node.inputs["filter"].shape[options["filter_layout"].index("hw"[axis])]
    last_start = (node.inputs["input"].shape[position] - 1) * options["strides"][axis]
    full = last_start + (taps - 1) * options["dilations"][axis] + 1
    trimmed = sum(options["padding"][2 * axis : 2 * axis + 2])
    return int(node.outputs[0].shape[position] + trimmed - full)


TRANSLATIONS: dict[str, Callable[..., Symbol]] = {
    "conv2d": _convolution,
    "conv_transpose2d": _convolution,
    "gemm": _gemm,
    "matmul": lambda node, a, b: a.apply("MatMul", b),
}
