"""`model.run` on a decoder, in the loop that passes each step's cache to the next by hand.

Such a step runs on a stream's graph. Only the cache's valid part goes to the device and back.
"""

import threading
from collections.abc import Mapping
from typing import cast

from nnapi._graph.data_types import Array, Shape
from nnapi._onnx.carry import CACHE_BRANCH
from nnapi._onnx.stages.runner import Runner, updates_in_place
from nnapi._onnx.stages.steady import Steady, steady_for
from nnapi._onnx.stages.values import Datum


class UsualLoop:
    """Any other run, and any that meets another thread's, goes to the `general` runner."""

    def __init__(self, general: Runner) -> None:
        translator, context = general.translator, general.device.context
        self._general, self._lock = general, threading.Lock()
        self.runner = Runner(translator, context, carry=general.carry)
        self._may_serve = updates_in_place(context) and CACHE_BRANCH not in translator.inputs
        self._steady: Steady | None = None
        self._took: dict[str, Shape] = {}  # the last run's inputs
        self._gave: dict[str, Shape] = {}  # and its cache, by the inputs that it feeds

    def run(self, inputs: Mapping[str, Datum], seed: int | None) -> dict[str, Array]:
        if not (self._may_serve and self._lock.acquire(blocking=False)):
            return self._general.run(inputs, seed)
        try:
            outputs = self._step(inputs) if self._is_next(inputs) else None
            outputs = outputs or self._general.run(inputs, seed)
            self._took = {name: it.shape for name, it in inputs.items()}
            self._gave = {name: outputs[it].shape for it, name in self.runner.carry.items()}
            return outputs
        finally:
            self._lock.release()

    def _is_next(self, inputs: Mapping[str, Datum]) -> bool:
        has_grown = not self._gave.items() <= self._took.items()
        follows = all(inputs[name].shape == shape for name, shape in self._gave.items())
        return has_grown and follows and not self._general.has_cuts

    def _step(self, inputs: Mapping[str, Datum]) -> dict[str, Array] | None:
        runner, steady = self.runner, self._steady
        self._steady = None  # unless the step succeeds: a failure may spoil the padding
        if steady and steady.shapes() == self._gave and (sizes := steady.next_sizes(inputs)):
            steady.overwrite(inputs)
        else:
            last = {name: Datum(it, inputs[name].data_type) for name, it in self._took.items()}
            if not runner.padded_root.entries:
                runner.note_success(runner.root, last)  # which shows it the sizes that change
            steady = steady_for(runner, runner.start(inputs), steady)
            self._may_serve = steady is not None
            if not (steady and (sizes := steady.first_sizes(inputs))):
                return None
            steady.adopt(inputs)
        outputs = runner.arrays(cast("dict[str, Datum]", steady.run(inputs, sizes)))
        steady.advance(sizes)
        outputs |= steady.read()
        self._steady = steady
        specs = runner.translator.outputs.items()
        return {name: outputs[name].astype(it.data_type, copy=False) for name, it in specs}
