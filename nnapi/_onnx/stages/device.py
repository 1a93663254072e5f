"""Runs one stage on a context. What it computes stays on the device until the host asks."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial, reduce
from itertools import chain
from typing import cast

import numpy as np

from nnapi._api.builder import MLGraphBuilder
from nnapi._api.context import MLContext
from nnapi._api.graph import MLGraph
from nnapi._api.tensor import MLTensor, TransientTensor
from nnapi._graph.data_types import Array, Shape, cropped, numpy_type
from nnapi._graph.graph import Value
from nnapi._onnx.emitter import along
from nnapi._onnx.padding.caches import WITH_ROOM
from nnapi._onnx.sizes import Polynomial, Size, evaluated, varies
from nnapi._onnx.stages.stage import Output, Result, Stage, Weight
from nnapi._onnx.stages.values import Datum, RunValue, Values, Varying, padded
from nnapi._onnx.tensor import Tensor, TensorSequence

_MOST_DECIDING = 16  # elements of a known result; a larger one is passed on as data
_MOST_REFITTED_ON_HOST = 2**18  # bytes; more are worth a graph that changes their padding


class Device:
    def __init__(self, context: MLContext) -> None:
        self.context = context
        self._refitter = lru_cache(maxsize=64)(partial(_refitter, context))

    def tensor(self, value: Value) -> MLTensor:
        return self.context.create_tensor(
            value.shape, value.data_type, readable=True, writable=True
        )

    def transient(self, value: Value) -> MLTensor:
        return TransientTensor(self.context, Value(value.shape, value.data_type))

    def release_dropped(self) -> None:
        """Free the transient tensors that nothing holds any more."""
        self.context._timeline.release_dropped()

    def resident(
        self, data: Mapping[str, Datum], values: Mapping[str, Value]
    ) -> dict[str, MLTensor]:
        """A graph's inputs on the device, padded with anything, or with zeros if they are room."""
        tensors, misfits = {}, []
        for name, value in values.items():
            datum, old = data[name], data[name].resident
            if (
                old
                and old.shape == value.shape
                and (_is_clean(datum) or not name.startswith(WITH_ROOM))
            ):
                tensors[name] = old
            else:
                tensors[name] = self.transient(value)
                misfits.append((datum, tensors[name]))
        self.fill(misfits)
        return tensors

    def fill(self, pairs: Iterable[tuple[Datum, MLTensor]]) -> None:
        """Move each datum to its tensor, padded with zeros. Those of one shape go together."""
        groups: defaultdict[Hashable, list[tuple[Datum, MLTensor]]] = defaultdict(list)
        for datum, new in pairs:
            old = datum.resident
            if old is not new or not _is_clean(datum):
                source = None if old is None or old is new else old.shape
                groups[source, datum.shape, new.shape, new.data_type].append((datum, new))
        for group in groups.values():
            datum, new = group[0]
            is_small = len(group) * new._value.nbytes <= _MOST_REFITTED_ON_HOST or not new.shape
            if is_small or datum.resident in (None, new):
                for datum, new in group:
                    self.context.write_tensor(new, on_host(datum, new._value))
            else:
                self._refit(group)
        for datum, new in chain.from_iterable(groups.values()):
            datum.resident, datum.is_zero_padded = new, True

    def _refit(self, group: Sequence[tuple[Datum, MLTensor]]) -> None:
        datum, new = group[0]
        olds = {str(at): cast(MLTensor, it.resident) for at, (it, _) in enumerate(group)}
        graph = self._refitter(olds["0"].shape, new.shape, new.data_type, len(group))
        with self.tensor(graph._graph.inputs["sizes"]) as sizes:
            self.context.write_tensor(sizes, np.array(datum.shape, np.int32))
            news = {str(at): it for at, (_, it) in enumerate(group)}
            self.context._dispatch(graph, olds | {"sizes": sizes}, news)


def _is_clean(datum: Datum) -> bool:
    """Whether any padding that it has on the device is zeros."""
    return datum.is_zero_padded or cast(MLTensor, datum.resident).shape == datum.shape


def on_host(datum: Datum, value: Value) -> Array:
    return padded(datum.read(), value.shape, numpy_type(value.data_type))


def _refitter(context: MLContext, old: Shape, new: Shape, data_type: str, count: int) -> MLGraph:
    """It gives that many tensors another shape, with zeros beyond their valid `sizes`."""
    b, origin, kept = MLGraphBuilder(context), [0] * len(old), np.minimum(old, new).tolist()
    sizes, limits = b.input("sizes", [len(old)], "int32"), []
    for axis, size in enumerate(kept):
        positions = np.arange(size, dtype=np.int32).reshape(along(axis, len(old), size))
        limits.append(b.lesser(b.constant(positions), b.slice(sizes, [axis], [1])))
    is_valid, zero = reduce(b.logical_and, limits), b.constant(0, data_type)
    parts = (b.slice(b.input(str(at), old, data_type), origin, kept) for at in range(count))
    after = np.subtract(new, kept).tolist()
    return b.build(
        {str(at): b.pad(b.where(is_valid, it, zero), origin, after) for at, it in enumerate(parts)}
    )


class StageRun:
    """A stage with the inputs of one run."""

    def __init__(self, stage: Stage, atoms: Sequence[int], values: Values) -> None:
        self._stage, self._atoms, self._values = stage, atoms, values
        self._sizes: dict[Polynomial, Varying] = {}
        self.made: dict[str, Datum] = {}  # the tables, and then the graph's outputs too
        for name, (function, (shape, *arguments)) in stage.tables.items():
            table = np.reshape(function(*self._evaluated(arguments)), self._evaluated(shape))
            self.made[name] = Datum.of(table)
        self._inputs = {name: self._datum(name) for name in stage.graph.inputs}

    def check_inputs(self) -> None:
        self._check(is_before=True)

    def execute(self, device: Device, graph: MLGraph, *, to_host: bool) -> None:
        context, source = device.context, self._stage.graph
        if to_host and not any(it.resident for it in self._inputs.values()):
            self.finish(context.compute(graph, self.host_inputs()))
            return
        inputs = device.resident(self._inputs, source.inputs)
        updated = {output: inputs[name] for output, name in source.in_place.items()}
        outputs = {
            name: updated.get(name) or device.transient(it) for name, it in source.outputs.items()
        }
        for name in source.in_place.values():  # it keeps its value, in case the step fails
            self._inputs[name].is_zero_padded = False
        context._dispatch(graph, inputs, outputs)
        self.made |= {
            name: Datum(it.shape, it.data_type, resident=it) for name, it in outputs.items()
        }
        self._check(is_before=False)

    def finish(self, outputs: Mapping[str, Array]) -> None:
        """With what the graph gave for `host_inputs`."""
        self.made |= {name: Datum.of(it) for name, it in outputs.items()}
        self._check(is_before=False)

    def results(self) -> dict[str, RunValue]:
        return {name: self._value(it) for name, it in self._stage.results.items()}

    def host_inputs(self) -> dict[str, Array]:
        return {
            name: on_host(self._inputs[name], it) for name, it in self._stage.graph.inputs.items()
        }

    def _datum(self, name: str) -> Datum:
        datum = self.made.get(name) or self._values[name.removeprefix(WITH_ROOM)]
        assert isinstance(datum, Datum)
        return datum

    def _check(self, *, is_before: bool) -> None:
        for bound, shape in self._stage.bounds:
            if is_before == (bound.tensor in self._values or bound.tensor in self._stage.tables):
                indices = self._datum(bound.tensor).read()
                if varies(*bound.sizes):
                    bound = replace(bound, sizes=self._evaluated(bound.sizes))
                if varies(*shape):
                    indices = cropped(indices, self._evaluated(shape))
                bound.check(indices)

    def _evaluated(self, sizes: Sequence[int]) -> tuple[int, ...]:
        return tuple([self._varying(it) if isinstance(it, Size) else it for it in sizes])

    def _varying(self, size: Size) -> Varying:
        if size.polynomial not in self._sizes:
            self._sizes[size.polynomial] = Varying(evaluated(size.polynomial, self._atoms))
        return self._sizes[size.polynomial]

    def _value(self, result: Result) -> RunValue:
        if isinstance(result, Output):
            datum, shape = self.made[result.name], self._evaluated(result.shape)
            if datum.resident:
                zeros = result.is_zero_padded
                return Datum(shape, result.data_type, resident=datum.resident, is_zero_padded=zeros)
            return Datum(shape, result.data_type, cropped(datum.read(), shape))
        if isinstance(result, Weight):
            return Datum.of_constant(result.tensor)
        if isinstance(result, TensorSequence):
            return TensorSequence(tuple(map(self._value, result.items or ())))
        if not isinstance(result, Tensor):
            return None if result is None else self._values[result]
        decides = result.size <= _MOST_DECIDING
        if result.symbolic is None:
            return Datum.of(result.unpacked(), decides=decides)
        return Datum.of_sizes(self._evaluated(list(result.symbolic.flat)), result, decides=decides)
