"""A context whose backend is in a worker, so that a crash there is an exception here."""

import itertools
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from nnapi import InvalidStateError, MLContext
from nnapi._cli import isolated_calls as remote
from nnapi._cli.worker import Worker, WorkerDiedError, ask
from nnapi._diff.examine import RUN_SECONDS
from nnapi._diff.trace import BackendFailure
from nnapi._graph.constant import Constant
from nnapi._graph.data_types import Array
from nnapi._graph.graph import Graph, Value
from nnapi.backends import BackendLostError, StepTime

T = TypeVar("T")

_SENT_WITH_THE_GRAPH = 4096  # bytes. The worker asks for a larger constant when it reads it
_WORTH_A_RESTART = 256 << 20  # bytes of weights, whose memory a backend may never give back


def isolated_context(configuration: str) -> MLContext:
    """As `context_for`. Raises `BackendFailure` if opening the backend kills its process."""
    try:
        backend = _Backend(Worker(configuration))
    except WorkerDiedError as death:
        raise BackendFailure(str(death)) from None
    return MLContext(configuration.partition(":")[0], backend)


@dataclass(eq=False)
class _Held:
    """An executable or a tensor in the worker."""

    backend: "_Backend"
    number: int
    stops: int  # the worker's, when it was made
    graph: Graph | None = None
    constants: Mapping[Hashable, Constant] = field(default_factory=dict)

    def compute(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        results, self.backend.info[RUN_SECONDS] = self.call(remote.compute, dict(inputs))
        return results

    def run(self, inputs: Mapping[str, "_Held"], outputs: Mapping[str, "_Held"]) -> None:
        self.call(
            remote.run, *({k: it.number for k, it in side.items()} for side in (inputs, outputs))
        )

    def profile(self, inputs: Mapping[str, Array]) -> list[StepTime]:
        nodes = self.graph.nodes if self.graph else ()
        steps = self.call(remote.profile, dict(inputs))
        return [replace(step, nodes=tuple(nodes[it] for it in places)) for step, places in steps]

    def release(self) -> None:
        self.backend.release(self)

    def call(self, work: Callable[..., T], *arguments: Any) -> T:
        worker = self.backend.worker
        if self.stops != worker.stops:
            raise WorkerDiedError("the process that held a graph or a tensor has died")
        try:
            result: T = worker.call(
                remote.on_timeline, work, self.number, *arguments, answer=self._read
            )
            return result
        except (BackendLostError, InvalidStateError) as loss:  # a new process has a new context
            worker.stop()
            raise WorkerDiedError(str(loss)) from None

    def _read(self, key: Hashable) -> Array:
        array = self.constants[key].read()
        self.backend.bytes_sent += array.nbytes
        return array


class _Backend:
    def __init__(self, worker: Worker) -> None:
        self.worker, self.bytes_sent = worker, 0
        self.accelerated, self.info, self.op_support_limits = worker.call(remote.abilities)
        self.max_tensor_bytes = self.op_support_limits["max_tensor_byte_length"]
        self._numbers = itertools.count()
        self._held: set[_Held] = set()

    def allocate(self, tensor: Value) -> _Held:
        return self._make(
            _Held(self, next(self._numbers), self.worker.stops), remote.allocate, tensor
        )

    def write(self, storage: _Held, data: Array) -> None:
        storage.call(remote.write, data)

    def read(self, storage: _Held) -> Array:
        return storage.call(remote.read)

    def compile(self, graph: Graph) -> _Held:
        values = {it for node in graph.nodes for it in node.inputs.values()}
        constants = {it.constant.key: it.constant for it in values if it.constant}
        held = _Held(self, next(self._numbers), self.worker.stops, graph, constants)
        sent = {it: _sendable(it) for it in values}
        nodes = (
            replace(node, inputs={name: sent[it] for name, it in node.inputs.items()})
            for node in graph.nodes
        )
        return self._make(held, remote.compile_graph, replace(graph, nodes=tuple(nodes)))

    def release(self, storage: _Held) -> None:
        self._held.discard(storage)
        if not self._held and self.bytes_sent > _WORTH_A_RESTART:
            self.bytes_sent = 0
            self.worker.stop()
        elif storage.stops == self.worker.stops:
            storage.call(remote.release)

    def close(self) -> None:
        self.worker.stop()

    def _make(self, held: _Held, work: Callable[..., None], description: object) -> _Held:
        held.call(work, description)
        self._held.add(held)
        return held


def _sendable(value: Value) -> Value:
    """A picklable copy of a constant, under a key that cannot collide with the worker's own."""
    if (constant := value.constant) is None:
        return value
    is_small = value.nbytes <= _SENT_WITH_THE_GRAPH
    read = partial(remote.same, constant.read()) if is_small else partial(ask, constant.key)
    return replace(value, constant=Constant(("sent", constant.key), read))
