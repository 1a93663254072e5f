"""Checks on the arguments of the image functions."""

import math
import numbers
from collections.abc import Collection, Iterable
from typing import Any


def one_of(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, got {value!r}")
    return value


def whole(name: str, value: object, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be in whole numbers, got {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, got {value}")
    return int(value)


def finite(name: str, value: object) -> float:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be in numbers, got {value!r}")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, got {value}")
    return float(value)


def several(value: object) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)


def pair(name: str, value: object) -> tuple[Any, Any]:
    """Two values, or one that stands for both."""
    values = several(value)
    if len(values) not in (1, 2):
        raise TypeError(f"{name} must be one number or two, got {value!r}")
    return values[0], values[-1]


def whole_pair(name: str, value: object, least: int = 1) -> tuple[int, int]:
    first, second = pair(name, value)
    return whole(name, first, least), whole(name, second, least)


def fraction_pair(name: str, value: object) -> tuple[float, float]:
    first, second = (finite(name, number) for number in pair(name, value))
    if not (0 <= first <= 1 and 0 <= second <= 1):
        raise ValueError(f"{name} must be between 0 and 1, got {value!r}")
    return first, second


def positive_range(name: str, value: object) -> tuple[float, float]:
    low, high = (finite(name, number) for number in pair(name, value))
    if not 0 < low <= high:
        raise ValueError(f"{name} must be a range above 0, with its lower end first, got {value!r}")
    return low, high
