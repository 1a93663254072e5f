"""What a stage is built for: which inputs' values, which exact sizes, and which sizes may vary.

A size is exact until it is seen to change, or comes marked as `Varying`. From then on it is an
unknown of a padded graph, unless some operator turns out to need it exactly.
"""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeAlias

from nnapi._onnx.size_arithmetic import INTEGERS, MOST_SIZES
from nnapi._onnx.stages.values import Datum, Values, Varying

# An input's name, and one of its axes; or else `~i`, for its element `i`.
Slot: TypeAlias = tuple[str, int]

_LARGEST_UNKNOWN = 2**30


@dataclass
class Keys:
    """What has been learned about the inputs of one body."""

    pads_shapes: bool = False
    pads_values: bool = False
    carry: Mapping[str, str] = field(default_factory=dict)  # the outputs that come back as inputs
    in_place: bool = False  # whether a stage may write such an output over its input
    gives_new_rows: bool = False  # whether it then also gives what it wrote, for a `Mirror`
    reads: dict[str, None] = field(default_factory=dict)  # the inputs that any stage has used
    deciding: set[str] = field(default_factory=set)  # those whose values a stage has needed
    exact: set[Slot] = field(default_factory=set)
    exact_when_zero: set[Slot] = field(default_factory=set)
    _changing: set[Slot] = field(default_factory=set)
    _last: dict[Slot, int] = field(default_factory=dict)

    def key(self, values: Values) -> Hashable:
        """Equal for the inputs that differ only in their data and their unknowns."""
        parts: list[Hashable] = []
        unknowns: dict[Hashable, int] = {}
        for name in self.reads:
            value = values[name]
            if not isinstance(value, Datum):
                parts.append(value is None)
            elif value.constant:
                parts.append(value.constant)
            elif self.decides(name, value) and not _holds_sizes(value):
                parts.append((value.data_type, value.shape, value.read().tobytes()))
            else:
                numbers = [
                    number if token is None else [unknowns.setdefault(token, len(unknowns))]
                    for _, number, token in self.numbers(name, value)
                ]
                parts.append((value.data_type, len(value.shape), repr(numbers)))
        return tuple(parts)

    def decides(self, name: str, value: Datum) -> bool:
        return value.decides or name in self.deciding

    def numbers(self, name: str, value: Datum) -> Iterator[tuple[Slot, int, Hashable | None]]:
        """Its sizes, then any elements that decide. Unknowns that are one have the same token."""
        decides = self.decides(name, value)
        is_empty = any(type(size) is int and not size for size in value.shape)
        may_pad = self.pads_shapes and not decides and not is_empty
        for axis, size in enumerate(value.shape):
            # One token or one row has kernels of its own. A cache only passes through that size.
            is_one = type(size) is int and size == 1 and name not in self.carry.values()
            token = self._token((name, axis), size) if may_pad and not is_one else None
            yield (name, axis), size, token
        if decides and _holds_sizes(value):
            for index, number in enumerate(_elements(value)):
                slot = name, ~index
                yield slot, number, self._token(slot, number) if self.pads_values else None

    def note_changes(self, values: Values) -> None:
        """Call it with the inputs of each build."""
        for name in self.reads:
            if isinstance(value := values[name], Datum) and not value.constant:
                for slot, number, _ in self.numbers(name, value):
                    if self._last.setdefault(slot, number) != number:
                        self._changing.add(slot)
                    if not number and name in self.carry.values():
                        break  # the later sizes of an empty cache may be made up

    @contextmanager
    def forgetting_on_failure(self) -> Iterator[None]:
        """A size that the model refuses is no reason to pad."""
        changing, last = set(self._changing), dict(self._last)
        try:
            yield
        except BaseException:
            self._changing, self._last = changing, last
            raise

    def _token(self, slot: Slot, number: int) -> Hashable | None:
        if slot in self.exact or not 0 <= number <= _LARGEST_UNKNOWN:
            return None
        if not number and slot in self.exact_when_zero:
            return None
        if type(number) is Varying:
            return id(number)
        return (number,) if slot in self._changing else None


def numbers_at(slots: Iterable[Slot], values: Values) -> list[int]:
    numbers = []
    for name, index in slots:
        value = values[name]
        assert isinstance(value, Datum)
        numbers.append(value.shape[index] if index >= 0 else _elements(value)[~index])
    return numbers


def _holds_sizes(value: Datum) -> bool:
    return value.data_type in INTEGERS and math.prod(value.shape) <= MOST_SIZES


def _elements(value: Datum) -> tuple[int, ...]:
    return value.elements or tuple(value.read().ravel().tolist())
