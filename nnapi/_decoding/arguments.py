"""Converters for the arguments of the image functions, beyond those of the builder."""

from collections.abc import Iterable
from typing import Any

from nnapi._graph.operators.arguments import Converter, finite, sequence


def one_or(count: int, item: Converter) -> Converter:
    """That many items, or one that stands for them all."""

    def converter(argument: Any) -> tuple[Any, ...]:
        items = sequence(item)(argument if isinstance(argument, Iterable) else [argument])
        if len(items) not in (1, count):
            raise TypeError(f"expected one number or {count}, got {len(items)}")
        return tuple(items * (count // len(items)))

    return converter


def pair(item: Converter) -> Converter:
    return one_or(2, item)


def fraction(argument: Any) -> float:
    if not 0 <= finite(argument) <= 1:
        raise TypeError(f"expected a number between 0 and 1, got {argument}")
    return float(argument)


def positive_range(item: Converter) -> Converter:
    def converter(argument: Any) -> tuple[float, float]:
        low, high = pair(item)(argument)
        if not 0 < low <= high:
            raise TypeError(f"expected a range above 0, with its lower end first, got {argument}")
        return low, high

    return converter
