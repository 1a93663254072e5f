"""Recipes for matrix products, recurrent networks, and operators over images."""

import math

from nnapi._fuzz.draft import GraphDraft
from nnapi._graph.data_types import Shape
from nnapi._graph.graph import Value


def matmul(draft: GraphDraft, op: str, x: Value) -> Value:
    batches = draft.pick((), x.shape[:-2], draft.broadcastable(x.shape[:-2]))
    side = draft.pick(draft.size(), x.shape[-1], x.shape[-2])
    if draft.chance(0.75):
        b = draft.operand((*batches, x.shape[-1], side), x.data_type, x.shape[-1] ** -0.5)
        return draft.add(op, {"a": x, "b": b})
    a = draft.operand((*batches, side, x.shape[-2]), x.data_type, x.shape[-2] ** -0.5)
    return draft.add(op, {"a": a, "b": x})


def gemm(draft: GraphDraft, op: str, x: Value) -> Value:
    flips = {"a_transpose": draft.chance(0.3), "b_transpose": draft.chance()}
    rows, inner = x.shape[:: -1 if flips["a_transpose"] else 1]
    columns = draft.pick(draft.size(), inner)
    shape = (inner, columns)[:: -1 if flips["b_transpose"] else 1]
    inputs = {"a": x, "b": draft.operand(shape, x.data_type, inner**-0.5)}
    inputs |= draft.optional(x.data_type, c=draft.broadcastable((rows, columns)))
    alpha, beta = (draft.pick(1.0, draft.factor()) for _ in "ab")
    return draft.add(op, inputs, alpha=alpha, beta=beta, **flips)


def recurrent(draft: GraphDraft, op: str, x: Value) -> Value:
    is_lstm, is_cell = op.startswith("lstm"), op.endswith("cell")
    direction = draft.pick("forward", "backward", "both")
    if not is_cell and x.shape[0] > 5:  # every step is compiled
        corner = {"starts": (0, 0, 0), "sizes": (draft.between(1, 5), *x.shape[1:])}
        x = draft.add("slice", {"input": x}, strides=None, **corner)
    lead = () if is_cell else (2 if direction == "both" else 1,)
    (batch, features), hidden = x.shape[-2:], draft.size(17)
    rows = hidden * (4 if is_lstm else 3)
    inputs = {"input": x}
    for name, inner in (("weight", features), ("recurrent_weight", hidden)):
        inputs[name] = draft.operand((*lead, rows, inner), x.data_type, inner**-0.5)
    for name in ("hidden_state", "cell_state")[: 1 + is_lstm]:
        if is_cell or draft.chance():
            state = draft.operand((*lead, batch, hidden), x.data_type)
            inputs[name if is_cell else f"initial_{name}"] = state
    inputs |= draft.optional(x.data_type, bias=(*lead, rows), recurrent_bias=(*lead, rows))
    if is_lstm:
        inputs |= draft.optional(x.data_type, peephole_weight=(*lead, 3 * hidden))
    activations = [draft.pick("relu", "sigmoid", "tanh") for _ in range(2 + is_lstm)]
    return draft.add(
        op,
        inputs,
        steps=x.shape[0],
        hidden_size=hidden,
        direction=direction,
        return_sequence=draft.chance(),
        reset_after=draft.chance(),
        layout=draft.pick(*(("iofg", "ifgo") if is_lstm else ("zrn", "rzn"))),
        activations=draft.pick(None, activations),
    )


def _placement(draft: GraphDraft, window: Shape) -> dict[str, object]:
    """Half the time the plain one that keeps the size, which has kernels of its own."""
    if draft.chance():
        height, width = (size // 2 for size in window)
        return {"padding": (height, height, width, width), "strides": None, "dilations": None}
    return {
        "padding": [draft.pick(0, 0, 1, 1, 2, 3) for _ in range(4)],
        "strides": [draft.pick(1, 1, 2, 2, 3) for _ in "hw"],
        "dilations": [draft.pick(1, 1, 1, 2) for _ in "hw"],
    }


def _window(draft: GraphDraft) -> Shape:
    return tuple(draft.pick((1, 1), (3, 3), (3, 3), (draft.between(1, 5), draft.between(1, 5))))


def convolution(draft: GraphDraft, op: str, x: Value) -> Value:
    layout, window = draft.pick("nchw", "nhwc"), _window(draft)
    channels = x.shape[layout.index("c")]
    groups = draft.pick(1, 1, 1, channels, draft.regrouped(channels, 2)[0])
    filters = groups * draft.pick(channels // groups, draft.size(65 // groups))
    if op == "conv2d":
        order = draft.pick("oihw", "hwio", "ohwi", "ihwo")
        sizes = {"o": filters, "i": channels // groups, "h": window[0], "w": window[1]}
    else:
        order = draft.pick("iohw", "hwoi", "ohwi")
        sizes = {"o": filters // groups, "i": channels, "h": window[0], "w": window[1]}
    scale = (math.prod(window) * channels / groups) ** -0.5
    inputs = {"input": x, "filter": draft.operand([sizes[it] for it in order], x.data_type, scale)}
    return draft.add(
        op,
        inputs | draft.optional(x.data_type, bias=(filters,)),
        groups=groups,
        input_layout=layout,
        filter_layout=order,
        output_padding=draft.pick(None, None, (1, 0), (1, 1)),
        output_sizes=None,
        **_placement(draft, window),
    )


def pool(draft: GraphDraft, op: str, x: Value) -> Value:
    window = _window(draft)
    return draft.add(
        op,
        {"input": x},
        window_dimensions=draft.pick(window, window, window, None),
        layout=draft.pick("nchw", "nhwc"),
        output_shape_rounding=draft.pick("floor", "ceil"),
        output_sizes=None,
        **_placement(draft, window),
    )


def resample(draft: GraphDraft, op: str, x: Value) -> Value:
    return draft.add(
        op,
        {"input": x},
        mode=draft.pick("nearest-neighbor", "linear"),
        scales=[draft.pick(2.0, 2.0, 0.5, 1.0, 1.5) for _ in "hw"],
        sizes=draft.pick(None, (draft.size(17), draft.size(17))),
        axes=draft.pick((2, 3), (1, 2), draft.shuffled(range(4))[:2]),
    )
