"""Operators that rearrange elements at positions fixed by their options."""

import math
from collections.abc import Iterable
from typing import Any

from nnapi._graph.data_types import Shape
from nnapi._graph.graph import Value
from nnapi._graph.limits import MAX_TENSOR_COUNT
from nnapi._graph.operators.arguments import (
    boolean,
    number,
    one_of,
    optional,
    positive,
    sequence,
    signed,
    unsigned,
)
from nnapi._graph.operators.definition import (
    ANY,
    Call,
    Operator,
    require,
    require_broadcasts_to,
    same_kind,
)
from nnapi._util.rounding import ceil_div

_SIZES = sequence(positive)
_POSITIONS = sequence(unsigned)


def with_size(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _per_axis(call: Call, *names: str) -> list[tuple[int, ...]]:
    """For each axis, its size and its entry in each of the named options."""
    for name in names:
        require(len(call.options[name]) == call.first.rank, f"{name} needs one item an axis")
    return list(zip(call.first.shape, *(call.options[name] for name in names), strict=True))


def _require_count(count: int) -> None:
    within = 1 <= count <= MAX_TENSOR_COUNT
    require(within, f"takes 1 to {MAX_TENSOR_COUNT} tensors, got {count}")


def _concat(call: Call) -> list[Value]:
    _require_count(len(call.inputs))
    first, axis = call.first, call.axis()
    for name, value in call.inputs.items():
        require(value.data_type == first.data_type, f"{name} is {value}, not {first.data_type}")
        fits = value.rank == first.rank and first.shape == with_size(
            value.shape, axis, first.shape[axis]
        )
        require(fits, f"{name} is {value}, which differs from {first} off axis {axis}")
    total = sum(value.shape[axis] for value in call.inputs.values())
    return call.result(with_size(first.shape, axis, total))


def _splits(argument: Any) -> Any:
    return _SIZES(argument) if isinstance(argument, Iterable) else positive(argument)


def _split(call: Call) -> list[Value]:
    axis, splits = call.axis(), call.options["splits"]
    source = call.first
    length = source.shape[axis]
    _require_count(splits if isinstance(splits, int) else len(splits))
    if isinstance(splits, int):
        require(
            length % splits == 0, f"a size of {length} does not split into {splits} equal parts"
        )
        splits = call.options["splits"] = (length // splits,) * splits
    require(sum(splits) == length, f"splits add up to {sum(splits)}, not {length}")
    return [Value(with_size(source.shape, axis, size), source.data_type) for size in splits]


def _expand(call: Call) -> list[Value]:
    require_broadcasts_to(call.first.shape, call.options["new_shape"])
    return call.result(call.options["new_shape"])


def _reshape(call: Call) -> list[Value]:
    shape = call.options["new_shape"]
    require(
        math.prod(shape) == call.first.size,
        f"new_shape {list(shape)} has {math.prod(shape)} elements, not {call.first.size}",
    )
    return call.result(shape)


def _pad(call: Call) -> list[Value]:
    axes = _per_axis(call, "beginning_padding", "ending_padding")
    if call.options["mode"] == "reflection":
        fits = all(max(before, after) < size for size, before, after in axes)
        require(fits, "reflection padding must be smaller than the axis")
    call.cast_options("value")
    return call.result([sum(axis) for axis in axes])


def _reverse(call: Call) -> list[Value]:
    call.axes(range(call.first.rank))
    return call.result(call.first.shape)


def _slice(call: Call) -> list[Value]:
    if call.options["strides"] is None:
        call.options["strides"] = (1,) * call.first.rank
    axes = _per_axis(call, "starts", "sizes", "strides")
    for axis, (length, start, size, _) in enumerate(axes):
        require(start + size <= length, f"{start} + {size} passes the end of axis {axis}")
    return call.result([ceil_div(size, stride) for _, _, size, stride in axes])


def _tile(call: Call) -> list[Value]:
    return call.result([size * count for size, count in _per_axis(call, "repetitions")])


def _transpose(call: Call) -> list[Value]:
    order = call.axes(range(call.first.rank)[::-1], "permutation")
    _per_axis(call, "permutation")
    return call.result([call.first.shape[axis] for axis in order])


OPERATORS = {
    "concat": Operator(
        {"inputs": ANY.at_least(1)}, {"output": ANY.at_least(1)}, _concat, {"axis": unsigned}
    ),
    "split": Operator(
        {"input": ANY.at_least(1)},
        {"outputs": ANY.at_least(1)},
        _split,
        {"splits": _splits, "axis": unsigned},
    ),
    "expand": same_kind(ANY, _expand, new_shape=_SIZES),
    "reshape": same_kind(ANY, _reshape, new_shape=_SIZES),
    "pad": same_kind(
        ANY,
        _pad,
        beginning_padding=_POSITIONS,
        ending_padding=_POSITIONS,
        mode=one_of("constant", "edge", "reflection"),
        value=number,
    ),
    "reverse": same_kind(ANY, _reverse, axes=optional(_POSITIONS)),
    "slice": same_kind(ANY, _slice, starts=_POSITIONS, sizes=_SIZES, strides=optional(_SIZES)),
    "tile": same_kind(ANY, _tile, repetitions=_SIZES),
    "transpose": same_kind(ANY, _transpose, permutation=optional(_POSITIONS)),
    "triangular": same_kind(
        ANY.at_least(2), lambda call: call.result(call.first.shape), upper=boolean, diagonal=signed
    ),
}
