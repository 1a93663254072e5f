"""The scale and zero point of dynamic quantization."""

from dataclasses import replace

from nnapi._compiler.dataflow import Dataflow
from nnapi._compiler.expression import Expression, cast, load
from nnapi._compiler.patterns.matching import Pattern, match, source
from nnapi._compiler.program import FitRange, Map, Reduce
from nnapi._compiler.view import View

_LOW: Pattern = ("min", "least", 0)
_STEP: Pattern = ("div", ("sub", ("max", "most", 0), _LOW), 255)
_SCALE: Pattern = ("select", ("eq", _STEP, 0), 1, _STEP)
_ROUNDED: Pattern = ("round_even", ("min", ("max", ("div", ("neg", _LOW), "scale"), 0), 255))
_ZERO_POINT: Pattern = ("min", ("max", ("cast", _ROUNDED), 0), 255)


def fit_range(flow: Dataflow, step: Map) -> bool:
    """`FitRange`'s formula, from the least and the most of one float32 tensor to a uint8.

    Only maps may read the scale.
    """
    if step.output.data_type != "uint8" or step.output.buffer.size > 1:
        return False
    for found in match(flow, [_ZERO_POINT], step.expression):
        scale = found["scale"].value
        scaling = flow.producer(scale) if found["scale"].op == "load" else None
        if not isinstance(scaling, Map) or scale.buffer.size > 1:
            continue
        for parts in match(flow, [_SCALE], scaling.expression):
            ends = [(found["least"], "min"), (parts["least"], "min"), (parts["most"], "max")]
            x, *others = {_reduced(flow, *end) for end in ends}
            if x and not others and all(isinstance(it, Map) for it in flow.readers(scale)):
                return _fit(flow, x, scaling, step)
    return False


def _reduced(flow: Dataflow, extreme: Expression, kind: str) -> View | None:
    """The float32 tensor of which this is the least or the most."""
    step = flow.producer(extreme.value) if extreme.op == "load" else None
    if not isinstance(step, Reduce) or step.kind != kind or step.output.size > 1:
        return None
    flat = source(flow, View.of(step.input.buffer, [step.input.size]))
    is_plain = flat.is_whole and flat.data_type == "float32" and not flat.buffer.is_half
    return View.of(flat.buffer, flat.shape) if is_plain else None


def _fit(flow: Dataflow, x: View, scaling: Map, zeroing: Map) -> bool:
    pair, old = View.new("float32", [2]), scaling.output.buffer
    if not flow.replace(scaling, FitRange(output=pair, input=x)):
        return False
    zero_point = load(pair.select(0, 1).broadcast(zeroing.output.shape))
    flow.replace(zeroing, replace(zeroing, expression=cast(zero_point, "uint32")))
    for reader in flow.readers(scaling.output):
        assert isinstance(reader, Map)
        expression = reader.expression.with_views(
            lambda view: view._replace(buffer=pair.buffer) if view.buffer is old else view
        )
        flow.replace(reader, replace(reader, expression=expression))
    return True
