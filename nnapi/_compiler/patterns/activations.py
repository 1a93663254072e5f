"""Activations that exporters write as a product of `x` and a function of `x`."""

from dataclasses import replace

from nnapi._compiler.dataflow import Dataflow
from nnapi._compiler.expression import apply, narrow
from nnapi._compiler.patterns.matching import Pattern, match
from nnapi._compiler.program import Map
from nnapi._graph.data_types import cast_number

_RELU6: Pattern = ("min", ("max", ("add", "x", 3), 0), 6)
_HARD_SIGMOID: Pattern = ("min", ("max", ("add", ("mul", "x", "sixth"), 0.5), 0), 1)
_FORMS: dict[str, list[Pattern]] = {
    "silu": [("mul", "x", ("sigmoid", "x"))],
    "hard_swish": [
        ("mul", "x", _HARD_SIGMOID),
        ("mul", "x", ("div", _RELU6, 6)),
        ("div", ("mul", "x", _RELU6), 6),
    ],
}


def gated_activation(flow: Dataflow, step: Map) -> bool:
    """`x * sigmoid(x)`, and `x * clamp(x / 6 + 0.5, 0, 1)` however it is bracketed.

    They become one operation, which an epilogue can absorb.
    """
    if step.expression.data_type != "float32":
        return False
    is_half = step.output.buffer.is_half or step.output.data_type == "float16"
    data_type = "float16" if is_half else "float32"
    for name, forms in _FORMS.items():
        for found in match(flow, forms, step.expression):
            if "sixth" not in found or found["sixth"].value == cast_number(1 / 6, data_type):
                activated = narrow(apply(name, narrow(found["x"], data_type)), data_type)
                return flow.replace(step, replace(step, expression=activated))
    return False
