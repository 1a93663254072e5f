"""Operators over the two spatial axes of an image: convolutions, pools and resampling.

Their rules leave the final size in the output alone, so nothing later needs to read
`output_sizes`, `output_padding`, `output_shape_rounding`, `scales` or `sizes`.
"""

import math
from collections.abc import Sequence

from nnapi._errors import NotSupportedError
from nnapi._graph.data_types import FLOAT_TYPES, cast_number
from nnapi._graph.graph import Node, Value, describe_nodes
from nnapi._graph.limits import MAX_DIMENSION, MAX_RESAMPLED_SIZE
from nnapi._graph.operators.arguments import (
    Converter,
    finite,
    one_of,
    optional,
    positive,
    sequence,
    unsigned,
)
from nnapi._graph.operators.definition import (
    ANY,
    FLOATS,
    Accepts,
    Call,
    Operator,
    Rule,
    require,
    same_kind,
)

LAYOUT = one_of("nchw", "nhwc")
_SIZES = optional(sequence(positive, 2))
_PLACEMENT = {
    "padding": optional(sequence(unsigned, 4), (0, 0, 0, 0)),
    "strides": optional(sequence(positive, 2), (1, 1)),
    "dilations": optional(sequence(positive, 2), (1, 1)),
}


def _sizes(value: Value, layout: str) -> dict[str, int]:
    return dict(zip(layout, value.shape, strict=True))


def _image(call: Call, layout: str, channels: int, spatial: Sequence[int]) -> list[Value]:
    sizes = {"n": call.first.shape[0], "c": channels, "h": spatial[0], "w": spatial[1]}
    return call.result([sizes[axis] for axis in layout])


def _spans(call: Call, window: Sequence[int]) -> list[int]:
    """How far the dilated window reaches along each axis, less that axis's padding."""
    padding, dilations = call.options["padding"], call.options["dilations"]
    spans = []
    for axis in (0, 1):
        reach = (window[axis] - 1) * dilations[axis] + 1
        require(reach <= MAX_DIMENSION, f"the dilated window, {reach}, is too large")
        spans.append(reach - padding[2 * axis] - padding[2 * axis + 1])
    return spans


def _window_counts(
    call: Call, image: dict[str, int], window: Sequence[int], rounding: str = "floor"
) -> tuple[int, ...]:
    counts = []
    for axis, span, stride in zip("hw", _spans(call, window), call.options["strides"], strict=True):
        slack = stride - 1 if rounding == "ceil" else 0
        counts.append((image[axis] - span + slack) // stride + 1)
    return tuple(counts)


def _require_window_fits(counts: Sequence[int]) -> None:
    require(min(counts) > 0, "the dilated window is larger than the padded input")


def _conv2d(call: Call) -> list[Value]:
    layout, groups = call.options["input_layout"], call.options["groups"]
    image = _sizes(call.first, layout)
    kernel = _sizes(call.inputs["filter"], call.options["filter_layout"])
    require(
        image["c"] == kernel["i"] * groups,
        f"the input has {image['c']} channels, but the filter takes {kernel['i']} "
        f"in each of {groups} groups",
    )
    require(kernel["o"] % groups == 0, f"{groups} groups do not divide {kernel['o']} filters")
    call.require_shapes(bias=[kernel["o"]])
    spatial = _window_counts(call, image, (kernel["h"], kernel["w"]))
    _require_window_fits(spatial)
    return _image(call, layout, kernel["o"], spatial)


def _conv_transpose2d(call: Call) -> list[Value]:
    options = call.options
    layout, groups, strides = options["input_layout"], options["groups"], options["strides"]
    image = _sizes(call.first, layout)
    kernel = _sizes(call.inputs["filter"], options["filter_layout"])
    require(
        image["c"] == kernel["i"],
        f"the input has {image['c']} channels, but the filter takes {kernel['i']}",
    )
    call.require_shapes(bias=[kernel["o"] * groups])
    spatial = []
    for axis, span in enumerate(_spans(call, (kernel["h"], kernel["w"]))):
        least = (image["hw"[axis]] - 1) * strides[axis] + span
        if options["output_sizes"] is None:
            extra = options["output_padding"][axis]
            require(extra < strides[axis], "output_padding must be smaller than the stride")
        else:
            extra = options["output_sizes"][axis] - least
            most = least + strides[axis] - 1
            require(0 <= extra < strides[axis], f"output_sizes[{axis}] must be {least} to {most}")
        spatial.append(least + extra)
    return _image(call, layout, kernel["o"] * groups, spatial)


def require_computable(node: Node) -> None:
    """Refuse at build time a call that WebNN accepts, but that has no result or is too large."""
    if node.op == "conv_transpose2d":
        channels = _sizes(node.inputs["input"], node.options["input_layout"])["c"]
        if channels % (groups := node.options["groups"]):
            problem = f"{groups} groups do not divide {channels} channels"
            raise NotSupportedError(f"{describe_nodes([node])}: {problem}")
    elif node.op == "resample2d":
        for size, new_size in zip(node.inputs["input"].shape, node.outputs[0].shape, strict=True):
            if size != new_size > MAX_RESAMPLED_SIZE:
                problem = f"cannot resample to {new_size:,}; the limit is {MAX_RESAMPLED_SIZE:,}"
                raise NotSupportedError(f"{describe_nodes([node])}: {problem}")


def _pool(call: Call) -> list[Value]:
    options = call.options
    image = _sizes(call.first, options["layout"])
    window = options["window_dimensions"] = options["window_dimensions"] or (image["h"], image["w"])
    counts = {mode: _window_counts(call, image, window, mode) for mode in ("floor", "ceil")}
    spatial = options["output_sizes"] or counts[options["output_shape_rounding"]]
    _require_window_fits(spatial)
    require(
        spatial in counts.values(),
        f"output_sizes must be {list(counts['floor'])} or {list(counts['ceil'])}",
    )
    return _image(call, options["layout"], image["c"], spatial)


def _resample(call: Call) -> list[Value]:
    shape = list(call.first.shape)
    scales = [cast_number(scale, "float32") for scale in call.options["scales"]]
    require(all(0 < scale < math.inf for scale in scales), "scales must be positive")
    for position, axis in enumerate(call.axes((2, 3))):
        scaled = math.floor(shape[axis] * scales[position])
        shape[axis] = call.options["sizes"][position] if call.options["sizes"] else scaled
    return call.result(shape)


def _convolution(rule: Rule, **options: Converter) -> Operator:
    image = FLOATS.rank(4)
    return Operator(
        {"input": image, "filter": image.like("input"), "bias": FLOATS.rank(1).like("input")},
        {"output": image},
        rule,
        {**_PLACEMENT, "groups": positive, "input_layout": LAYOUT, **options},
    )


def _pooling(accepts: Accepts) -> Operator:
    return same_kind(
        accepts.rank(4),
        _pool,
        **_PLACEMENT,
        window_dimensions=_SIZES,
        layout=LAYOUT,
        output_shape_rounding=one_of("floor", "ceil"),
        output_sizes=_SIZES,
    )


OPERATORS = {
    "conv2d": _convolution(_conv2d, filter_layout=one_of("oihw", "hwio", "ohwi", "ihwo")),
    "conv_transpose2d": _convolution(
        _conv_transpose2d,
        filter_layout=one_of("iohw", "hwoi", "ohwi"),
        output_padding=optional(sequence(unsigned, 2), (0, 0)),
        output_sizes=_SIZES,
    ),
    "average_pool2d": _pooling(FLOATS),
    "l2_pool2d": _pooling(FLOATS),
    "max_pool2d": _pooling(ANY),
    "resample2d": same_kind(
        Accepts((*FLOAT_TYPES, "int8", "uint8")).rank(4),
        _resample,
        mode=one_of("nearest-neighbor", "linear"),
        scales=optional(sequence(finite, 2), (1.0, 1.0)),
        sizes=_SIZES,
        axes=optional(sequence(unsigned, 2)),
    ),
}
