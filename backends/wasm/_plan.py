"""A graph as plain data, which any of the binaries can run on any number of threads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nnapi._graph.data_types import Array
from nnapi._graph.graph import Node, Value
from nnapi.backends._packing import Packing

# The first regions. One follows for each input, each output, each constant and each symbol.
ABSOLUTE, IMAGE, ARENA, FIRST_TENSOR = range(4)


class Commands(NamedTuple):
    """Neighbouring commands of the image, for one call of the module's `run`."""

    offset: int
    length: int


class Extent(NamedTuple):
    """The bytes of one tensor."""

    region: int
    offset: int
    nbytes: int


class PlannedStep(NamedTuple):
    """For profiles and checked mode."""

    kernel: str
    nodes: tuple[Node, ...]
    flops: int
    batches: tuple[Commands, ...]
    extents: tuple[Extent, ...]  # of what it reads and writes, if there are guard bytes


@dataclass(frozen=True, eq=False, kw_only=True)
class Plan:
    """An image of commands and their arguments, in which each word is an offset into a region."""

    inputs: Mapping[str, Value]
    outputs: Mapping[str, Value]
    constants: tuple[Packing, ...]
    symbols: tuple[str, ...]
    arena_bytes: int  # for activations and scratch; it holds nothing between runs
    words: Array  # uint32
    regions: Array  # uint32, for each word
    batches: tuple[Commands, ...]  # the whole run, in calls short enough to interrupt
    steps: tuple[PlannedStep, ...]

    def relocated(self, bases: Sequence[int]) -> Array:
        """The image's words, given the address of every region."""
        words: Array = self.words + np.array(bases, np.uint32)[self.regions]
        return words
