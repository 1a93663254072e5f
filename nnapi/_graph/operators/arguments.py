"""Converters from Python arguments to the specification's Web IDL types."""

import numbers
import sys
from collections.abc import Callable, Iterable, Mapping, Set
from itertools import islice
from typing import Any

import numpy as np

Converter = Callable[[Any], Any]

_LONGEST_LIST = 1 << 16  # past any valid one, so that data given by mistake fails at once


def convert(name: str, converter: Converter, argument: object) -> Any:
    try:
        return converter(argument)
    except TypeError as error:
        raise TypeError(f"{name}: {error}") from None


def integer(low: int, high: int) -> Converter:
    def converter(argument: Any) -> int:
        if isinstance(argument, bool) or not isinstance(argument, int | np.integer):
            raise TypeError(f"expected an integer, got {argument!r}")
        if not low <= argument <= high:
            raise TypeError(f"expected an integer from {low} to {high}, got {argument}")
        return int(argument)

    return converter


unsigned = integer(0, 2**32 - 1)
positive = integer(1, 2**32 - 1)
signed = integer(-(2**31), 2**31 - 1)


def boolean(argument: Any) -> bool:
    if not isinstance(argument, int | np.integer | np.bool_):
        raise TypeError(f"expected True or False, got {argument!r}")
    return bool(argument)


def number(argument: Any) -> float:
    """An MLNumber: any real, with integers kept exact."""
    if not isinstance(argument, numbers.Real):
        raise TypeError(f"expected a number, got {argument!r}")
    return int(argument) if isinstance(argument, numbers.Integral) else float(argument)


def finite(argument: Any) -> float:
    if not abs(number(argument)) <= sys.float_info.max:
        raise TypeError(f"expected a finite number, got {argument}")
    return float(argument)


def one_of(*choices: str) -> Converter:
    def converter(argument: Any) -> str:
        if not isinstance(argument, str) or argument not in choices:
            raise TypeError(f"expected one of {', '.join(choices)}; got {argument!r}")
        return argument

    return converter


def sequence(item: Converter, length: int | None = None) -> Converter:
    def converter(argument: Any) -> tuple[Any, ...]:
        if not isinstance(argument, Iterable) or isinstance(argument, str | bytes | Set | Mapping):
            raise TypeError(f"expected a list, got {argument!r}")
        items = tuple([item(element) for element in islice(argument, _LONGEST_LIST)])
        if len(items) == _LONGEST_LIST:
            raise TypeError(f"expected a short list, got {_LONGEST_LIST:,} items or more")
        if length is not None and len(items) != length:
            raise TypeError(f"expected {length} items, got {list(items)}")
        return items

    return converter


def optional(converter: Converter, default: object = None) -> Converter:
    """None stands for an absent member of an options dictionary."""
    return lambda argument: default if argument is None else converter(argument)
