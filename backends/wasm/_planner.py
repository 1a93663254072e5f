"""Plans a graph: gives its buffers places, and lays out its jobs as the module reads them."""

import itertools
import math
from collections.abc import Hashable, Iterable, Iterator
from typing import cast

import numpy as np

from nnapi._compiler import compile_graph
from nnapi._compiler.memory_plan import plan_memory
from nnapi._compiler.program import Program
from nnapi._compiler.view import Buffer, View
from nnapi._graph.data_types import ITEM_SIZES
from nnapi._graph.graph import Graph
from nnapi.backends._packing import Packing
from nnapi.backends.wasm import _tuning
from nnapi.backends.wasm._abi import Command, Field, Struct
from nnapi.backends.wasm._heap import aligned
from nnapi.backends.wasm._jobs import Job, even_part
from nnapi.backends.wasm._kernels import encode_step, takes
from nnapi.backends.wasm._plan import (
    ABSOLUTE,
    ARENA,
    FIRST_TENSOR,
    IMAGE,
    Commands,
    Extent,
    Plan,
    PlannedStep,
)

_COMMAND_BYTES = 4 * len(Command._fields)
_MOST_COMMANDS_A_JOB = 1 << 16  # so that a step that would run for years still builds at once

# A region and an offset into it. A symbol's region has its name until the constants are counted.
_Word = tuple[int | str, int]


def plan_graph(graph: Graph, guard_bytes: int = 0, *, groups_bytes: bool = False) -> Plan:
    """Leaves `guard_bytes` unused on both sides of every tensor in the arena.

    `groups_bytes` is for an engine that gains from byte_groups.h. It changes no result.
    """
    program = compile_graph(graph, takes)
    places = _Places(program, guard_bytes)
    image = _Image(places)
    commands: list[_Word] = []
    times: list[float] = []
    spans = []
    for step in program.steps:
        places.begin_step()
        first = len(times)
        kernel, jobs = encode_step(step, groups_bytes)
        for command, nanoseconds in itertools.chain.from_iterable(map(_commands, jobs)):
            commands += image.flatten(command)
            times.append(nanoseconds)
        extents = tuple(places.touched) if guard_bytes else ()
        spans.append((step, kernel, range(first, len(times)), extents))
    start = image.append(commands)
    symbols = dict.fromkeys(region for region, _ in image.words if isinstance(region, str))
    numbers = dict(zip(symbols, itertools.count(places.region_count)))
    return Plan(
        inputs={name: graph.inputs[name].stored for name in program.inputs},
        outputs={name: graph.outputs[name].stored for name in program.outputs},
        constants=tuple(places.constants),
        symbols=tuple(symbols),
        arena_bytes=places.arena_bytes,
        words=np.array([offset for _, offset in image.words], np.int64).astype(np.uint32),
        regions=np.array(
            [numbers[r] if isinstance(r, str) else r for r, _ in image.words], np.uint32
        ),
        batches=_batches(range(len(times)), times, start),
        steps=tuple(
            PlannedStep(kernel, step.nodes, step.flops, _batches(span, times, start), extents)
            for step, kernel, span, extents in spans
        ),
    )


class _Places:
    """Where each buffer and constant is. The scratch of every step starts after the slots."""

    def __init__(self, program: Program, guard_bytes: int) -> None:
        self._guard_bytes = guard_bytes
        memory = plan_memory(program)
        starts = list(itertools.accumulate(map(self._room, memory.slot_bytes), initial=guard_bytes))
        tensors = [*program.inputs.values(), *program.outputs.values()]
        self._buffers = {buffer: (ARENA, starts[slot]) for buffer, slot in memory.slot_of.items()}
        self._buffers |= {buffer: (i, 0) for i, buffer in enumerate(tensors, FIRST_TENSOR)}
        self._constant_regions: dict[Hashable, int] = {}
        self._scratch_start = self._scratch_end = self.arena_bytes = starts[-1]
        self.region_count = FIRST_TENSOR + len(tensors)
        self.constants: list[Packing] = []
        self.touched: dict[Extent, None] = {}  # by the current step

    def _room(self, nbytes: int) -> int:
        return aligned(nbytes) + self._guard_bytes

    def begin_step(self) -> None:
        self._scratch_end = self._scratch_start
        self.touched = {}

    def of_buffer(self, buffer: Buffer) -> tuple[int, int]:
        if buffer.constant is not None:
            return self.of_constant(Packing.whole(buffer))
        if buffer not in self._buffers:
            self._buffers[buffer] = ARENA, self._scratch_end
            self._scratch_end += self._room(buffer.nbytes)
            self.arena_bytes = max(self.arena_bytes, self._scratch_end)
        self.touched[Extent(*self._buffers[buffer], buffer.nbytes)] = None
        return self._buffers[buffer]

    def of_constant(self, packing: Packing) -> tuple[int, int]:
        region = self._constant_regions.setdefault(packing.key, self.region_count)
        if region == self.region_count:
            self.constants.append(packing)
            self.region_count += 1
        return region, 0


class _Image:
    """Equal structs and arrays are stored once."""

    def __init__(self, places: _Places) -> None:
        self.words: list[_Word] = []
        self._places = places
        self._offsets: dict[tuple[_Word, ...], int] = {}

    def append(self, words: list[_Word]) -> int:
        offset = self._offsets.setdefault(tuple(words), 4 * len(self.words))
        if offset == 4 * len(self.words):
            self.words += words
        return offset

    def flatten(self, fields: Iterable[Field]) -> list[_Word]:
        """The words of a struct or an array, after appending whatever it points to."""
        words: list[_Word] = []
        for field in fields:
            if isinstance(field, int | None):
                words.append((ABSOLUTE, field or 0))
            elif isinstance(field, View):
                region, start = self._places.of_buffer(field.buffer)
                words.append((region, start + field.offset * ITEM_SIZES[field.data_type]))
            elif isinstance(field, tuple):
                words += self.flatten(cast(Struct, field))
            elif isinstance(field, list):
                words.append((IMAGE, self.append(self.flatten(field))))
            elif isinstance(field, Packing):
                words.append(self._places.of_constant(field))
            elif isinstance(field, str):
                words.append((field, 0))
            else:
                words.append((ABSOLUTE, _float_bits(field)))
        return words


def _float_bits(number: float) -> int:
    with np.errstate(over="ignore"):
        return int(np.float32(number).view(np.uint32))


def _commands(job: Job) -> Iterator[tuple[Command, float]]:
    """One command and its time, or several if the job is too long to sit through after Ctrl-C."""
    each = job.nanoseconds / job.items
    is_shared = job.nanoseconds >= _tuning.SMALLEST_SHARED_STEP
    grain = math.ceil(_tuning.SMALLEST_PIECE / each) if is_shared else job.items
    most = max(math.ceil(_tuning.LONGEST_CALL / each), _tuning.FEWEST_ITEMS_A_COMMAND)
    size = even_part(job.items, max(most, job.items // _MOST_COMMANDS_A_JOB))
    for first in range(0, job.items, size):
        end = min(first + size, job.items)
        yield Command(job.kernel, [job.arguments], first, end, grain), each * (end - first)


def _batches(commands: range, times: list[float], start: int) -> tuple[Commands, ...]:
    firsts = []
    elapsed = math.inf
    for command in commands:
        elapsed += times[command]
        if elapsed > _tuning.LONGEST_CALL:
            firsts.append(command)
            elapsed = times[command]
    bounds = itertools.pairwise([*firsts, commands.stop])
    return tuple([Commands(start + first * _COMMAND_BYTES, end - first) for first, end in bounds])
