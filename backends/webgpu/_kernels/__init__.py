"""From the steps of a program to dispatches. Nothing here touches a device."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from nnapi._compiler import program as steps
from nnapi._compiler.program import Program, Step
from nnapi.backends.webgpu._kernels import attention, products, reductions, strided
from nnapi.backends.webgpu._kernels.dispatch import Dispatch
from nnapi.backends.webgpu._kernels.fusion import fuse_attention
from nnapi.backends.webgpu._kernels.splitting import GatherPart, check_fits, split_to_fit
from nnapi.backends.webgpu._limits import Limits

__all__ = ["Dispatch", "dispatches_for", "dispatches_of"]

# A rule gives dispatches, or simpler steps to which the rules apply again.
_RULES: dict[type[Step], Callable[[Any, Limits], Iterable[Step]]] = {
    steps.Map: strided.map_elements,
    steps.Gather: strided.gather,
    GatherPart: strided.gather,
    steps.Scatter: strided.scatter,
    steps.Reduce: reductions.reduce,
    steps.Scan: reductions.scan,
    steps.Pool: reductions.pool,
    steps.Softmax: reductions.softmax,
    steps.Normalize: reductions.normalize,
    steps.MatMul: products.matmul,
    steps.Conv: products.conv,
    attention.Attention: attention.attention,
}


def dispatches_for(program: Program, limits: Limits) -> tuple[Dispatch, ...]:
    steps = fuse_attention(program, limits)
    return tuple([dispatch for step in steps for dispatch in dispatches_of(step, limits)])


def dispatches_of(step: Step, limits: Limits) -> Iterator[Dispatch]:
    pending = [step]
    while pending:
        part = pending.pop()
        if isinstance(part, Dispatch):
            check_fits(part, step.nodes, limits)
            yield replace(part, nodes=step.nodes)
        else:
            parts = split_to_fit(part, limits) or _RULES[type(part)](part, limits)
            pending.extend(reversed(list(parts)))
