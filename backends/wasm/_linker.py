"""Turns a program into an image: the commands and arguments that the module walks."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nnapi._compiler.memory_plan import plan_memory
from nnapi._compiler.program import Program
from nnapi._compiler.view import Buffer, View
from nnapi._graph.data_types import ITEM_SIZES, Array
from nnapi._graph.graph import Node
from nnapi._rounding import ceil_div
from nnapi.backends.wasm import _tuning
from nnapi.backends.wasm._calls import Call, Target, Weights, Word, even_part
from nnapi.backends.wasm._heap import aligned
from nnapi.backends.wasm._kernels import encode_step

_COMMAND_BYTES = 20  # kernel, arguments, first, end, grain
_MOST_COMMANDS_A_CALL = 1 << 16  # so that a step that would run for years still builds at once

# A pointer is an offset into a region. The program's inputs, then its outputs, follow these.
_ABSOLUTE, _IMAGE, _ARENA, _FIRST_TENSOR = range(4)


class Commands(NamedTuple):
    """Neighbouring commands of an image."""

    offset: int
    length: int


class LinkedStep(NamedTuple):
    kernel: str
    nodes: tuple[Node, ...]
    flops: int
    batches: list[Commands]


@dataclass(frozen=True)
class Image:
    words: Array
    regions: Array  # for each word
    arena_bytes: int
    batches: list[Commands]  # the whole program, in calls short enough to interrupt
    steps: list[LinkedStep]

    def relocated(self, address: int, arena: int, tensors: tuple[int, ...]) -> Array:
        """The words as they must be with the image and its regions at these addresses."""
        words: Array = self.words + np.array([0, address, arena, *tensors], np.uint32)[self.regions]
        return words


def link(program: Program, target: Target, place_weights: Callable[[Weights], int]) -> Image:
    return _Linker(program, target, place_weights).link()


class _Linker:
    def __init__(
        self, program: Program, target: Target, place_weights: Callable[[Weights], int]
    ) -> None:
        self._program = program
        self._target = target
        self._place_weights = place_weights
        self._words: list[int] = []
        self._regions: list[int] = []
        plan = plan_memory(program)
        starts = [0, *itertools.accumulate(map(aligned, plan.slot_bytes))]
        self._places = {buffer: (_ARENA, starts[slot]) for buffer, slot in plan.slot_of.items()}
        tensors = [*program.inputs.values(), *program.outputs.values()]
        self._places |= {buffer: (i, 0) for i, buffer in enumerate(tensors, _FIRST_TENSOR)}
        self._scratch_start = self._scratch_end = self._arena_bytes = starts[-1]

    def link(self) -> Image:
        commands: list[tuple[int, ...]] = []
        times: list[float] = []
        spans = []
        for step in self._program.steps:
            self._scratch_end = self._scratch_start
            first = len(commands)
            name, calls = encode_step(step, self._target)
            for call in calls:
                self._add_commands(call, commands, times)
            spans.append((step, name, range(first, len(commands))))
        start = 4 * len(self._words)
        for command in commands:
            self._words += command
            self._regions += (_ABSOLUTE, _IMAGE, _ABSOLUTE, _ABSOLUTE, _ABSOLUTE)
        return Image(
            np.array(self._words, np.int64).astype(np.uint32),
            np.array(self._regions, np.uint32),
            self._arena_bytes,
            _batches(range(len(commands)), times, start),
            [
                LinkedStep(name, step.nodes, step.flops, _batches(span, times, start))
                for step, name, span in spans
            ],
        )

    def _add_commands(
        self, call: Call, commands: list[tuple[int, ...]], times: list[float]
    ) -> None:
        """One command, or several if the call is too long to sit through after Ctrl-C."""
        symbols, threads = self._target
        assert len(call.arguments) == symbols[f"{call.kernel}_words"], call.kernel
        arguments = self._append(list(call.arguments))
        each = call.nanoseconds / call.items
        is_shared = call.nanoseconds >= _tuning.SMALLEST_SHARED_STEP
        grain = math.ceil(_tuning.SMALLEST_PIECE / each) if is_shared else call.items
        most = math.ceil(_tuning.LONGEST_CALL / each) * threads
        size = even_part(call.items, max(most, call.items // _MOST_COMMANDS_A_CALL))
        for first in range(0, call.items, size):
            end = min(first + size, call.items)
            commands.append((symbols[call.kernel], arguments, first, end, grain))
            times.append(each * ceil_div(end - first, threads))

    def _append(self, words: list[Word]) -> int:
        """Add a struct or an array, after whatever it points to, and return its offset."""
        resolved = [(_ABSOLUTE, w) if isinstance(w, int) else self._resolve(w) for w in words]
        offset = 4 * len(self._words)
        self._regions += [region for region, _ in resolved]
        self._words += [value for _, value in resolved]
        return offset

    def _resolve(self, word: Word) -> tuple[int, int]:
        if isinstance(word, View):
            region, start = self._locate(word.buffer)
            return region, start + word.offset * ITEM_SIZES[word.data_type]
        if isinstance(word, list):
            return _IMAGE, self._append(word)
        if isinstance(word, Weights):
            return _ABSOLUTE, self._place_weights(word)
        return _ABSOLUTE, 0 if word is None else _float_bits(word)

    def _locate(self, buffer: Buffer) -> tuple[int, int]:
        if buffer not in self._places:
            if buffer.constant is not None:
                self._places[buffer] = _ABSOLUTE, self._place_weights(_as_it_is(buffer))
            else:
                self._places[buffer] = _ARENA, self._scratch_end
                self._scratch_end += aligned(buffer.nbytes)
                self._arena_bytes = max(self._arena_bytes, self._scratch_end)
        return self._places[buffer]


def _float_bits(number: float) -> int:
    with np.errstate(over="ignore"):
        return int(np.float32(number).view(np.uint32))


def _as_it_is(buffer: Buffer) -> Weights:
    view = View.of(buffer, (buffer.size,))
    return Weights(
        view.constant_key, view.shape, view.data_type, lambda to: np.copyto(to, view.array())
    )


def _batches(commands: range, times: list[float], start: int) -> list[Commands]:
    firsts = []
    elapsed = math.inf
    for command in commands:
        elapsed += times[command]
        if elapsed > _tuning.LONGEST_CALL:
            firsts.append(command)
            elapsed = times[command]
    bounds = itertools.pairwise([*firsts, commands.stop])
    return [Commands(start + first * _COMMAND_BYTES, end - first) for first, end in bounds]
