"""Takes the values of a run through a model's stages, and through the steps between them."""

import time
import zlib
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, cast

import numpy as np

from nnapi._api.context import MLContext
from nnapi._api.graph import MLGraph
from nnapi._errors import NotSupportedError
from nnapi._graph.data_types import Array
from nnapi._onnx.body import Body, Node
from nnapi._onnx.control_flow import CONTROL_FLOW
from nnapi._onnx.host import RANDOM_OPERATORS, evaluate_on_host
from nnapi._onnx.importer import MisfitError, blamed_on
from nnapi._onnx.padding import PaddingEmitter
from nnapi._onnx.stages.device import Device, StageRun
from nnapi._onnx.stages.keys import Keys
from nnapi._onnx.stages.segment import Entry, Segment
from nnapi._onnx.stages.stage import Cut, Stage
from nnapi._onnx.stages.trace import GraphStep, HostStep, Step
from nnapi._onnx.stages.values import Datum, RunValue, Values, Varying
from nnapi._onnx.tensor import Tensor, TensorSequence
from nnapi._onnx.translator import Translator

_ITERATION = Tensor((), "int64")


def extensions_of(context: MLContext) -> tuple[str, ...]:
    """The operators beyond WebNN's that it runs. A third party's backend knows none."""
    is_own = context.backend in ("onnxruntime", "webgpu") and not context._limits.narrowed
    return ("scatter_reduce",) if is_own else ()


class Runner:
    """A model's stages on one context. Any thread may use it.

    With `pads`, sizes that change from run to run share padded graphs. A model that is one graph
    still gets an exact one for each set of input shapes, unless `root.keys.pads_shapes` is set.
    """

    def __init__(self, translator: Translator, context: MLContext, *, pads: bool = True) -> None:
        self.translator, self.device, self._pads = translator, Device(context), pads
        self._new_emitter = partial(
            PaddingEmitter, translator.pool, extensions_of(context), is_whole=False
        )
        self.root = Segment(translator.body, Keys(False, pads), self._new_emitter, is_model=True)
        self.root.keys.reads.update(dict.fromkeys(translator.inputs))
        self.has_cuts = False
        self.build_seconds = 0.0  # so far, to find, import and compile stages
        self._segments: dict[Hashable, Segment] = {}
        self._seeded: dict[Hashable, np.random.Generator] = {}  # for the nodes with a `seed`

    def run(
        self, inputs: Mapping[str, Datum], seed: int | None = None, trace: list[Step] | None = None
    ) -> dict[str, Array]:
        """The model's outputs, as new arrays. The trace, if given, gains each step."""
        try:
            results = _Run(self, seed, trace).body(self.root, inputs)
        except MisfitError as error:
            raise self._blame(error, inputs) from error.__cause__
        self.translator.check_outputs(results)
        copy = self.has_cuts or None  # then an output may be an input, a weight or another output
        return {
            name: np.array(cast("Datum", it).read(), spec.data_type, copy=copy, order="C")
            for (name, spec), it in zip(self.translator.outputs.items(), results, strict=True)
        }

    def first_stage(self, inputs: Mapping[str, Datum]) -> Stage:
        """What a run would start with. It compiles nothing."""
        try:
            return self.entry(self.root, inputs)[0].stage
        except MisfitError as error:
            raise self._blame(error, inputs) from error.__cause__

    def whole_graph(self, inputs: Mapping[str, Datum]) -> MLGraph:
        """From the inputs' descriptions. If it is the graph that a run needs, the two share it."""
        self.device.context._timeline.check_alive()
        translator, root, shapes = (
            self.translator,
            self.root,
            tuple(it.shape for it in inputs.values()),
        )
        with translator.lock:
            is_plain = not self.has_cuts and not root.keys.deciding
            entry = root.find(shapes) or (root.find(root.keys.key(inputs)) if is_plain else None)
        if entry is None or entry.stage.plain_graph() is not entry.stage.graph:
            stage = translator.whole_stage(inputs, extensions_of(self.device.context))
            plain = stage.plain_graph()
            with translator.lock:
                is_shared = is_plain and plain is stage.graph and not stage.is_costly
                entry = root.keep(
                    replace(stage, graph=plain), root.keys.key(inputs) if is_shared else shapes
                )
        if (graph := self.compiled(entry)) is None:
            raise NotSupportedError("every output is empty, and WebNN has no empty tensors")
        return graph

    def _blame(self, error: MisfitError, inputs: Mapping[str, Datum]) -> Exception:
        by_values = self.has_cuts or bool(self.root.keys.deciding)
        return self.translator.blame(error, inputs, by_values=by_values)

    def entry(self, segment: Segment, values: Values) -> tuple[Entry, list[int]]:
        self.device.context._timeline.check_alive()  # after a fork, nobody may give up the lock
        with self.translator.lock:
            start = time.perf_counter()
            entry, atoms = segment.entry_for(values)
            self.build_seconds += time.perf_counter() - start
        self.has_cuts |= bool(entry.stage.cuts)
        self.translator.warn_of(entry.stage)
        return entry, atoms

    def compiled(self, entry: Entry) -> MLGraph | None:
        """None if the stage computes nothing. A graph that a caller destroyed is built again."""
        if entry.stage.graph.outputs and (entry.compiled is None or entry.compiled._source is None):
            with self.translator.lock:
                if entry.compiled is None or entry.compiled._source is None:
                    start = time.perf_counter()
                    entry.compiled = MLGraph(self.device.context, entry.stage.graph)
                    self.build_seconds += time.perf_counter() - start
        return entry.compiled

    def segment(self, body: Body, owner: Hashable = None) -> Segment:
        """An `owner` has one body at a time."""
        segment = self._segments.get(owner or body)
        if segment is None or segment.body is not body:
            segment = Segment(body, Keys(self._pads, self._pads), self._new_emitter)
            self._segments[owner or body] = segment
        return segment

    def seeded(self, node: Node) -> np.random.Generator:
        """As in ONNX Runtime, it goes on from run to run, and starts anew with each load."""
        bits = np.float32(node.attributes["seed"]).view(np.uint32)
        return self._seeded.setdefault((node.label, node.outputs), np.random.default_rng(bits))


@dataclass
class _Run:
    runner: Runner
    seed: int | None
    trace: list[Step] | None
    _generators: dict[Hashable, np.random.Generator] = field(default_factory=dict)

    def body(self, segment: Segment, values: Values) -> list[RunValue]:
        runner, outputs, is_model = self.runner, segment.body.outputs, segment.is_model
        while True:
            entry, atoms = runner.entry(segment, values)
            stage, graph = entry.stage, runner.compiled(entry)
            run = StageRun(stage, atoms, values)
            if self.trace is not None and graph:
                tensors = stage.tensors if is_model else {}
                self.trace.append(GraphStep(stage.plain_graph(), run.host_inputs(), tensors, graph))
            values = run.results(runner.device, graph, to_host=is_model and not stage.cuts)
            repeated: dict[Hashable, list[RunValue]] = {}
            for cut in stage.cuts:
                if cut.is_step:
                    values.update(self._step(cut, values, repeated))
            if stage.rest is None:
                return [values[name] for name in outputs]
            segment = runner.segment(stage.rest)

    def call(self, body: Body, values: Values, owner: Hashable = None) -> list[RunValue]:
        return self.body(self.runner.segment(body, owner), values)

    def _step(self, cut: Cut, values: Values, repeated: dict[Hashable, list[RunValue]]) -> Values:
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

    def _on_host(self, node: Node, inputs: Sequence[Any]) -> list[RunValue]:
        is_random = node.op in RANDOM_OPERATORS
        read = _described if node.op.endswith("Like") else Datum.read
        arrays, start = [it and read(it) for it in inputs], time.perf_counter()
        with blamed_on(node):
            results = evaluate_on_host(node, arrays, self._generator(node) if is_random else None)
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

    def _generator(self, node: Node) -> np.random.Generator:
        """Each node has its own, so that a seed gives the same numbers however the model is cut."""
        if self.seed is None:
            return (
                self.runner.seeded(node) if "seed" in node.attributes else np.random.default_rng()
            )
        name = zlib.crc32(repr((node.label, node.outputs)).encode())
        return self._generators.setdefault(name, np.random.default_rng([self.seed, name]))


def _described(datum: Datum) -> Array:
    """An array of its shape and type, which takes no memory and no read."""
    return np.broadcast_to(np.zeros((), datum.data_type), datum.shape)


def _counted_axis(node: Node, inputs: Sequence[Datum], rank: int) -> int | None:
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

    run: _Run
    scope: Mapping[str, RunValue]

    def call(self, body: Body, inputs: Sequence[RunValue]) -> list[RunValue]:
        captured = {name: self.scope[name] for name in body.captures}
        return self.run.call(body, captured | dict(zip(body.inputs, inputs, strict=True)))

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
