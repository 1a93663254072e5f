"""What attention does to its scores before the softmax, as one term to add."""

import math
from typing import NamedTuple

import numpy as np

from nnapi._compiler.dataflow import Dataflow
from nnapi._compiler.expression import Expression, apply, flatten, literal, load, select
from nnapi._compiler.patterns.matching import loaded
from nnapi._compiler.program import Map, Step
from nnapi._compiler.recipe import can_fold, computed, is_exact
from nnapi._compiler.view import View
from nnapi._graph.data_types import Shape

_LOWEST = float(np.finfo(np.float32).min)  # which absorbs any score that it is added to
_DEEPEST = 4  # maps between a constant mask and its constants


class Mask(NamedTuple):
    term: Expression | None = None
    # Whether a number was lowered to float32's lowest, after which adding to it would differ.
    is_final: bool = False


def masked(mask: Mask, operation: Expression, position: int, factor: float | None) -> Mask | None:
    """The mask after one more operation, whose argument at that position is the scores.

        (s + m) * c           =  s * c + m * c
        (s + m) + n           =  s + (m + n)
        where(c, s + m, low)  =  s + where(c, m, lowest)
        max(s + m, lowest)    =  s + max(m, lowest)

    `low` is -inf, float32's lowest, or a number that `_hides` a key and meets no other mask.
    """
    term, others = mask.term, [*operation.arguments]
    del others[position]
    if mask.is_final:
        return None
    if factor:
        return mask if term is None else None if _selects(term) else Mask(term * factor)
    if operation.op == "add":
        return Mask(others[0] if term is None else term + others[0])
    low = others[-1].value if others[-1].op == "literal" else math.nan
    if operation.op == "max" and low == _LOWEST and term:
        return Mask(apply("max", term, low))
    if operation.op != "select" or not position or not _hides(low) or (term and low > _LOWEST):
        return None
    choices = [term or literal(0, "float32"), literal(min(low, _LOWEST), "float32")]
    return Mask(select(others[0], *choices[:: 1 if position == 1 else -1]), low > _LOWEST)


def _selects(term: Expression) -> bool:
    return any(part.op == "select" for part in term.walk())


def _hides(number: float) -> bool:
    """Whether it stands for -inf: it is -1e9 or less, or float16's lowest."""
    return number <= -1e9 or number == np.finfo(np.float16).min


def stored_mask(
    flow: Dataflow, mask: Mask, shape: Shape, helpers: list[Step]
) -> tuple[View | None, bool]:
    """`Attention`'s `mask` and `causal`. Layers with the same mask share the map that stores it."""
    if mask.term is None:
        return None, False
    varying = [any(view.normalised().strides[a] for view in mask.term.loads()) for a in range(3)]
    least = (
        *[size if varies else 1 for size, varies in zip(shape, varying, strict=False)],
        shape[3],
    )
    term = mask.term.with_views(lambda view: view._replace(shape=least).normalised())
    key = ("mask", *flatten(term))
    if ("causal", key) not in flow.cache:
        flow.cache["causal", key] = least[2] == shape[2] and _is_causal(flow, term, least)
    if flow.cache["causal", key]:
        return None, shape[2] > 1
    view = loaded(term)
    rows = view.by_rows() if view and view.data_type == "float32" else None
    if rows is None:
        rows = flow.cache.get(key)
        if rows is None or flow.producer(rows) is None:
            rows = flow.cache[key] = View.new("float32", least)
            helpers.append(Map(output=rows, expression=term))
    return rows.broadcast(shape).by_rows(), False


def _is_causal(flow: Dataflow, term: Expression, shape: Shape) -> bool:
    """Whether the mask is constant, 0 for the keys up to each query's own, and hides the rest."""
    *_, queries, keys = shape
    for _ in range(_DEEPEST):
        term = term.replace_loads(lambda it: (not it.is_constant and flow.expand(it)) or load(it))
    views, code = flatten(term)
    if keys < queries or not can_fold(views) or not is_exact(code):
        return False
    values = computed(term).array()
    seen = np.tri(queries, keys, keys - queries, bool)
    highest_hidden = values.max(where=~seen, initial=-math.inf)
    return not values.any(where=seen) and _hides(highest_hidden)
