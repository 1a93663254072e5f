"""Seeded inputs that a model can really take, for the tools that run it without data."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nnapi._graph.data_types import FLOAT_TYPES, Array, Shape, integer_range
from nnapi._graph.graph import Graph, Node, Value
from nnapi._onnx.model import OnnxModel
from nnapi._onnx.signature import TensorSpec, check_known, checked_array, symbolic_sizes
from nnapi._onnx.tensor import check_limits

_IMAGE_SIZES = (1, 3, 224, 224)
_SEQUENCE_LENGTH = 128

# Operators whose output holds the values of these operands (of every one, for None).
_CARRIERS: dict[str, tuple[str, ...] | None] = {
    **dict.fromkeys(("cast", "clamp", "concat", "expand", "identity", "max", "min", "pad"), None),
    **dict.fromkeys(("add", "reshape", "reverse", "slice", "split", "tile", "transpose"), None),
    **dict.fromkeys(("gather", "gather_elements", "gather_nd"), ("input",)),
    "where": ("true_value", "false_value"),
}


def complete_inputs(
    model: OnnxModel, given: Mapping[str, Any], dims: Mapping[str, int], seed: int = 0
) -> dict[str, Array]:
    """The given inputs, and seeded ones for the rest. `dims` sets symbolic sizes by name."""
    specs = model.inputs
    check_known(given, specs)
    symbols = {
        it: None for spec in specs.values() for it in spec.shape or () if isinstance(it, str)
    }
    for symbol in dims.keys() - symbols:
        known = ", ".join(map(repr, symbols)) or "none"
        raise TypeError(f"unknown symbolic size {symbol!r} (the model has: {known})")
    arrays = {name: checked_array(name, data, specs[name]) for name, data in given.items()}
    sizes = symbolic_sizes(specs, {name: array.shape for name, array in arrays.items()})
    for symbol, size in dims.items():
        if sizes.setdefault(symbol, size) != size:
            raise TypeError(f"{symbol!r} is set to {size}, but is {sizes[symbol]} in a given input")
    missing = [name for name in specs if name not in arrays]
    for name in missing:
        shape = _shape(name, specs[name], sizes)
        check_limits(shape, specs[name].data_type)
        arrays[name] = np.ones(shape, specs[name].data_type)
    limits: dict[str, int] = {}
    if any(specs[name].data_type not in FLOAT_TYPES for name in missing):
        limits = _index_limits(model._specialise(arrays).graph)
    random = np.random.default_rng(seed)
    for name in missing:
        if name not in model._deciding:
            arrays[name] = _seeded(arrays[name], limits.get(name), random)
    return {name: arrays[name] for name in specs}


def _shape(name: str, spec: TensorSpec, sizes: dict[str, int]) -> Shape:
    """The input's shape. Named sizes that nothing has settled are added to `sizes`."""
    if spec.shape is None:
        raise TypeError(f"the model states no shape for the input {name!r}, so it must be given")
    rank = len(spec.shape)
    usual = _IMAGE_SIZES if rank == 4 else (1, *[_SEQUENCE_LENGTH] * (rank - 1))
    return tuple(
        sizes.setdefault(size, default)
        if isinstance(size, str)
        else default
        if size is None
        else size
        for size, default in zip(spec.shape, usual, strict=False)
    )


def _seeded(ones: Array, limit: int | None, random: np.random.Generator) -> Array:
    """Wide integers that index nothing are masks, counts or divisors, for which 1 is valid."""
    data_type = ones.dtype.name
    if data_type in FLOAT_TYPES:
        return np.asarray(random.standard_normal(ones.shape, np.float32), data_type)
    if data_type == "bool" or (limit is None and ones.itemsize > 1):
        return ones
    low, high = integer_range(data_type)
    if limit is not None:
        low, high = 0, min(max(limit - 1, 0), high)
    return np.asarray(random.integers(low, high, ones.shape, endpoint=True), data_type)


def _index_limits(graph: Graph) -> dict[str, int]:
    """For each input that is used as indices, the size of the smallest table that it reaches."""
    limits: dict[Value, int] = {}

    def restrict(value: Value, limit: int) -> None:
        limits[value] = min(limit, limits.get(value, limit))

    for node in reversed(graph.nodes):
        if "indices" in node.inputs:
            restrict(node.inputs["indices"], _table_size(node))
        inherited = [limits[output] for output in node.outputs if output in limits]
        if inherited and node.op in _CARRIERS:
            for name in _CARRIERS[node.op] or node.inputs:
                restrict(node.inputs[name], min(inherited) - _offset(node))
    return {name: limits[value] for name, value in graph.inputs.items() if value in limits}


def _table_size(node: Node) -> int:
    shape = node.inputs["input"].shape
    if "axis" in node.options:
        return int(shape[node.options["axis"]])
    return min(shape[: node.inputs["indices"].shape[-1]])


def _offset(node: Node) -> int:
    """The most that the node adds to an index."""
    constants = [it.constant for it in node.inputs.values() if it.constant and node.op == "add"]
    return max((int(constant.read().max()) for constant in constants), default=0)
