"""A decoder's export: padded graphs that share one cache, for `model.stream()` in JavaScript.

There is one for each limit on the new tokens of a step. A merged decoder has two: one for the
branch of its first step, and one for the later steps. runtime/stream-sizes.js reads their sizes.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nnapi._errors import NotSupportedError
from nnapi._export.sizes import Dims, Size, listed_sizes
from nnapi._graph.data_types import Array, Shape
from nnapi._graph.graph import Graph, Value
from nnapi._onnx.carry import CACHE_BRANCH, batch_axes, usual_carry
from nnapi._onnx.padding import PaddingEmitter
from nnapi._onnx.padding.caches import WITH_ROOM
from nnapi._onnx.sizes import polynomial_of
from nnapi._onnx.stages.draft import StageDraft
from nnapi._onnx.stages.keys import Keys
from nnapi._onnx.stages.stage import Output, Stage
from nnapi._onnx.stages.values import Datum, Varying
from nnapi._onnx.translator import StaticGraph, Translator
from nnapi.backends.browser._wire import Json

CAPACITY, ENCODED = "capacity", "encoder_sequence_length"  # as the names of symbolic sizes

_USUAL_CAPACITY, _USUAL_STEPS = 2048, (16, 128)
_PAST, _NEW = 5, 2  # the lengths with which a graph is imported; its guards say what else it takes

# The functions that the runtime has too.
_TABLES = {
    "_counted": "stepping",
    "_counting": "stepping",
    "_is_below": "below",
    "_listed": "listed",
    "_stepping": "stepping",
}
_ATOMS = ("floordiv", "max", "min", "mod")


class Streaming(NamedTuple):
    first: Size  # a short prompt as an ordinary size, by which index.html checks a device
    graphs: Sequence[Graph]
    described: Json


def is_decoder(translator: Translator, dims: Dims) -> bool:
    """Unless the caller gives the cache a size, and so means to pass it through `run`."""
    inputs = translator.inputs
    carried = usual_carry(inputs, translator.outputs).values()
    batch = batch_axes(inputs, carried)
    lengths = {
        size
        for name in carried
        for axis, size in enumerate(inputs[name].shape or ())
        if isinstance(size, str) and (name, axis) not in batch and not _is_encoders(name)
    }
    has_shapes = all(it.shape for it in inputs.values())
    return bool(lengths) and has_shapes and isinstance(dims, Mapping) and lengths.isdisjoint(dims)


def _is_encoders(name: str) -> bool:
    """By optimum's names: the encoder's states, their mask, and the cross-attention cache."""
    return name.startswith("encoder_") or ".encoder." in name


def streaming(translator: Translator, dims: Dims, extensions: Collection[str]) -> Streaming:
    decoder = _Decoder(translator, dims, extensions)
    first = decoder.first_step()
    caches = {name: first.outputs[output][0] for output, name in decoder.carry.items()}
    plans = [decoder.padded_step(most, caches) for most in decoder.steps]
    if decoder.is_merged:
        plans += [decoder.padded_step(most, {}) for most in decoder.steps]
    graphs, sizes = zip(*plans, strict=True)
    described = {"carry": decoder.carry, "capacity": decoder.capacity, "sizes": sizes}
    return Streaming(Size(f"{_NEW} tokens", first), graphs, described)


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise NotSupportedError(
            f"the model cannot be exported as a stream, since {problem}; "
            "give every symbolic size, the cache's too, to export it for run()"
        )


class _Decoder:
    """What each symbolic size stands for. The first input that is no cache is `[batch, new]`."""

    def __init__(self, translator: Translator, dims: Dims, extensions: Collection[str]) -> None:
        self._translator, self._extensions = translator, extensions
        self._inputs = inputs = {n: it for n, it in translator.inputs.items() if n != CACHE_BRANCH}
        self.is_merged = CACHE_BRANCH in translator.inputs
        self.carry = usual_carry(inputs, translator.outputs)
        self._batch_axes = batch_axes(inputs, self.carry.values())
        tokens = [it.shape or () for name, it in inputs.items() if name not in self.carry.values()]
        _require(bool(tokens) and len(tokens[0]) > 1, "it takes no tokens")
        batch, self._new = tokens[0][:2]
        known = [it for it in (batch, self._new, CAPACITY) if isinstance(it, str)]
        if any(map(_is_encoders, inputs)):
            known.append(ENCODED)
            if ENCODED not in dims:
                how = f"with dims= or --dim {ENCODED}=SIZE"
                raise TypeError(f"give the length of the encoder's output, {how}")
        for symbol in dims.keys() - known:
            raise TypeError(f"unknown symbolic size {symbol!r} (a stream has: {known})")
        chosen = partial(_positive_sizes, dims)
        self._rows, self.capacity = chosen(batch, [1])[-1], chosen(CAPACITY, [_USUAL_CAPACITY])[-1]
        self._encoded, *others = chosen(ENCODED, [1])
        if others:
            raise TypeError(f"a stream is exported for one size of {ENCODED!r}")
        self.steps = sorted({1, *chosen(self._new, _USUAL_STEPS)} if self._new in known else {1})
        if self.capacity <= _PAST + _NEW:
            raise TypeError(f"the capacity must be more than {_PAST + _NEW}")

    def first_step(self) -> StaticGraph:
        """For a short prompt, with no padding."""
        shapes, branch = self._shapes(0, _NEW, _NEW, {}), self._branch(False)
        static = self._translator.static_graph(shapes, branch, self._extensions)
        return replace(static, inputs={name: static.inputs[name] for name in self._inputs})

    def padded_step(self, most: int, caches: Mapping[str, Shape]) -> tuple[Graph, Json]:
        """For up to `most` new tokens. With no `caches`, it is for the first step alone."""
        translator, room = self._translator, self.capacity + self.steps[-1]
        new = 1 if most == 1 else Varying(_NEW)
        past, total = (Varying(_PAST), Varying(_PAST + new)) if caches else (0, new)
        values = {
            name: Datum(shape, self._inputs[name].data_type)
            for name, shape in self._shapes(past, new, total, caches).items()
        }
        branch = {n: Datum.of(it, decides=True) for n, it in self._branch(bool(caches)).items()}
        capacities = {past: room - most, total: room, new: most}
        emitter = PaddingEmitter(translator.pool, self._extensions, is_whole=True)
        keys = Keys(pads_shapes=True, carry=self.carry, in_place=True)
        draft = StageDraft(translator.body, values | branch, keys, emitter, capacities.__getitem__)
        with translator.lock:
            draft.walk()
            _require(not draft.cuts, "it is not one graph")
            stage = draft.finish({}, is_model=True)
        _require(not stage.unknowns.pinned, "an operator needs the exact length")
        growing = {it for it in self.carry if caches and not _is_encoders(it)}
        _require(stage.graph.in_place.keys() == growing, "its cache is not appended to")
        when = {"isFirst": not caches} if self.is_merged else {}
        return stage.graph, _described(draft, stage, values) | when

    def _branch(self, has_past: bool) -> dict[str, Array]:
        if not self.is_merged:
            return {}
        spec = self._translator.inputs[CACHE_BRANCH]
        return {CACHE_BRANCH: np.full([1] * len(spec.shape or ()), has_past, spec.data_type)}

    def _shapes(
        self, past: int, new: int, total: int, caches: Mapping[str, Shape]
    ) -> dict[str, Shape]:
        """A cache grows along its first symbolic axis. Its other sizes are those in `caches`."""
        shapes = {}
        for name, spec in self._inputs.items():
            sizes, is_first = list[int](), True
            for axis, size in enumerate(spec.shape or ()):
                if isinstance(size, int) or (name, axis) in self._batch_axes:
                    sizes.append(size if isinstance(size, int) else self._rows)
                elif _is_encoders(name):
                    sizes.append(caches[name][axis] if name in caches else self._encoded)
                elif name not in self.carry.values():
                    sizes.append(new if size == self._new else total)
                else:
                    sizes.append(past if is_first or not caches else caches[name][axis])
                    is_first = False
            shapes[name] = tuple(sizes)
        return shapes


def _positive_sizes(dims: Dims, symbol: Any, usual: Sequence[int]) -> list[int]:
    sizes = listed_sizes(symbol, dims.get(symbol, usual))
    if not sizes[0]:
        raise TypeError(f"the sizes of {symbol!r} must be at least 1")
    return sizes


def _described(draft: StageDraft, stage: Stage, values: Mapping[str, Datum]) -> Json:
    graph, unknowns = stage.graph, stage.unknowns
    functions = [it.function.__name__ for it in unknowns.atoms if it.function]
    are_known = {it.__name__ for it, _ in stage.tables.values()} <= _TABLES.keys()
    _require(are_known and set(functions) <= set(_ATOMS), "it rearranges an axis of varying length")
    places = iter(stage.slots)
    outputs = {name: it for name, it in stage.results.items() if isinstance(it, Output)}
    return {
        "inputs": [
            _tensor(name, getattr(draft.inputs.get(name), "shape", None), it.data_type)
            for name, it in values.items()
        ],
        "outputs": [_tensor(name, it.shape, it.data_type) for name, it in outputs.items()],
        "fed": [stored(name.removeprefix(WITH_ROOM), it) for name, it in graph.inputs.items()],
        "computed": [stored(name, it) for name, it in graph.outputs.items()],
        "appended": list(graph.in_place),
        "bounds": [
            bound.described() | {"sizes": _sizes(bound.sizes), "shape": _sizes(shape)}
            for bound, shape in stage.bounds
        ],
        "atoms": [
            {"function": it.function.__name__, "operands": it.arguments}
            if it.function
            else {"place": next(places), "most": it.high}
            for it in unknowns.atoms
        ],
        "guards": [(it.__name__, size, answer) for (it, size), answer in unknowns.guards.items()],
        "tables": [
            {
                "name": name,
                "function": _TABLES[function.__name__],
                "shape": _sizes(shape),
                "operands": _sizes([it for it in arguments if not isinstance(it, str)]),
            }
            for name, (function, (shape, *arguments)) in stage.tables.items()
        ],
    }


def stored(name: str, value: Value) -> tuple[str, str, Shape]:
    return name, value.data_type, value.shape


def _tensor(name: str, shape: Shape | None, data_type: str) -> Json:
    """An input that nothing reads has no shape."""
    return {"name": name, "shape": shape and _sizes(shape), "dataType": data_type}


def _sizes(sizes: Sequence[int]) -> list[Any]:
    return [it if type(it) is int else polynomial_of(it) for it in sizes]
