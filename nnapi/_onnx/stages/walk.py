"""The way through a body: a stage, the steps at its cuts, and on to what is left."""

import time
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nnapi._graph.data_types import Array
from nnapi._onnx.body import Body, OnnxNode
from nnapi._onnx.control_flow import CONTROL_FLOW
from nnapi._onnx.host import RANDOM_OPERATORS, evaluate_on_host
from nnapi._onnx.importer import blamed_on
from nnapi._onnx.stages.segment import Segment
from nnapi._onnx.stages.stage import Cut, Stage
from nnapi._onnx.stages.trace import HostStep, Step
from nnapi._onnx.stages.values import Datum, RunValue, Values, Varying
from nnapi._onnx.tensor import Tensor, TensorSequence

_ITERATION = Tensor((), "int64")


class Walk(ABC):
    """A subclass says what it is to take a stage: to run it, or only to look at it."""

    trace: list[Step] | None = None

    @abstractmethod
    def segment(self, body: Body, owner: Hashable = None) -> Segment:
        """An `owner` has one body at a time."""

    @abstractmethod
    def take(
        self, segment: Segment, values: Values, *, is_model: bool
    ) -> tuple[Stage, dict[str, RunValue]]:
        """The segment's stage for these inputs, and its results."""

    @abstractmethod
    def generator(self, node: OnnxNode) -> np.random.Generator: ...

    def body(self, segment: Segment, values: Values) -> list[RunValue]:
        outputs, is_model = segment.body.outputs, segment.is_model
        while True:
            stage, values = self.take(segment, values, is_model=is_model)
            repeated: dict[Hashable, list[RunValue]] = {}
            for cut in stage.cuts:
                if cut.is_step:
                    values.update(self.step(cut, values, repeated))
            if stage.rest is None:
                return [values[name] for name in outputs]
            segment = self.segment(stage.rest)

    def call(self, body: Body, values: Values, owner: Hashable = None) -> list[RunValue]:
        return self.body(self.segment(body, owner), values)

    def step(self, cut: Cut, values: Values, repeated: dict[Hashable, list[RunValue]]) -> Values:
        node, names = cut.node, cut.node.outputs
        inputs = [values[name] if name else None for name in node.inputs]
        if body := node.function or cut.definition:
            given = dict.fromkeys(body.inputs) | dict(zip(body.inputs, inputs, strict=False))
            results = self.call(body, given, cut.definition and node)
            names = tuple(filter(None, names)) if cut.definition else names
        elif node.op in CONTROL_FLOW:
            with blamed_on(node):
                results = CONTROL_FLOW[node.op](_Stepping(self, values), *inputs, **node.attributes)
        else:  # Exporters repeat NonZero for each tensor that a mask picks from.
            key = node.inputs if node.op == "NonZero" else node
            results = repeated[key] = repeated.get(key) or self._on_host(node, inputs)
        return {name: it for name, it in zip(names, results, strict=False) if name}

    def _on_host(self, node: OnnxNode, inputs: Sequence[Any]) -> list[RunValue]:
        is_random = node.op in RANDOM_OPERATORS
        read = _described if node.op.endswith("Like") else Datum.read
        arrays, start = [it and read(it) for it in inputs], time.perf_counter()
        with blamed_on(node):
            results = evaluate_on_host(node, arrays, self.generator(node) if is_random else None)
        if self.trace is not None:
            self.trace.append(HostStep(node, arrays, results, time.perf_counter() - start))
        counts: dict[int, Varying] = {}
        outputs = [Datum.of(it) for it in results]
        for output in outputs:
            if inputs and is_random and output.shape == inputs[0].shape:
                output.shape = inputs[0].shape
            elif (axis := _counted_axis(node, inputs, len(output.shape))) is not None:
                sizes = list(output.shape)
                sizes[axis] = counts.setdefault(sizes[axis], Varying(sizes[axis]))
                output.shape = tuple(sizes)
        return [*outputs]


def _described(datum: Datum) -> Array:
    """An array of its shape and type, which takes no memory and no read."""
    return np.broadcast_to(np.zeros((), datum.data_type), datum.shape)


def _counted_axis(node: OnnxNode, inputs: Sequence[Datum], rank: int) -> int | None:
    """The axis of an output whose size is bound to change with the data."""
    if node.op == "TopK":
        is_fixed = (
            not inputs[1:] or inputs[1].constant or (inputs[1].decides and not inputs[1].elements)
        )
        return None if is_fixed else node.attributes.get("axis", -1)
    if node.op in ("Compress", "Unique"):
        return node.attributes.get("axis", 0) if rank > 1 else 0
    return {"NonMaxSuppression": 0, "NonZero": 1}.get(node.op)


@dataclass
class _Stepping:
    """The `Flow` of a run. It moves data on the host only to stack or to scan."""

    walk: Walk
    scope: Mapping[str, RunValue]

    def call(self, body: Body, inputs: Sequence[RunValue]) -> list[RunValue]:
        captured = {name: self.scope[name] for name in body.captures}
        return self.walk.call(body, captured | dict(zip(body.inputs, inputs, strict=True)))

    def iterate(self, body: Body, iteration: int, inputs: Sequence[RunValue]) -> list[RunValue]:
        number = Datum.of_sizes((Varying(iteration),), _ITERATION, decides=False)
        return self.call(
            body, [number, *(it.as_data() if isinstance(it, Datum) else it for it in inputs)]
        )

    def number(self, scalar: Datum) -> int:
        return int(scalar.read().item())

    def known(self, array: Array) -> Datum:
        return Datum.of(array)

    def items(self, sequence: RunValue) -> tuple[Any, ...]:
        if not isinstance(sequence, TensorSequence):
            raise ValueError("it takes a sequence")
        return sequence.items or ()

    def element(self, tensor: Datum, axis: int, index: int) -> Datum:
        return Datum.of(np.asarray(tensor.read().take(index, axis)))

    def join(self, tensors: Sequence[Datum], axis: int, *, on_new_axis: bool) -> Datum:
        join = np.stack if on_new_axis else np.concatenate
        return Datum.of(join([it.read() for it in tensors], axis))
