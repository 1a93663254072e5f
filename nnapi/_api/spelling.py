"""Errors that name the Python form of a call that was written as in JavaScript."""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ParamSpec, TypeVar

C = TypeVar("C", bound=type)
P = ParamSpec("P")
T = TypeVar("T")


def spelling_hint(name: str, known: Iterable[str]) -> str:
    """The end of a message, if a public name differs from this one only in case and underscores."""

    def letters(word: str) -> str:
        return word.replace("_", "").lower()

    for candidate in known:
        if candidate[0] != "_" and name[:1] != "_" and letters(candidate) == letters(name):
            return "" if candidate == name else f"; in Python it is spelled {candidate!r}"
    return ""


def with_spelling_hints(cls: C) -> C:
    """Make a class explain camelCase attributes, and camelCase keywords of its public methods."""
    for name, method in inspect.getmembers(cls, inspect.isfunction):
        if not name.startswith("_"):
            setattr(cls, name, with_keyword_hints(method))
    cls.__getattr__ = _missing_attribute  # type: ignore[attr-defined]
    return cls


def _missing_attribute(self: object, name: str) -> Any:
    if hint := spelling_hint(name, dir(type(self))):
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}{hint}")
    return object.__getattribute__(self, name)  # for Python's own error, or a property's


def with_keyword_hints(function: Callable[P, T]) -> Callable[P, T]:
    """Make a function explain a camelCase keyword, and options that are given as a dictionary."""

    @functools.wraps(function)
    def checked(*arguments: P.args, **keywords: P.kwargs) -> T:
        try:
            return function(*arguments, **keywords)
        except TypeError:
            if problem := _misspelling(function, arguments, keywords):
                raise TypeError(f"{function.__name__}: {problem}") from None
            raise

    return checked


def _misspelling(
    function: Callable[..., Any], arguments: tuple[Any, ...], keywords: Iterable[str]
) -> str | None:
    parameters = inspect.signature(function).parameters
    for keyword in keywords:
        if hint := spelling_hint(keyword, parameters):
            return f"there is no argument {keyword!r}{hint}"
    options = [name for name, it in parameters.items() if it.kind is it.KEYWORD_ONLY]
    surplus = arguments[len(parameters) - len(options) :]
    if options and surplus and isinstance(surplus[0], Mapping):
        return f"give options as keyword arguments, not a dict; they are {', '.join(options)}"
    return None
