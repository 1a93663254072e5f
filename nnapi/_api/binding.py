"""A graph with some of its inputs and outputs bound, once, to tensors that stay on the device."""

from collections.abc import Mapping
from contextlib import ExitStack

from nnapi._api.arrays import as_input
from nnapi._api.graph import MLGraph
from nnapi._api.tensor import MLTensor
from nnapi._graph.data_types import Array
from nnapi._graph.graph import Graph, Value
from nnapi.backends._protocol import (
    Backend,
    BindsTensors,
    BoundExecutable,
    Executable,
    Storage,
    provides,
)


class Binding:
    """The graph and the tensors are known to fit, and nobody destroys them while it lives."""

    def __init__(
        self, graph: MLGraph, inputs: Mapping[str, MLTensor], outputs: Mapping[str, MLTensor]
    ) -> None:
        self._held = graph, inputs, outputs
        self._graph = graph._graph
        self._timeline = timeline = graph._context._timeline

        def bind() -> BoundExecutable:
            executable = graph._executable()
            sources, targets = ({n: t._handle() for n, t in it.items()} for it in (inputs, outputs))
            if provides(executable, BindsTensors):
                return executable.bind(sources, targets)
            return _ThroughTensors(timeline.backend, executable, self._graph, sources, targets)

        self._bound = timeline.acquire(bind, lambda bound: bound.release())
        timeline.tie(self, self._bound)

    def compute(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """From the other inputs to the other outputs."""
        graph = self._graph
        arrays = {name: as_input(name, it, graph.inputs[name]) for name, it in inputs.items()}
        results = self._timeline.call(lambda: self._bound.handle.compute(arrays))
        return {name: graph.outputs[name].unpacked(it) for name, it in results.items()}


class _ThroughTensors:
    """For any backend: the host's arrays pass through tensors of their own."""

    def __init__(
        self,
        backend: Backend,
        executable: Executable,
        graph: Graph,
        inputs: Mapping[str, Storage],
        outputs: Mapping[str, Storage],
    ) -> None:
        self._backend, self._executable = backend, executable
        with ExitStack() as owner:

            def allocate(value: Value) -> Storage:
                storage = backend.allocate(value.stored)
                owner.callback(backend.release, storage)
                return storage

            written = {n: allocate(it) for n, it in graph.inputs.items() if n not in inputs}
            self._read = {n: allocate(it) for n, it in graph.outputs.items() if n not in outputs}
            self._owned = owner.pop_all()
        self._inputs, self._outputs = {**inputs, **written}, {**outputs, **self._read}

    def compute(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        for name, array in inputs.items():
            self._backend.write(self._inputs[name], array)
        self._executable.run(self._inputs, self._outputs)
        return {name: self._backend.read(storage) for name, storage in self._read.items()}

    def release(self) -> None:
        self._owned.close()
