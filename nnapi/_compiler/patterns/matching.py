"""Matches a formula against an expression, and on through the maps that wrote what it loads."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

from nnapi._compiler.dataflow import Dataflow
from nnapi._compiler.expression import Expression, unrounded
from nnapi._compiler.program import Reduce, ReduceKind
from nnapi._compiler.view import View

# A name binds any expression, the same one wherever it recurs. A number matches that literal. A
# tuple is an operation and its arguments, in either order for `add` and `mul`.
Pattern: TypeAlias = "str | float | tuple[Pattern, ...]"
Bindings: TypeAlias = Mapping[str, Expression]


def match(
    flow: Dataflow, patterns: Iterable[Pattern], expression: Expression
) -> Iterator[Bindings]:
    """Each way in which one of the patterns fits. Roundings to float16 are passed over."""
    for pattern in patterns:
        yield from _matches(flow, pattern, expression, {})


def opened(flow: Dataflow, expression: Expression, op: str = "load") -> Expression:
    """The expression from before any copies and casts between floats, and as `op` if it is one."""
    expression = unrounded(expression)
    ops = () if op == "narrow" else ("load", op)  # which a store implies
    while expression.op == "load" and (expanded := flow.expand(expression.value, *ops)):
        expression = unrounded(expanded)
    return expression


def source(flow: Dataflow, view: View) -> View:
    """The view that holds the same numbers, before any copies that moved or widened them."""
    while (expanded := flow.expand(view, "load")) and (copied := loaded(expanded)):
        view = copied
    return view


def loaded(expression: Expression) -> View | None:
    """The view that the expression loads, if it does no more than finish a deferred rounding."""
    inner = unrounded(expression)
    if inner.op != "load":
        return None
    view: View = inner.value
    return view if inner is expression or view.buffer.is_half else None


def reduced_rows(flow: Dataflow, term: Expression, kind: ReduceKind) -> View | None:
    """The `[rows, size]` tensor that a term of that shape has the reduction of, in each row."""
    step = flow.producer(term.value) if term.op == "load" else None
    if not isinstance(step, Reduce) or step.kind != kind:
        return None
    shape = term.value.shape
    if step.input.shape != (*shape, 1):
        return None
    is_by_row = term.value.normalised() == View(step.output.buffer, shape, (1, 0)).normalised()
    return View.of(step.input.buffer, shape).normalised() if is_by_row else None


def _matches(
    flow: Dataflow, pattern: Pattern, expression: Expression, found: Bindings
) -> Iterator[Bindings]:
    if isinstance(pattern, str):
        if pattern not in found:
            yield {**found, pattern: unrounded(expression)}
        elif _are_same(flow, found[pattern], unrounded(expression)):
            yield found
    elif isinstance(pattern, tuple):
        operation = opened(flow, expression, str(pattern[0]))
        if operation.op == pattern[0]:
            yield from _each_matches(flow, pattern[1:], operation.arguments, found)
            if operation.op in ("add", "mul"):
                yield from _each_matches(flow, pattern[1:], operation.arguments[::-1], found)
    elif expression.op == "literal" and expression.value == pattern:
        yield found


def _each_matches(
    flow: Dataflow, patterns: Sequence[Pattern], arguments: Sequence[Expression], found: Bindings
) -> Iterator[Bindings]:
    if not patterns:
        yield found
        return
    for first in _matches(flow, patterns[0], arguments[0], found):
        yield from _each_matches(flow, patterns[1:], arguments[1:], first)


def _are_same(flow: Dataflow, a: Expression, b: Expression) -> bool:
    if not a.op == b.op == "load":
        return a is b
    return source(flow, a.value).normalised() == source(flow, b.value).normalised()
