"""RMS norm, and the scale that follows a normalization."""

import math
from dataclasses import replace

from nnapi._compiler.dataflow import Dataflow
from nnapi._compiler.expression import load
from nnapi._compiler.patterns.matching import Bindings, Pattern, match, opened, reduced_rows, source
from nnapi._compiler.patterns.operands import whole
from nnapi._compiler.program import Map, Normalize, Reduce, Step
from nnapi._compiler.view import View, reindex
from nnapi._graph.data_types import Shape

_MEAN_SQUARE: Pattern = ("add", "mean", "epsilon")
_RMS_NORMS: list[Pattern] = [
    ("div", "x", ("sqrt", _MEAN_SQUARE)),
    ("mul", "x", ("div", 1, ("sqrt", _MEAN_SQUARE))),
    ("mul", "x", ("pow", _MEAN_SQUARE, -0.5)),
]
_SQUARES: list[Pattern] = [("mul", "x", "x"), ("pow", "x", 2)]


def rms_norm(flow: Dataflow, step: Map) -> bool:
    """`x / sqrt(mean(x * x) + epsilon)`, also with a reciprocal or with powers.

    The mean must be over the axes that are innermost in memory. The squares are float32, so those
    of float16 numbers do not overflow.
    """
    for found in match(flow, _RMS_NORMS, step.expression):
        mean = flow.producer(found["mean"].value) if found["mean"].op == "load" else None
        if not isinstance(mean, Reduce) or found["epsilon"].op != "literal":
            continue
        if x := _rows_normalized(flow, step, found, mean.input.shape[:2]):
            helpers: list[Step] = []
            norm = Normalize(
                output=View.new("float32", x.shape),
                input=whole(x, helpers),
                epsilon=found["epsilon"].value,
                centred=False,
            )
            return _replace_map(flow, step, norm, helpers)
    return False


def _rows_normalized(flow: Dataflow, step: Map, found: Bindings, shape: Shape) -> View | None:
    """`x` as `[rows, size]`, if each row is divided by the mean of its own squares."""
    if found["x"].op != "load" or step.output.buffer.size != math.prod(shape):
        return None
    x, mean = found["x"].value, found["mean"].value
    moved = reindex([x, mean], step.output, View.of(step.output.buffer, shape))
    squares = moved and reduced_rows(flow, load(moved[mean]), "mean")
    if not moved or not squares:
        return None
    x = source(flow, moved[x])
    for square in match(flow, _SQUARES, load(squares)):
        if square["x"].op == "load" and source(flow, square["x"].value) == x:
            return x
    return None


def norm_scale(flow: Dataflow, step: Map) -> bool:
    """`normalize(x)[row, i] * scale[i]`, maybe with a cast between them.

    The normalization must have no scale, no bias and no other reader.
    """
    for found in match(flow, [("mul", "x", "scale")], step.expression):
        x, scale = opened(flow, found["x"]), found["scale"]
        norm = flow.producer(x.value) if x.op == scale.op == "load" else None
        if not isinstance(norm, Normalize) or norm.scale or norm.bias:
            continue
        if not flow.is_private(x.value) or not flow.is_private(found["x"].value):
            continue
        moved = reindex([scale.value, step.output], x.value, norm.output)
        if not moved or moved[scale.value].strides[0] or not moved[step.output].is_whole:
            continue
        helpers: list[Step] = []
        vector = whole(moved[scale.value].select(0, 0), helpers)
        output = View.new("float32", norm.output.shape)
        return _replace_map(flow, step, replace(norm, output=output, scale=vector), helpers)
    return False


def _replace_map(flow: Dataflow, step: Map, norm: Normalize, helpers: list[Step]) -> bool:
    """Have the norm write the map's buffer, or else a copy that rounds it to float16."""
    output = View.of(step.output.buffer, norm.output.shape)
    if output.data_type == "float32":
        return flow.replace(step, replace(norm, output=output), helpers)
    return flow.replace(step, Map(output=output, expression=load(norm.output)), [*helpers, norm])
