"""Rules for convolutions, pools and recurrent networks, in the layouts that the importer uses."""

from nnapi._api.operand import MLOperand
from nnapi._onnx.operand import own
from nnapi._onnx.padding.call import PaddedCall, Rule, masked, require, valid_part, whole
from nnapi._onnx.padding.zeros import is_dequantized_with_zeros
from nnapi._onnx.sizes import specialised, varies


def _is_usual(call: PaddedCall, filter_layout: str) -> bool:
    layouts = call.options["input_layout"], call.options["filter_layout"]
    is_fixed = not call.others_vary() and not varies(call.first.shape[1])
    return is_fixed and layouts == ("nchw", filter_layout)


def _spans(call: PaddedCall, padding: list[int]) -> list[int]:
    """How far the dilated window reaches along each axis, less that axis's padding."""
    kernel, dilations = call.operands["filter"].shape[2:], call.options["dilations"]
    return [(kernel[n] - 1) * dilations[n] + 1 - sum(padding[2 * n : 2 * n + 2]) for n in (0, 1)]


def _conv2d(call: PaddedCall) -> list[MLOperand]:
    if not _is_usual(call, "oihw"):
        return call.pinned()
    batch, _, *sizes = call.first.shape
    padding = list(map(specialised, call.options["padding"]))
    rows = zip(sizes, _spans(call, padding), call.options["strides"], strict=True)
    lengths = [(size - span) // stride + 1 for size, span, stride in rows]
    require(all(it > 0 for it in lengths), "the window is larger than the input")
    b, first, axes = call.b, own(call.first), [2 + n for n in (0, 1) if padding[2 * n + 1]]
    x = masked(b, first, [it for it in axes if not is_dequantized_with_zeros(b, first, it)], 0)
    return call.record(
        [batch, call.operands["filter"].shape[0], *lengths], input=x, padding=padding
    )


def _conv_transpose2d(call: PaddedCall) -> list[MLOperand]:
    lengths = call.options["output_sizes"]
    if not _is_usual(call, "iohw") or lengths is None:
        return call.pinned()
    batch, _, *sizes = call.first.shape
    padding = list(map(specialised, call.options["padding"]))
    rows = zip(lengths, sizes, _spans(call, padding), call.options["strides"], strict=True)
    extra = [specialised(it - (size - 1) * stride - span) for it, size, span, stride in rows]
    require(all(it > 0 for it in (*sizes, *lengths)), "the image is empty")
    channels = call.operands["filter"].shape[1] * call.options["groups"]
    options = {"padding": padding, "output_sizes": None, "output_padding": extra}
    x = masked(call.b, call.first, [2, 3], 0)
    return call.record([batch, channels, *lengths], input=x, **options)


def _of_each_image(call: PaddedCall) -> list[MLOperand]:
    """Only the batch may vary."""
    batch, *others = call.first.shape
    if varies(*others) or 0 in (call.options.get("axes") or ()):
        return call.pinned()
    [result] = call.record_whole()
    return [valid_part(call.b, result, [batch, *result.shape[1:]])]


def _recurrent(call: PaddedCall) -> list[MLOperand]:
    """Going forward, each state follows from the valid steps alone. The last cell state is lost."""
    b, (steps, *others) = call.b, call.first.shape
    is_causal = call.options["direction"] == "forward" and call.options["return_sequence"]
    if not is_causal or varies(*others) or call.others_vary() or b.wants(2):
        return call.pinned()
    _, *cell, sequence = call.record_whole(steps=whole(b, call.first).shape[0])
    sequence = valid_part(b, sequence, [steps, *sequence.shape[1:]])
    last = b.reshape(b.part(sequence, 0, steps - 1, 1), sequence.shape[1:])
    return [last, *cell, sequence]


RULES: dict[str, Rule] = {
    **dict.fromkeys(("average_pool2d", "l2_pool2d", "max_pool2d", "resample2d"), _of_each_image),
    **dict.fromkeys(("gru", "lstm"), _recurrent),
    "conv2d": _conv2d,
    "conv_transpose2d": _conv_transpose2d,
}
