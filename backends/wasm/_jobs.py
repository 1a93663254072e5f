"""A kernel's work on one step, before anything has an address."""

from typing import NamedTuple, TypeAlias

from nnapi._util.rounding import ceil_div
from nnapi.backends.wasm._abi import Struct


class Job(NamedTuple):
    kernel: str
    arguments: Struct
    items: int
    nanoseconds: float  # estimated, for all items on one core


Encoded: TypeAlias = tuple[str, list[Job]]  # a step's name in a profile, and its jobs


def even_part(count: int, most: int, multiple: int = 1) -> int:
    """The size of parts that cut `count` as evenly as they can, given at `most` in each."""
    parts = ceil_div(count, max(most // multiple, 1) * multiple)
    return ceil_div(count, parts * multiple) * multiple
