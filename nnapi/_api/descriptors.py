"""Descriptors: the specification's way to give a shape and a data type as one argument."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from nnapi._graph.operators.arguments import boolean, convert

_KEYS = ("dataType", "data_type", "shape", "readable", "writable")


class MLOperandDescriptor(NamedTuple):
    """The shape and data type of a tensor."""

    shape: tuple[int, ...]
    data_type: str


Descriptor: TypeAlias = MLOperandDescriptor | Mapping[str, Any]


class _Default(str):
    """A default argument that can be told from the same string given by the caller."""


DEFAULT_TYPE: str = _Default("float32")


def is_descriptor(argument: object) -> bool:
    """A mapping, or a named tuple such as those in a graph's or a model's `inputs`."""
    return isinstance(argument, Mapping) or (
        isinstance(argument, tuple) and hasattr(argument, "data_type")
    )


def shape_and_type(shape: Any, data_type: DTypeLike = DEFAULT_TYPE) -> tuple[Any, DTypeLike]:
    """From the arguments `(shape, data_type)` or `(descriptor)`. The caller validates them."""
    if not is_descriptor(shape):
        return shape, data_type
    if data_type is not DEFAULT_TYPE:
        raise TypeError("a descriptor has its own data type")
    if not isinstance(shape, Mapping):
        return shape.shape, shape.data_type
    data_types = [shape[key] for key in ("dataType", "data_type") if key in shape]
    if len(data_types) != 1 or "shape" not in shape or not all(key in _KEYS for key in shape):
        raise TypeError(
            "a descriptor has the keys 'shape' and 'dataType' (or 'data_type'), and for a tensor "
            f"'readable' and 'writable'; got {list(shape)[:8]}"
        )
    return shape["shape"], data_types[0]


def tensor_usage(shape: object, readable: bool, writable: bool) -> dict[str, bool]:
    """A tensor is readable or writable if either its descriptor or the keyword says so."""
    stated = shape if isinstance(shape, Mapping) else {}
    return {
        name: convert(name, boolean, stated.get(name, False)) or bool(keyword)
        for name, keyword in (("readable", readable), ("writable", writable))
    }


def constant_arguments(
    first: Any, second: Any, shape: Iterable[int] | None
) -> tuple[Any, DTypeLike | None, Iterable[int] | None]:
    """The data, type and shape. The specification puts the descriptor or the type first."""
    if is_descriptor(first):
        if shape is not None:
            raise TypeError("a descriptor has its own shape")
        shape, data_type = shape_and_type(first)
        if second is None:
            raise TypeError("the data must follow the descriptor")
        return second, data_type, shape
    if isinstance(first, str | np.dtype | type) and second is not None:
        return second, first, shape
    return first, second, shape
