"""Scaled dot-product attention."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from nnapi._compiler.dataflow import Dataflow
from nnapi._compiler.expression import Expression, load, unrounded
from nnapi._compiler.patterns.masks import Mask, masked, stored_mask
from nnapi._compiler.patterns.matching import Pattern, loaded, match, source
from nnapi._compiler.patterns.operands import whole
from nnapi._compiler.patterns.softmax import softmax_input
from nnapi._compiler.program import Attention, Epilogue, Map, MatMul, Step
from nnapi._compiler.recipe import are_safe_factors
from nnapi._compiler.view import View
from nnapi._graph.data_types import Shape

_MAX_WIDTH = 256
_MAX_SCORE_MAPS = 8
_NAN_GUARD: Pattern = ("select", ("ne", "weights", "weights"), 0, "weights")


class _Scores(NamedTuple):
    """`product * scale + mask`."""

    product: MatMul
    scale: float = 1.0
    mask: Mask = Mask()


def attention(flow: Dataflow, mixing: MatMul) -> bool:
    """`guard(softmax(masks((q * a) @ (k * b).T * c))) @ v`.

    Each of the numbers, the masks and PyTorch's guard `where(is_nan(p), 0, p)` may be absent, and
    casts may stand anywhere. Heads of `k` and `v` may be repeated or broadcast. Nothing else may
    read the scores or the softmax.
    """
    if mixing.epilogue != Epilogue() or not mixing.a.is_whole or not flow.is_private(mixing.a):
        return False
    weights, zeroes_nan = load(mixing.a), False
    if guard := next(match(flow, [_NAN_GUARD], weights), None):
        weights, zeroes_nan = guard["weights"], True
    rows = softmax_input(flow, weights, readers=1 + zeroes_nan)
    if rows is None or rows.shape[1] != mixing.a.shape[3]:
        return False
    for shape in _score_shapes(flow, rows, mixing):
        scores = _scores_in(flow, View.of(rows.buffer, shape), _MAX_SCORE_MAPS)
        if scores and _replace(flow, mixing, scores, shape, zeroes_nan):
            return True
    return False


def _score_shapes(flow: Dataflow, scores: View, mixing: MatMul) -> Iterator[Shape]:
    """`[batch, heads, queries, keys]` as the last map before the softmax has it, or the product."""
    step = flow.producer(scores)
    shape = step.output.shape if isinstance(step, Map) else ()
    if len(shape) > 2 and shape[-1] == scores.shape[1]:
        batch = shape[0] if len(shape) > 3 else 1
        yield (batch, math.prod(shape[:-2]) // batch, *shape[-2:])
    yield mixing.a.shape


def _scores_in(flow: Dataflow, view: View, depth: int) -> _Scores | None:
    """Scalings by a number and masks, in any order, of one product."""
    step = flow.producer(view)
    if isinstance(step, MatMul):
        is_bare = step.epilogue == Epilogue() and step.output.shape[3] == view.shape[3]
        return _Scores(step) if is_bare and isinstance(step.b, View) else None
    expanded = flow.expand(view) if depth else None
    return _scores_of(flow, expanded, depth - 1) if expanded else None


def _scores_of(flow: Dataflow, expression: Expression, depth: int) -> _Scores | None:
    expression = unrounded(expression)
    if expression.op == "load":
        view = expression.value
        return _scores_in(flow, view, depth) if view.is_whole and flow.is_private(view) else None
    if expression.op not in ("add", "mul", "div", "max", "select"):
        return None
    for position, argument in enumerate(expression.arguments):
        if inner := _scores_of(flow, argument, depth):
            factor = _factor(expression, position)
            mask = masked(inner.mask, expression, position, factor)
            return mask and _Scores(inner.product, inner.scale * (factor or 1), mask)
    return None


def _factor(expression: Expression, position: int) -> float | None:
    """The number by which the expression multiplies its argument at that position."""
    if expression.op != "mul" and (expression.op, position) != ("div", 0):
        return None
    other = expression.arguments[1 - position]
    if other.op != "literal" or not are_safe_factors(other.value):
        return None
    factor: float = other.value
    return factor if expression.op == "mul" else 1 / factor


def _replace(
    flow: Dataflow, mixing: MatMul, scores: _Scores, shape: Shape, zeroes_nan: bool
) -> bool:
    scoring, helpers = scores.product, list[Step]()
    assert isinstance(scoring.b, View)
    assert isinstance(mixing.b, View)
    if max(scoring.a.shape[3], mixing.b.shape[3]) > _MAX_WIDTH:
        return False
    queries = scoring.a.reshape((*shape[:3], scoring.a.shape[3]))
    keys = _by_head(scoring.b.permute((0, 1, 3, 2)), scoring, shape)
    values = _by_head(mixing.b, mixing, shape)
    if not (queries and keys and values):
        return False
    (queries, a), (keys, b) = _unscaled(flow, queries), _unscaled(flow, keys)
    scale = scores.scale * a * b
    few_keys, few_values = _unrepeated(flow, keys), _unrepeated(flow, source(flow, values))
    if few_keys.shape[1] == few_values.shape[1]:
        keys, before_repeating = _unscaled(flow, few_keys)
        values, scale = source(flow, few_values), scale * before_repeating
    if not are_safe_factors(scale):
        return False
    mask, causal = stored_mask(flow, scores.mask, shape, helpers)
    step = Attention(
        output=View.of(mixing.output.buffer, (*shape[:3], values.shape[3])),
        queries=_float_rows(queries, helpers),
        keys=_float_rows(keys, helpers),
        values=_float_rows(values, helpers),
        mask=mask,
        scale=scale,
        causal=causal,
        zeroes_nan=zeroes_nan,
    )
    return flow.replace(mixing, step, helpers)


def _by_head(view: View, product: MatMul, shape: Shape) -> View | None:
    """A product's `[b0, b1, keys, width]` for each head. Heads that share it may be in its rows."""
    sharing, left = divmod(product.a.shape[2], shape[2])
    if left:
        return None
    repeated = view._replace(
        shape=(*view.shape[:2], sharing, *view.shape[2:]),
        strides=(*view.strides[:2], 0, *view.strides[2:]),
    )
    return repeated.reshape((*shape[:2], *view.shape[2:]))


def _unscaled(flow: Dataflow, view: View) -> tuple[View, float]:
    """The view before any copies and multiplications by a number, and the product of those."""
    view = source(flow, view)
    expanded = flow.expand(view)
    operation = expanded and unrounded(expanded)
    for position, argument in enumerate(operation.arguments if operation else ()):
        if (inner := loaded(argument)) and operation and (factor := _factor(operation, position)):
            return source(flow, inner), factor
    return view, 1.0


def _unrepeated(flow: Dataflow, view: View) -> View:
    """One of each run of heads that a broadcast, or a copy of one, made equal."""
    batch, heads, *rest = view.shape
    for group in range(heads, 1, -1):
        grouped = None if heads % group else view.reshape((batch, heads // group, group, *rest))
        if grouped and not (origin := source(flow, grouped)).strides[2]:
            return origin.select(2, 0)
    return view


def _float_rows(view: View, helpers: list[Step]) -> View:
    rows = view.by_rows() if view.data_type == "float32" else None
    return rows or whole(view, helpers)
