"""Patterns that have kernels of their own, and that single random nodes would hardly ever form."""

from nnapi._fuzz.draft import Draft
from nnapi._graph.graph import Value


def attention(draft: Draft, data_type: str) -> Value:
    batch, heads, width = draft.between(1, 2), draft.between(1, 3), draft.pick(4, 8, 12, 32, 64, 7)
    queries, keys = draft.pick(9, 33, 40, 65), draft.size(65)

    def by_head(length: int, permutation: tuple[int, ...]) -> Value:
        x = draft.input(draft.data((batch, length, heads, width), data_type))
        return draft.add("transpose", {"input": x}, permutation=permutation)

    factors = {"a": by_head(queries, (0, 2, 1, 3)), "b": by_head(keys, (0, 2, 3, 1))}
    scores = draft.add("matmul", factors)
    if draft.chance(0.7):
        scale = draft.constant(draft.positive((), data_type))
        scores = draft.add(draft.pick("mul", "div"), {"a": scores, "b": scale})
    if draft.chance(0.7):
        mask = draft.operand(draft.broadcastable(scores.shape), data_type)
        scores = draft.add("add", {"a": scores, "b": mask})
    weights = draft.add("softmax", {"input": scores}, axis=3)
    return draft.add("matmul", {"a": weights, "b": by_head(keys, (0, 2, 1, 3))})


def wide_convolution(draft: Draft, data_type: str) -> Value:
    """Large enough for Winograd's method, and for several tiles and threads."""
    layout, channels = draft.pick("nchw", "nhwc"), draft.pick(32, 32, 36, 48)
    sizes = {"n": draft.pick(1, 1, 2), "c": channels, **{it: draft.between(7, 29) for it in "hw"}}
    x = draft.input(draft.data(tuple([sizes[axis] for axis in layout]), data_type))
    draft.values.append(x)  # for a residual to find
    filters = draft.pick(channels, channels, 32, 44)
    weights = draft.constant(draft.data((filters, channels, 3, 3), data_type, 0.06))
    return draft.add(
        "conv2d",
        {"input": x, "filter": weights, **draft.optional(data_type, bias=(filters,))},
        padding=draft.pick((1, 1, 1, 1), [draft.between(0, 2) for _ in range(4)]),
        strides=None,
        dilations=None,
        groups=1,
        input_layout=layout,
        filter_layout="oihw",
    )


MOTIFS = (attention, wide_convolution)
