"""From the steps of a program to dispatches. Nothing here touches a device."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from nnapi._compiler import program as steps
from nnapi._compiler.program import Program, Step, is_basic
from nnapi.backends.webgpu._kernels import attention, products, reductions, strided
from nnapi.backends.webgpu._kernels.dispatch import Dispatch
from nnapi.backends.webgpu._kernels.halves import read_as_halves, store_as_halves
from nnapi.backends.webgpu._kernels.overwrites import (
    Overwrites,
    join_overwrites,
    overwrites,
    with_placed_maps,
)
from nnapi.backends.webgpu._kernels.ranges import fuse_ranges, with_ranges
from nnapi.backends.webgpu._kernels.siblings import Siblings, merge_siblings
from nnapi.backends.webgpu._kernels.splitting import (
    GatherPart,
    LookupPart,
    can_split,
    check_fits,
    split_to_fit,
)
from nnapi.backends.webgpu._kernels.tiles import MAX_INTEGER_INNER
from nnapi.backends.webgpu._kernels.vectors import join_to_vectors
from nnapi.backends.webgpu._limits import Limits

__all__ = ["Dispatch", "dispatches_for", "dispatches_of", "has_kernel"]

# A rule gives dispatches, or simpler steps to which the rules apply again.
_RULES: dict[type[Step], Callable[[Any, Limits], Iterable[Step]]] = {
    steps.Map: strided.map_elements,
    steps.Gather: strided.gather,
    GatherPart: strided.gather,
    steps.Scatter: strided.scatter,
    Overwrites: overwrites,
    steps.ScatterReduce: strided.scatter_reduce,
    steps.Reduce: reductions.reduce,
    steps.Scan: reductions.scan,
    steps.Pool: reductions.pool,
    steps.Softmax: reductions.softmax,
    steps.Normalize: reductions.normalize,
    steps.MatMul: products.matmul,
    Siblings: products.matmul,
    steps.Conv: products.conv,
    steps.Lookup: products.lookup,
    LookupPart: products.lookup,
    steps.Attention: attention.attention,
}


def has_kernel(limits: Limits, step: Step) -> bool:
    """There is one for every step, short of some that are very large."""
    is_integer = isinstance(step, steps.Product) and step.quantization
    if is_integer and step.flops > 2 * step.output.size * MAX_INTEGER_INNER:
        return False
    return is_basic(step) or can_split(step, limits)


def dispatches_for(program: Program, limits: Limits) -> tuple[Dispatch, ...]:
    program = with_placed_maps(with_ranges(program), limits)
    program = join_overwrites(merge_siblings(program, limits), limits)
    dispatches = [dispatch for step in program.steps for dispatch in dispatches_of(step, limits)]
    outputs = set(program.outputs.values())
    dispatches = read_as_halves(join_to_vectors(dispatches, outputs), outputs)
    if limits.has_float16:
        external = [*program.inputs.values(), *program.outputs.values()]
        dispatches = store_as_halves(dispatches, external)
    return fuse_ranges(dispatches, limits)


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
