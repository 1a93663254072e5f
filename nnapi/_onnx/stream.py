"""Runs of a model that follow each other, with some outputs kept on the device as inputs."""

import threading
from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from nnapi._api.arrays import check_names
from nnapi._api.lifetime import Destroyable
from nnapi._errors import InvalidStateError
from nnapi._graph.data_types import Array
from nnapi._graph.operators.arguments import convert, integer, optional
from nnapi._onnx.carry import CACHE_BRANCH, first_shape
from nnapi._onnx.signature import TensorSpec, checked_array
from nnapi._onnx.stages.runner import SEED, Runner
from nnapi._onnx.stages.values import Datum

_CAPACITY = optional(integer(1, 2**31))


class Stream(Destroyable):
    """Made by `OnnxModel.stream`. Any thread may use it; its steps run one at a time."""

    def __init__(self, runner: Runner, capacity: int | None) -> None:
        self._runner, self._specs = runner, runner.translator.inputs
        self._capacity = convert("capacity", _CAPACITY, capacity)
        self._lock = threading.Lock()
        self._state: dict[str, Datum] | None = {}  # by input name; None once destroyed
        self._carried = frozenset(runner.carry.values())
        self._has_branch = CACHE_BRANCH in self._specs.keys() - self._carried

    @property
    def inputs(self) -> dict[str, TensorSpec]:
        """Those of the model that each step must be given."""
        own = self._carried | {CACHE_BRANCH}
        return {name: it for name, it in self._specs.items() if name not in own}

    @property
    def outputs(self) -> dict[str, TensorSpec]:
        outputs = self._runner.translator.outputs
        return {name: it for name, it in outputs.items() if name not in self._runner.carry}

    def run(self, inputs: Mapping[str, Any], *, seed: int | None = None) -> dict[str, Array]:
        """One step. A carried input may be given too, in place of what the stream holds for it.

        If it fails, the state is as it was.
        """
        given, seed = self._checked(inputs), convert("seed", SEED, seed)
        with self._lock:
            values = self._completed(given)
            results = self._runner.results(values, seed)
            state = {
                name: _next(values[name], results.pop(output))
                for output, name in self._runner.carry.items()
            }
            self._check_capacity(values, state)
            outputs = self._runner.arrays(results)
            self._state = state
        return outputs

    def reset(self) -> None:
        """Forget every step."""
        with self._lock:
            self._held()
            self._state = {}

    def destroy(self) -> None:
        """Free the state. The model and its other streams keep working."""
        with self._lock:
            self._state = None

    def __repr__(self) -> str:
        return f"<Stream of {self._runner.translator.source.name!r}>"

    def _inputs_of_step(self, inputs: Mapping[str, Any]) -> dict[str, Array]:
        """What `OnnxModel.run` would take for the next step, for the tools that examine one."""
        with self._lock:
            values = self._completed(self._checked(inputs))
            return {name: np.array(it.read(), it.data_type) for name, it in values.items()}

    def _held(self) -> dict[str, Datum]:
        if self._state is None:
            raise InvalidStateError("the stream was destroyed")
        return self._state

    def _checked(self, inputs: Mapping[str, Any]) -> dict[str, Datum]:
        specs = self.inputs
        if isinstance(inputs, Mapping):
            specs |= {name: self._specs[name] for name in inputs if name in self._carried}
        check_names("input", inputs, specs)
        arrays = {name: checked_array(name, inputs[name], it) for name, it in specs.items()}
        return {name: Datum(it.shape, specs[name].data_type, it) for name, it in arrays.items()}

    def _completed(self, given: Mapping[str, Datum]) -> dict[str, Datum]:
        """Every input of the model, in its order."""
        values = self._held() | dict(given)
        if self._has_branch:
            has_past, spec = not self._carried.isdisjoint(values), self._specs[CACHE_BRANCH]
            flag = np.full([1] * len(spec.shape or ()), has_past, spec.data_type)
            values[CACHE_BRANCH] = Datum.of(flag, decides=True)
        shapes = {name: it.shape for name, it in given.items()}
        for name in self._carried.difference(values):
            shape, data_type = first_shape(name, self._specs, shapes), self._specs[name].data_type
            values[name] = Datum(shape, data_type, np.zeros(shape, data_type))
        return {name: values[name] for name in self._specs}

    def _check_capacity(self, before: Mapping[str, Datum], after: Mapping[str, Datum]) -> None:
        """A cache's length is the first of its sizes that has changed."""
        for name, datum in after.items() if self._capacity else ():
            sizes = zip(before[name].shape, datum.shape, strict=False)
            length = next((new for old, new in sizes if new != old), 0)
            if length > cast(int, self._capacity) and ".encoder." not in name:
                raise ValueError(
                    f"the step would make {name!r} {length:,} long, "
                    f"past the stream's capacity of {self._capacity:,}"
                )


def _next(old: Datum, output: Datum) -> Datum:
    """An empty output changes nothing: a merged decoder gives one for its cross-attention cache."""
    kept = old if 0 in output.shape else output
    if kept.resident is None:  # it may be the caller's own array, or a weight
        return Datum(kept.shape, kept.data_type, kept.read().copy())
    kept.array = None
    return kept
