"""`model.run` on a decoder, in the loop that passes each step's cache to the next by hand.

Such a step runs on a stream's graph. Only the cache's valid part goes to the device and back, and
on a GPU only its new rows, as long as the caller leaves the others as they were.
"""

import threading
from collections.abc import Mapping
from dataclasses import replace
from typing import cast

from nnapi._graph.data_types import Array, Shape
from nnapi._onnx.carry import CACHE_BRANCH, is_cross_attention
from nnapi._onnx.mirror import Mirror, new_pool
from nnapi._onnx.padding.caches import NEW_POSITIONS, NEW_ROWS
from nnapi._onnx.stages.runner import Runner, updates_in_place
from nnapi._onnx.stages.steady import Sizes, Steady, steady_for
from nnapi._onnx.stages.values import Datum


class UsualLoop:
    """Any other run, and any that meets another thread's, goes to the `general` runner."""

    def __init__(self, general: Runner) -> None:
        translator, context = general.translator, general.device.context
        self._general, self._lock = general, threading.Lock()
        is_remote = context.backend == "webgpu"
        growing = {output: it for output, it in general.carry.items() if not is_cross_attention(it)}
        self.runner = Runner(translator, context, carry=growing, gives_new_rows=is_remote)
        self._may_serve = updates_in_place(context)
        self._steady: Steady | None = None
        self._mirror: Mirror | None = None  # of its state
        self._pool = new_pool()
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
        if branch := inputs.get(CACHE_BRANCH):  # whose `If` is a cut only while it is unknown
            return has_grown and follows and bool((branch.read() == 1).all())
        return has_grown and follows and not self._general.has_cuts

    def _step(self, inputs: Mapping[str, Datum]) -> dict[str, Array] | None:
        steady, self._steady = self._steady, None  # unless it succeeds: a failure spoils padding
        cache = [inputs[name].read() for name in self.runner.carry.values()]
        if steady and steady.shapes() == self._gave and (sizes := steady.next_sizes(inputs)):
            if not (self._mirror and self._mirror.may_equal(cache)):
                steady.overwrite(inputs)
                if self._mirror:
                    self._mirror.take(cache)
            if outputs := self._run(steady, inputs, sizes):
                return outputs
        steady = self._steady_for(inputs, steady)
        if not (steady and (sizes := steady.first_sizes(inputs))):
            return None
        steady.adopt(inputs)
        self._mirror = self._mirror_of(steady, sizes, cache)
        return self._run(steady, inputs, sizes)

    def _steady_for(self, inputs: Mapping[str, Datum], last: Steady | None) -> Steady | None:
        runner = self.runner
        if branch := inputs.get(CACHE_BRANCH):
            inputs = {**inputs, CACHE_BRANCH: replace(branch, decides=True)}
        if not runner.padded_root.entries:
            before = {
                name: it if is_cross_attention(name) else replace(it, shape=self._took[name])
                for name, it in inputs.items()
            }
            runner.note_success(runner.root, before)  # which shows it the sizes that change
        steady = steady_for(runner, runner.start(inputs, runner.padded_root), last)
        self._may_serve = steady is not None
        return steady

    def _mirror_of(self, steady: Steady, sizes: Sizes, cache: list[Array]) -> Mirror | None:
        outputs = steady.stage.graph.outputs
        tensor = outputs[next(iter(self.runner.carry))]
        is_alike = len(sizes.after) == 1 and all(it.dtype == tensor.data_type for it in cache)
        if NEW_ROWS not in outputs or not is_alike:
            return None
        [shape] = sizes.after.values()
        [axis] = [at for at, size in enumerate(shape) if size != cache[0].shape[at]]
        mirror = Mirror(tensor, len(cache), axis, self._pool)
        mirror.take(cache)
        return mirror

    def _run(
        self, steady: Steady, inputs: Mapping[str, Datum], sizes: Sizes
    ) -> dict[str, Array] | None:
        """None if the caller turns out to have written to the cache, so the device's was stale."""
        if mirror := self._mirror:
            mirror.start_step(*sizes.after.values())
        try:
            results = cast("dict[str, Datum]", steady.run(inputs, sizes))
        except TypeError:  # an index out of range, which may have come from the stale cache
            if not mirror or mirror.was_current():
                raise
            return None
        if mirror and not mirror.was_current():
            return None
        steady.advance(sizes)
        new_rows = [results.pop(it).read() for it in (NEW_ROWS, NEW_POSITIONS) if it in results]
        outputs = self.runner.arrays(results)
        if mirror:
            outputs.update(zip(self.runner.carry, mirror.finish_step(*new_rows), strict=True))
        else:
            outputs |= steady.read()
        self._steady = steady
        specs = self.runner.translator.outputs.items()
        return {name: outputs[name].astype(it.data_type, copy=False) for name, it in specs}
