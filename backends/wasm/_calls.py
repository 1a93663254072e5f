"""A kernel call before anything has an address."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from nnapi._compiler.view import View
from nnapi._graph.data_types import Array, Shape
from nnapi._rounding import ceil_div

Symbols: TypeAlias = Mapping[str, int]  # a binary's functions and blocking constants, by name


class Target(NamedTuple):
    symbols: Symbols
    threads: int


class Weights(NamedTuple):
    """Constant data in a kernel's own layout. Graphs share those with equal keys."""

    key: Hashable
    shape: Shape
    data_type: str
    fill: Callable[[Array], None]


# One 32-bit field of a C struct. None is a null pointer; a view, weights and a list are pointers to
# their first element. A view of a buffer that the program does not know is the step's scratch.
Word: TypeAlias = "int | float | View | Weights | list[Word] | None"


class Call(NamedTuple):
    kernel: str
    arguments: Sequence[Word]  # in the order of the kernel's struct
    items: int
    nanoseconds: float  # estimated, for all items on one core


Encoded: TypeAlias = tuple[str, list[Call]]  # a step's name in a profile, and its calls


def even_part(count: int, most: int, multiple: int = 1) -> int:
    """The size of parts that cut `count` as evenly as they can, given at `most` in each."""
    parts = ceil_div(count, max(most // multiple, 1) * multiple)
    return ceil_div(count, parts * multiple) * multiple
