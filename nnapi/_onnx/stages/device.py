"""Runs one stage on a context. What it computes stays on the device until the host asks."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from nnapi._api.builder import MLGraphBuilder
from nnapi._api.context import MLContext
from nnapi._api.graph import MLGraph
from nnapi._api.tensor import MLTensor
from nnapi._graph.data_types import Array, Shape, numpy_type
from nnapi._graph.graph import Value
from nnapi._onnx.padding.caches import WITH_ROOM
from nnapi._onnx.sizes import Polynomial, Size, evaluated
from nnapi._onnx.stages.stage import Output, Result, Stage, Weight
from nnapi._onnx.stages.values import Datum, RunValue, Values, Varying, padded
from nnapi._onnx.tensor import Tensor, TensorSequence, cropped

_MOST_DECIDING = 16  # elements of a known result; a larger one is passed on as data
_MOST_REFITTED_ON_HOST = 2**18  # bytes; a larger tensor is worth a graph that changes its padding


class Device:
    def __init__(self, context: MLContext) -> None:
        self.context = context
        self._refitter = lru_cache(maxsize=64)(partial(_refitter, context))

    def tensor(self, value: Value) -> MLTensor:
        return self.context.create_tensor(
            value.shape, value.data_type, readable=True, writable=True
        )

    def resident(self, datum: Datum, value: Value, *, with_zeros: bool = False) -> MLTensor:
        """The datum on the device, padded as a graph's input is: with anything, or with zeros."""
        old = datum.resident
        if old and with_zeros and not datum.is_zero_padded and old.shape != datum.shape:
            old = None
        if old is None or old.shape != value.shape:
            new = self.tensor(value)
            if old is None or value.nbytes <= _MOST_REFITTED_ON_HOST:
                self.context.write_tensor(new, on_host(datum, value))
                datum.is_zero_padded = True
            else:
                datum.is_zero_padded |= old.shape == datum.shape
                graph = self._refitter(old.shape, value.shape, value.data_type)
                self.context.dispatch(graph, {"old": old}, {"new": new})
            datum.resident = old = new
        return old


def on_host(datum: Datum, value: Value) -> Array:
    return padded(datum.read(), value.shape, numpy_type(value.data_type))


def _refitter(context: MLContext, old: Shape, new: Shape, data_type: str) -> MLGraph:
    builder, origin, kept = MLGraphBuilder(context), [0] * len(old), np.minimum(old, new)
    part = builder.slice(builder.input("old", old, data_type), origin, kept.tolist())
    return builder.build({"new": builder.pad(part, origin, (new - kept).tolist())})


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
            arrays = context.compute(graph, self.host_inputs())
            self.made |= {name: Datum.of(it) for name, it in arrays.items()}
        else:
            inputs = {
                name: device.resident(self._inputs[name], it, with_zeros=name.startswith(WITH_ROOM))
                for name, it in source.inputs.items()
            }
            updated = {output: inputs[name] for output, name in source.in_place.items()}
            outputs = {
                name: updated.get(name) or device.tensor(it) for name, it in source.outputs.items()
            }
            for name in source.in_place.values():  # it keeps its value, in case the step fails
                self._inputs[name].is_zero_padded = False
            context._dispatch(graph, inputs, outputs)
            self.made |= {
                name: Datum(it.shape, it.data_type, resident=it) for name, it in outputs.items()
            }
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
                if self._atoms:
                    bound, indices = (
                        replace(bound, sizes=self._evaluated(bound.sizes)),
                        cropped(indices, self._evaluated(shape)),
                    )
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
