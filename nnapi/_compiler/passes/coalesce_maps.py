"""Gives each map the fewest axes, in its output's memory order, so that inner loops are long."""

from dataclasses import replace

from nnapi._compiler.program import Map, Program
from nnapi._compiler.view import coalesce


def coalesce_maps(program: Program) -> Program:
    steps = [_coalesced(step) if isinstance(step, Map) else step for step in program.steps]
    return replace(program, steps=tuple(steps))


def _coalesced(step: Map) -> Map:
    order = step.output.memory_order()
    output, *inputs = coalesce([view.permute(order) for view in (step.output, *step.inputs)])
    renamed = dict(zip(step.inputs, inputs, strict=True))
    return replace(step, output=output, expression=step.expression.with_views(renamed.__getitem__))
