"""Reuse of memory between buffers whose lifetimes do not overlap."""

import bisect
from collections.abc import Mapping
from dataclasses import dataclass

from nnapi._compiler.program import Program
from nnapi._compiler.view import Buffer


@dataclass(frozen=True)
class MemoryPlan:
    """A slot for each buffer that is not an input, an output or a constant.

    Slots are separate allocations rather than offsets in one, because WebGPU cannot bind one
    buffer for both reading and writing. A step's output never shares a slot with its inputs.
    """

    slot_of: Mapping[Buffer, int]
    slot_bytes: tuple[int, ...]


def plan_memory(program: Program) -> MemoryPlan:
    external = {*program.inputs.values(), *program.outputs.values()}
    last_use = {
        view.buffer: position
        for position, step in enumerate(program.steps)
        for view in (*step.inputs, step.output)
    }
    slot_of: dict[Buffer, int] = {}
    slot_bytes: list[int] = []
    free: list[int] = []  # smallest first
    for position, step in enumerate(program.steps):
        written = step.output.buffer
        if written not in external and written not in slot_of:
            if not free:
                free.append(len(slot_bytes))
                slot_bytes.append(0)
            # The smallest slot that fits, or else the largest, which then grows.
            fitting = bisect.bisect_left(free, written.nbytes, key=slot_bytes.__getitem__)
            slot = slot_of[written] = free.pop(min(fitting, len(free) - 1))
            slot_bytes[slot] = max(slot_bytes[slot], written.nbytes)
        for buffer in dict.fromkeys(view.buffer for view in (*step.inputs, step.output)):
            if last_use[buffer] == position and buffer in slot_of:
                bisect.insort(free, slot_of[buffer], key=slot_bytes.__getitem__)
    return MemoryPlan(slot_of, tuple(slot_bytes))
