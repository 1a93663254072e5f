"""A model's declared inputs and outputs, and the checks of what a caller gives for them."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import onnx

from nnapi._api.arrays import as_array, as_numpy, check_names
from nnapi._errors import NotSupportedError, OperationError
from nnapi._graph.data_types import Array, Shape
from nnapi._graph.operators.arguments import convert, sequence, unsigned
from nnapi._onnx.tensor import STORED_AS
from nnapi._onnx.weights import type_name


class TensorSpec(NamedTuple):
    """Each size is a number, the name of a symbolic size, or None for an unnamed one."""

    shape: tuple[int | str | None, ...] | None  # None if the file leaves even the rank open
    data_type: str  # NumPy's name for it


def declared(role: str, values: Iterable[onnx.ValueInfoProto]) -> dict[str, TensorSpec]:
    return {value.name: _spec(role, value) for value in values}


def _spec(role: str, value: onnx.ValueInfoProto) -> TensorSpec:
    what = f"the {role} {value.name!r}"
    kind = value.type.WhichOneof("value")
    if not isinstance(value.name, str) or not value.name or kind is None:
        raise OperationError(f"{what} has no valid name or no type")
    if kind != "tensor_type":
        raise NotSupportedError(f"{what} is of {kind.replace('_', ' ')}; WebNN has only tensors")
    data_type = type_name(value.type.tensor_type.elem_type)
    if data_type not in STORED_AS:
        raise NotSupportedError(f"{what} is {data_type}, a type that WebNN does not have")
    return TensorSpec(stated_shape(value), data_type)


def stated_shape(value: onnx.ValueInfoProto) -> tuple[int | str | None, ...] | None:
    tensor = value.type.tensor_type
    shape = tuple(
        axis.dim_value
        if axis.HasField("dim_value") and axis.dim_value >= 0
        else str(axis.dim_param) or None
        for axis in tensor.shape.dim
    )
    return shape if tensor.HasField("shape") else None


def checked_array(name: str, data: Any, spec: TensorSpec) -> Array:
    """The shape is checked first, since a view can stand for far more than it holds."""
    if has_shape := hasattr(data, "shape"):
        check_shape(name, tuple(data.shape), spec)
    try:
        array = _READERS.get(spec.data_type, as_array)(data, spec.data_type)
    except TypeError as error:
        raise TypeError(f"input {name!r}: {error}") from None
    if not has_shape:
        check_shape(name, array.shape, spec)
    return array


def _as_widened(data: Any, data_type: str) -> Array:
    """Python's numbers, for a float type that WebNN lacks."""
    if isinstance(data, list | tuple | int | float):
        as_array(data, "float32")  # which refuses what graphs cannot hold
        return np.array(data, np.float64).astype(data_type)
    if data_type == "bfloat16" and as_numpy(data).dtype != data_type:
        raise TypeError(f"expected bfloat16 data, got {as_numpy(data).dtype.name}")
    return np.asarray(data, order="C") if data_type == "bfloat16" else as_array(data, data_type)


def _as_bools(data: Any, data_type: str) -> Array:
    array = as_array(data, "uint8") if isinstance(data, list | tuple) else as_numpy(data)
    if array.dtype != np.bool_ and (array.dtype != np.uint8 or array.max(initial=0) > 1):
        raise TypeError(f"expected bool data, got {array.dtype.name}")
    return np.asarray(array, np.bool_, order="C")


_READERS = {"bool": _as_bools, "bfloat16": _as_widened, "float64": _as_widened}


@lru_cache(maxsize=64)  # a decoder has dozens of inputs that are alike
def _fits(shape: Shape, declared: tuple[int | str | None, ...]) -> bool:
    pairs = zip(declared, shape, strict=False)
    return len(shape) == len(declared) and all(
        it == size or not isinstance(it, int) for it, size in pairs
    )


def check_shape(name: str, shape: Shape, spec: TensorSpec) -> None:
    if spec.shape is not None and not _fits(shape, spec.shape):
        raise TypeError(f"input {name!r}: expected shape {list(spec.shape)}, got {list(shape)}")


def symbolic_sizes(specs: Mapping[str, TensorSpec], shapes: Mapping[str, Shape]) -> dict[str, int]:
    """The named sizes that these shapes settle."""
    return {
        symbol: size
        for name, shape in shapes.items()
        for symbol, size in zip(specs[name].shape or (), shape, strict=False)
        if isinstance(symbol, str)
    }


def check_known(names: Iterable[str], specs: Mapping[str, TensorSpec]) -> None:
    check_names("input", dict.fromkeys([*names, *specs]), specs)


def all_shapes(
    specs: Mapping[str, TensorSpec], given: Mapping[str, Iterable[int]]
) -> dict[str, Shape]:
    """A shape for every input. Those left out take their named sizes from the others."""
    if not isinstance(given, Mapping):
        raise TypeError(f"the shapes must be a mapping by input name, not {type(given).__name__}")
    check_known(given, specs)
    shapes = {name: convert(f"input {name!r}", sequence(unsigned), given[name]) for name in given}
    for name, shape in shapes.items():
        check_shape(name, shape, specs[name])
    sizes = symbolic_sizes(specs, shapes)
    for name, spec in specs.items():
        if name not in shapes:
            shape = tuple(sizes.get(it) if isinstance(it, str) else it for it in spec.shape or ())
            if spec.shape is None or None in shape:
                stated = "not stated" if spec.shape is None else list(spec.shape)
                raise TypeError(f"give a shape for the input {name!r}, which is {stated}")
            shapes[name] = shape
    return {name: shapes[name] for name in specs}
