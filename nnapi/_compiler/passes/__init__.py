"""Rewrites of a program that keep its results, up to rounding."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from nnapi._compiler.dataflow import Dataflow
from nnapi._compiler.passes.coalesce_maps import coalesce_maps
from nnapi._compiler.passes.drop_dead_steps import drop_dead_steps
from nnapi._compiler.passes.expand_composites import expand_composites
from nnapi._compiler.passes.fold_constants import fold_constants
from nnapi._compiler.passes.fuse_epilogues import fuse_epilogues
from nnapi._compiler.passes.fuse_maps import fuse_maps
from nnapi._compiler.patterns import quantize_as_read, recognise
from nnapi._compiler.program import Program, Takes

Pass: TypeAlias = Callable[[Program], Program]


def passes(takes: Takes) -> tuple[Pass, ...]:
    """Patterns and epilogues go before map fusion, while each map is still one operation."""

    def over_dataflow(*rewrites: Callable[[Dataflow], None]) -> Pass:
        def run(program: Program) -> Program:
            flow = Dataflow(program, takes)
            for rewrite in rewrites:
                rewrite(flow)
            return flow.result()

        return run

    return (
        drop_dead_steps,
        fold_constants,
        over_dataflow(recognise, fuse_epilogues, quantize_as_read),
        partial(expand_composites, takes=takes),
        over_dataflow(fuse_maps),
        coalesce_maps,
    )
