"""Writes out the operations that were kept whole for an epilogue, where none has absorbed them."""

from dataclasses import replace

from nnapi._compiler.expression import COMPOSITES, Expression
from nnapi._compiler.program import Map, Program, Step, Takes, is_basic


def expand_composites(program: Program, takes: Takes) -> Program:
    def expanded(step: Step) -> Step:
        if not isinstance(step, Map) or not any(it.op in COMPOSITES for it in step.instructions):
            return step
        if not is_basic(step) and takes(step):
            return step
        return replace(step, expression=step.expression.rebuild(_written_out))

    return replace(program, steps=tuple(map(expanded, program.steps)))


def _written_out(part: Expression) -> Expression:
    return COMPOSITES[part.op](part) if part.op in COMPOSITES else part
