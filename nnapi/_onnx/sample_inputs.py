"""Seeded inputs that a model can really take, for the tools that run it without data."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nnapi._graph.data_types import FLOAT_TYPES, Array, Shape, integer_range
from nnapi._graph.graph import Graph, Node, Value
from nnapi._onnx.model import OnnxModel
from nnapi._onnx.signature import TensorSpec, check_known, checked_array, symbolic_sizes
from nnapi._onnx.stages.runner import Runner
from nnapi._onnx.tensor import STORED_AS, check_limits

_IMAGE_SIZES = (1, 3, 224, 224)
SEQUENCE_LENGTHS = (128, 16, 1)  # the first that the model takes
_MOST_SETTINGS = (
    4  # so small an input of a staged model is a speed or a threshold, and is left at 1
)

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
    specs = model._runner_for(given).translator.inputs
    check_known(given, specs)
    check_dims(specs, dims)
    arrays = {name: checked_array(name, data, specs[name]) for name, data in given.items()}
    sizes = symbolic_sizes(specs, {name: array.shape for name, array in arrays.items()})
    for symbol, size in dims.items():
        if sizes.setdefault(symbol, size) != size:
            raise TypeError(f"{symbol!r} is set to {size}, but is {sizes[symbol]} in a given input")
    missing = {name: spec for name, spec in specs.items() if name not in arrays}
    limits: dict[str, int] = {}
    runner = Runner(model._runner_for(given).translator, model.context, pads=False)
    for length in SEQUENCE_LENGTHS if missing else ():
        shapes = usual_shapes(missing, sizes, length)
        arrays |= {name: np.ones(shape, specs[name].data_type) for name, shape in shapes.items()}
        try:
            stage = runner.first_stage(runner.translator.checked(arrays))
            limits = _index_limits(stage.graph)
            break
        except TypeError:
            if length == SEQUENCE_LENGTHS[-1]:
                raise
    random = np.random.default_rng(seed)
    for name in missing:
        is_setting = runner.has_cuts and arrays[name].size <= _MOST_SETTINGS
        if name not in runner.root.keys.deciding and not is_setting:
            arrays[name] = _seeded(arrays[name], limits.get(name), random)
    return {name: arrays[name] for name in specs}


def seeded_inputs(
    graph: Graph, inputs: Mapping[str, tuple[Shape, str]], seed: int = 0
) -> dict[str, Array]:
    """An array of each shape and type, whose indices the graph can take."""
    limits, random = _index_limits(graph), np.random.default_rng(seed)
    return {name: _seeded(np.ones(*it), limits.get(name), random) for name, it in inputs.items()}


def check_dims(specs: Mapping[str, TensorSpec], dims: Mapping[str, int]) -> None:
    symbols = {
        it: None for spec in specs.values() for it in spec.shape or () if isinstance(it, str)
    }
    for symbol in dims.keys() - symbols:
        known = ", ".join(map(repr, symbols)) or "none"
        raise TypeError(f"unknown symbolic size {symbol!r} (the model has: {known})")


def usual_shapes(
    specs: Mapping[str, TensorSpec], dims: Mapping[str, int], length: int
) -> dict[str, Shape]:
    """A size that is not set is that of one usual image, or of one sequence of that length."""
    sizes = dict(dims)

    def size_of(size: int | str | None, usual: int) -> int:
        if not isinstance(size, str):
            return usual if size is None else size
        terms = [term.strip() for term in size.split("+")]  # as in "past_length + 1"
        if size in sizes or len(terms) == 1:
            return sizes.setdefault(size, usual)
        return sum(int(term) if term.isdecimal() else size_of(term, usual) for term in terms)

    shapes = {}
    for name, spec in specs.items():
        if spec.shape is None:
            raise TypeError(f"the model states no shape for the input {name!r}, so give it")
        usual = _IMAGE_SIZES if len(spec.shape) == 4 else (1, *[length] * len(spec.shape))
        shapes[name] = tuple(map(size_of, spec.shape, usual))
        check_limits(shapes[name], spec.data_type)
    return shapes


def _seeded(ones: Array, limit: int | None, random: np.random.Generator) -> Array:
    """Wide integers that index nothing are masks, counts or divisors, for which 1 is valid."""
    data_type = ones.dtype.name
    if STORED_AS[data_type] in FLOAT_TYPES:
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
