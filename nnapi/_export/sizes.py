"""The graphs that an export holds: one for each combination of the sizes asked for."""

import itertools
import math
from collections.abc import Collection, Iterable, Mapping
from numbers import Integral
from typing import NamedTuple, TypeAlias

from nnapi._errors import NotSupportedError
from nnapi._graph.graph import Graph
from nnapi._onnx.signature import TensorSpec
from nnapi._onnx.translator import StaticGraph, Translator

Dims: TypeAlias = Mapping[str, int | Iterable[int]]

MAX_SIZES = 64  # a page builds every one as it loads


class Size(NamedTuple):
    label: str
    static: StaticGraph


def size_of_graph(graph: Graph) -> Size:
    inputs, outputs = (
        {name: (value.shape, value.data_type) for name, value in values.items()}
        for values in (graph.inputs, graph.outputs)
    )
    return _labelled({}, StaticGraph(graph, inputs, outputs, (), {}))


def sizes_of_model(translator: Translator, dims: Dims, extensions: Collection[str]) -> list[Size]:
    axes = {name: _axes(name, spec) for name, spec in translator.inputs.items()}
    choices = _choices(axes, dims)
    if (count := math.prod(map(len, choices.values()))) > MAX_SIZES:
        raise ValueError(f"the sizes give {count} combinations, and an export holds {MAX_SIZES}")
    sizes = []
    for combination in itertools.product(*choices.values()):
        chosen = dict(zip(choices, combination, strict=True))
        shapes = {name: [_total(axis, chosen) for axis in shape] for name, shape in axes.items()}
        static = translator.static_graph(shapes, extensions=extensions)
        if not static.graph.outputs:
            raise NotSupportedError("every output is empty, and WebNN has no empty tensors")
        varying = {name: size for name, size in chosen.items() if len(choices[name]) > 1}
        sizes.append(_labelled(varying, static))
    return sizes


def _labelled(varying: Mapping[str, int], static: StaticGraph) -> Size:
    first_shape = next((shape for shape, _ in static.inputs.values()), ())
    label = ", ".join(f"{name}={size}" for name, size in varying.items())
    return Size(label or str(list(first_shape)), static)


def _axes(name: str, spec: TensorSpec) -> list[list[str]]:
    """Each size as a sum's terms, as in "past_length + 1". A nameless one is `NAME[AXIS]`."""
    if spec.shape is None:
        raise TypeError(
            f"the model states no shape for the input {name!r}; export model.graph(shapes) instead"
        )
    return [
        [f"{name}[{axis}]"] if size is None else [term.strip() for term in str(size).split("+")]
        for axis, size in enumerate(spec.shape)
    ]


def _total(terms: list[str], chosen: Mapping[str, int]) -> int:
    return sum(int(term) if term.isdecimal() else chosen[term] for term in terms)


def _choices(axes: Mapping[str, list[list[str]]], dims: Dims) -> dict[str, list[int]]:
    """The sizes of each symbol. A batch size that is not given is 1."""
    if not isinstance(dims, Mapping):
        raise TypeError(f"dims must be a mapping by name, not {type(dims).__name__}")
    is_batch: dict[str, bool] = {}
    for shape in axes.values():
        for axis, terms in enumerate(shape):
            for symbol in itertools.filterfalse(str.isdecimal, terms):
                leads = (axis == 0 and len(shape) > 1) or "batch" in symbol.lower()
                is_batch[symbol] = is_batch.get(symbol, True) and leads
    for symbol in dims.keys() - is_batch:
        known = ", ".join(map(repr, is_batch)) or "none"
        raise TypeError(f"unknown symbolic size {symbol!r} (the model has: {known})")
    if missing := [it for it in is_batch if it not in dims and not is_batch[it]]:
        raise TypeError(
            f"give the sizes to export for {', '.join(map(repr, missing))}, "
            f"with dims= or --dim {missing[0]}=SIZE[,SIZE]"
        )
    return {symbol: listed_sizes(symbol, dims.get(symbol, 1)) for symbol in is_batch}


def listed_sizes(symbol: str, given: int | Iterable[int]) -> list[int]:
    sizes = list(given) if isinstance(given, Iterable) else [given]
    if not sizes or not all(isinstance(size, Integral) and size >= 0 for size in sizes):
        raise TypeError(f"the sizes of {symbol!r} must be whole numbers, not {given!r}")
    return sorted(set(map(int, sizes)))
