"""Finds the scores behind attention's weights."""

from nnapi._compiler.dataflow import Dataflow
from nnapi._compiler.expression import Expression, load
from nnapi._compiler.patterns.matching import Pattern, match, opened, reduced_rows
from nnapi._compiler.program import Softmax
from nnapi._compiler.view import View

_POWERS: Pattern = ("exp", ("sub", "x", "peak"))


def softmax_input(flow: Dataflow, weights: Expression, readers: int) -> View | None:
    """`x` as `[rows, size]`, from `softmax(x)` or from `e / sum(e)` with `e = exp(x - max(x))`.

    The result may have that many readers, and `x` none outside the formula.
    """
    result = opened(flow, weights).value
    if not isinstance(result, View) or not result.is_whole or len(flow.readers(result)) > readers:
        return None
    if isinstance(step := flow.producer(result), Softmax):
        return step.input if flow.is_private(step.input) else None
    rows = View.of(result.buffer, (result.size // result.shape[-1], result.shape[-1]))
    for found in match(flow, [("div", _POWERS, "total")], load(rows)):
        x = reduced_rows(flow, found["peak"], "max")
        summed = reduced_rows(flow, found["total"], "sum")
        if not x or not summed or x != found["x"].value:
            continue
        for terms in match(flow, [_POWERS], load(summed)):
            are_same = all(terms[name].value == found[name].value for name in terms)
            if are_same and len(flow.readers(x)) == 2 and not flow.is_output(x):
                return x
    return None
