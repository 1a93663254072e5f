"""Turns maps over constants into constants, and single constant elements into literals.

Large weights are never widened: what a product does not decode is computed at each run. A step
that writes an output always runs on the backend.
"""

from dataclasses import replace

from nnapi._compiler.expression import Expression, literal
from nnapi._compiler.program import Map, Program, Step
from nnapi._compiler.recipe import can_fold, is_exact, recipe
from nnapi._compiler.view import View

_MOST_WIDENED = 1 << 14  # elements: enough for a bias, or the filter of a depthwise convolution


def fold_constants(program: Program) -> Program:
    outputs = set(program.outputs.values())
    steps: list[Step] = []
    for step in program.steps:
        if isinstance(step, Map):
            inlined = _with_literals(step)
            # With literals, a recipe's key holds numbers rather than one graph's own constants.
            candidate = inlined if inlined.inputs else step
            if step.output.buffer not in outputs and _is_foldable(candidate):
                _fold(candidate)
                continue
            step = inlined
        steps.append(step)
    return replace(program, steps=tuple(steps))


def _with_literals(step: Map) -> Map:
    if not any(map(_is_one_number, step.inputs)):
        return step
    return replace(step, expression=step.expression.rebuild(_inlined))


def _fold(step: Map) -> None:
    order = step.output.memory_order()
    as_stored = step.expression.with_views(lambda view: view.permute(order))
    step.output.buffer.constant = recipe(as_stored, step.output.data_type)


def _is_one_number(view: View) -> bool:
    return view.is_constant and len(view.span) == 1


def _inlined(part: Expression) -> Expression:
    if part.op == "load" and _is_one_number(part.value):
        return literal(part.value.array().flat[0].item(), part.data_type)
    if part.op == "cast" and (number := part.arguments[0]).op == "literal":
        converted = literal(number.value, part.data_type)
        return converted if converted.value == number.value else part
    return part


def _is_foldable(step: Map) -> bool:
    result = step.output.buffer
    if not can_fold(step.inputs) or step.output.size != result.size:
        return False
    source = max((view.buffer for view in step.inputs), key=lambda it: (it.size, it.nbytes))
    is_small = result.nbytes <= source.nbytes or result.size <= _MOST_WIDENED
    return result.size <= source.size and is_small and is_exact(step.instructions)
