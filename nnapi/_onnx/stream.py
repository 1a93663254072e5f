"""Runs of a model that follow each other, with some outputs kept on the device as inputs."""

import threading
from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from nnapi._api.arrays import check_names
from nnapi._api.lifetime import Destroyable
from nnapi._errors import InvalidStateError
from nnapi._graph.data_types import Array, Shape
from nnapi._graph.operators.arguments import convert, integer, optional
from nnapi._onnx.carry import CACHE_BRANCH, first_shape, is_cross_attention
from nnapi._onnx.signature import TensorSpec, checked_array
from nnapi._onnx.stages.runner import SEED, Runner, Start
from nnapi._onnx.stages.steady import Sizes, Steady, steady_for
from nnapi._onnx.stages.values import Datum

_CAPACITY = optional(integer(1, 2**31))


class Stream(Destroyable):
    """Made by `OnnxModel.stream`. Any thread may use it; its steps run one at a time."""

    def __init__(self, runner: Runner, capacity: int | None) -> None:
        self._runner, self._specs = runner, runner.translator.inputs
        self._capacity = convert("capacity", _CAPACITY, capacity)
        self._lock = threading.Lock()
        # By input name. Where there is none, `_steady` holds it, unless the stream is destroyed.
        self._state: dict[str, Datum] | None = {}
        self._steady: Steady | None = None  # it outlasts a reset, and serves the next text too
        self._carried = frozenset(runner.carry.values())
        self._has_branch = CACHE_BRANCH in self._specs.keys() - self._carried
        own = self._carried | {CACHE_BRANCH}
        self._inputs = {name: it for name, it in self._specs.items() if name not in own}

    @property
    def inputs(self) -> dict[str, TensorSpec]:
        """Those of the model that each step must be given."""
        return dict(self._inputs)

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
            steady = self._steady if self._state is None else None
            if steady and len(given) == len(self._inputs) and (sizes := steady.next_sizes(given)):
                return self._run_steady(steady, given, sizes)
            values = self._completed(given)
            start = self._runner.start(values)
            if (steady := self._steady_for(start)) and (sizes := steady.first_sizes(values)):
                # What the stream holds may be in those tensors, and must outlast a failure.
                for name in given.keys() & self._held().keys():
                    self._held()[name].take_to_host()
                steady.adopt(values)
                outputs = self._run_steady(steady, values, sizes)
                self._runner.note_success(start.root, values)
                return outputs
            return self._run_in_stages(start, values, seed)

    def reset(self) -> None:
        """Forget every step."""
        with self._lock:
            self._held()
            self._state = {}

    def destroy(self) -> None:
        """Free the state. The model and its other streams keep working."""
        with self._lock:
            self._state = self._steady = None
        self._runner.device.release_dropped()

    def __repr__(self) -> str:
        return f"<Stream of {self._runner.translator.source.name!r}>"

    def _inputs_of_step(self, inputs: Mapping[str, Any]) -> dict[str, Array]:
        """What `OnnxModel.run` would take for the next step, for the tools that examine one."""
        with self._lock:
            values = self._completed(self._checked(inputs))
            return {name: np.array(it.read(), it.data_type) for name, it in values.items()}

    def _run_steady(
        self, steady: Steady, given: Mapping[str, Datum], sizes: Sizes
    ) -> dict[str, Array]:
        self._check_capacity(sizes.before, sizes.after)
        try:
            outputs = self._runner.arrays(cast("dict[str, Datum]", steady.run(given, sizes)))
        except BaseException:
            for datum in self._held().values():
                datum.is_zero_padded = False  # rows may have been written in place
            raise
        steady.advance(sizes)
        self._state = None
        return outputs

    def _run_in_stages(
        self, start: Start, values: Mapping[str, Datum], seed: int | None
    ) -> dict[str, Array]:
        results = self._runner.results(start, values, seed)
        state = {
            name: _next(values[name], results.pop(output))
            for output, name in self._runner.carry.items()
        }
        self._check_capacity(_shapes(values), _shapes(state))
        outputs = self._runner.arrays(results)
        self._state = state
        return outputs

    def _steady_for(self, start: Start) -> Steady | None:
        steady = None if self._has_branch else steady_for(self._runner, start, self._steady)
        self._steady = steady or self._steady
        return steady

    def _held(self) -> dict[str, Datum]:
        if self._state is None:
            if self._steady is None:
                raise InvalidStateError("the stream was destroyed")
            self._state = self._steady.state()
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

    def _check_capacity(self, before: Mapping[str, Shape], after: Mapping[str, Shape]) -> None:
        """A cache's length is the first of its sizes that has changed."""
        for name, shape in after.items() if self._capacity else ():
            sizes = zip(before[name], shape, strict=False)
            length = next((new for old, new in sizes if new != old), 0)
            if length > cast(int, self._capacity) and not is_cross_attention(name):
                raise ValueError(
                    f"the step would make {name!r} {length:,} long, "
                    f"past the stream's capacity of {self._capacity:,}"
                )


def _shapes(data: Mapping[str, Datum]) -> dict[str, Shape]:
    return {name: it.shape for name, it in data.items()}


def _next(old: Datum, output: Datum) -> Datum:
    """An empty output changes nothing: a merged decoder gives one for its cross-attention cache."""
    kept = old if 0 in output.shape else output
    if kept.resident is None:  # it may be the caller's own array, or a weight
        return Datum(kept.shape, kept.data_type, kept.read().copy())
    kept.array = None
    return kept
