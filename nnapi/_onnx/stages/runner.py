"""Takes the values of a run through a model's stages, and through the steps between them."""

import time
import zlib
from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, cast
from weakref import WeakValueDictionary

import numpy as np

from nnapi._api.context import MLContext
from nnapi._api.graph import MLGraph
from nnapi._errors import NotSupportedError
from nnapi._graph.data_types import Array, Shape
from nnapi._graph.operators.arguments import integer, optional
from nnapi._onnx.body import Body, OnnxNode
from nnapi._onnx.carry import batch_axes, usual_carry
from nnapi._onnx.importer import MisfitError
from nnapi._onnx.padding import PaddingEmitter
from nnapi._onnx.stages.device import Device, StageRun, on_host
from nnapi._onnx.stages.keys import Keys
from nnapi._onnx.stages.segment import Entry, Segment
from nnapi._onnx.stages.stage import Stage
from nnapi._onnx.stages.trace import GraphStep, Step
from nnapi._onnx.stages.values import Datum, RunValue, Values
from nnapi._onnx.stages.walk import Walk
from nnapi._onnx.translator import Translator

SEED = optional(integer(0, 2**128))

_FIRST_SHAPES = 2  # that get exact graphs, as a full batch and the last one do
_RUNS_TO_SETTLE = 16  # in a row, after which other shapes get one too


def updates_in_place(context: MLContext) -> bool:
    """A checked backend guards the bytes around outputs of its own."""
    return context.backend in ("wasm", "webgpu") and not context._options.checked


def extensions_of(context: MLContext) -> tuple[str, ...]:
    """The operators beyond WebNN's that it runs. A third party's backend knows none."""
    is_own = context.backend in ("onnxruntime", "wasm", "webgpu") and not context._limits.narrowed
    return ("scatter_reduce",) if is_own else ()


class Start(NamedTuple):
    root: Segment
    entry: Entry  # its stage for a run's inputs
    atoms: list[int]


class Runner:
    """A model's stages on one context. Any thread may use it.

    With `pads`, sizes that change from run to run share padded graphs. A model that is one graph
    still gets an exact one for the first shapes that it meets, and for any that it stays at.

    With a `carry` it serves streams, and leaves every result on the device.
    """

    def __init__(
        self,
        translator: Translator,
        context: MLContext,
        *,
        pads: bool = True,
        carry: Mapping[str, str] | None = None,
        gives_new_rows: bool = False,
    ) -> None:
        self.translator, self.device, self._pads = translator, Device(context), pads
        self._new_emitter = partial(
            PaddingEmitter, translator.pool, extensions_of(context), is_whole=False
        )
        self.is_stream, self._gives_new_rows = carry is not None, gives_new_rows
        self.carry = usual_carry(translator.inputs, translator.outputs) if carry is None else carry
        self.root, self.padded_root = self._new_root(False), self._new_root(True)
        self.padded_root.keys.deciding = self.root.keys.deciding
        self._exact_shapes: set[tuple[Shape, ...]] = set()
        self._streak: tuple[tuple[Shape, ...], int] = ((), 0)  # the last shapes, and their runs
        self.has_cuts = False
        self.build_seconds = 0.0  # so far, to find, import and compile stages
        self._single = WeakValueDictionary[Hashable, Entry]()  # the root's, by input shapes
        self._segments: dict[Hashable, Segment] = {}
        self._seeded: dict[Hashable, np.random.Generator] = {}  # for the nodes with a `seed`

    def run(
        self, inputs: Mapping[str, Datum], seed: int | None = None, trace: list[Step] | None = None
    ) -> dict[str, Array]:
        """The model's outputs, as new arrays. The trace, if given, gains each step."""
        shapes = tuple([it.shape for it in inputs.values() if it.resident is None])
        if trace is None and (entry := self._single.get(shapes)):
            return self._run_single(entry, inputs)
        start = self.start(inputs)
        results = self.results(start, inputs, seed, trace)
        if shapes in self._exact_shapes and not (self.has_cuts or self.root.keys.deciding):
            entry = start.entry
            if not entry.stage.slots and entry.stage.graph.outputs.keys() >= results.keys():
                self._single[shapes] = entry
        return self.arrays(results)

    def start(self, inputs: Mapping[str, Datum], root: Segment | None = None) -> Start:
        """How a run on these inputs begins. Ask once for each run."""
        root = root or self._root_for(tuple([it.shape for it in inputs.values()]))
        try:
            return Start(root, *self.entry(root, inputs))
        except MisfitError as error:
            raise self._blame(error, inputs) from error.__cause__

    def results(
        self,
        start: Start,
        inputs: Mapping[str, Datum],
        seed: int | None = None,
        trace: list[Step] | None = None,
    ) -> dict[str, Datum]:
        """The model's outputs, wherever they are."""
        try:
            results = _Run(self, start, seed, trace).body(start.root, inputs)
        except MisfitError as error:
            raise self._blame(error, inputs) from error.__cause__
        self.translator.check_outputs(results)
        self.note_success(start.root, inputs)
        return dict(zip(self.translator.outputs, cast("list[Datum]", results), strict=True))

    def note_success(self, root: Segment, inputs: Mapping[str, Datum]) -> None:
        shapes = tuple([it.shape for it in inputs.values()])
        if root is self.root and not self.has_cuts and shapes not in self._exact_shapes:
            with self.translator.lock:
                self._exact_shapes.add(shapes)
                self.padded_root.keys.note_changes(inputs)

    def arrays(self, results: Mapping[str, Datum]) -> dict[str, Array]:
        copy = self.has_cuts or None  # then an output may be an input, a weight or another output
        specs = self.translator.outputs
        return {
            name: np.array(it.read(), specs[name].data_type, copy=copy, order="C")
            for name, it in results.items()
        }

    def _run_single(self, entry: Entry, inputs: Mapping[str, Datum]) -> dict[str, Array]:
        """The short way for a model that is one exact graph, where a run may take microseconds."""
        self.device.context._timeline.check_alive()
        with self.translator.lock, suppress(KeyError):  # another thread may have just evicted it
            self.root.entries.move_to_end(entry)
        stage, graph = entry.stage, self.compiled(entry)
        assert graph
        for bound, _ in stage.bounds:
            if bound.tensor in inputs:
                bound.check(inputs[bound.tensor].read())
        arrays = {name: on_host(inputs[name], it) for name, it in stage.graph.inputs.items()}
        results = self.device.context.compute(graph, arrays)
        for bound, _ in stage.bounds:
            if bound.tensor not in inputs:
                bound.check(results[bound.tensor])
        outputs = self.translator.outputs.items()
        return {name: results[name].astype(it.data_type, copy=False) for name, it in outputs}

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
        self._exact_shapes.add(shapes)
        if (graph := self.compiled(entry)) is None:
            raise NotSupportedError("every output is empty, and WebNN has no empty tensors")
        return graph

    def _new_root(self, pads_shapes: bool) -> Segment:
        translator, context = self.translator, self.device.context
        in_place = self.is_stream and updates_in_place(context)
        keys = Keys(pads_shapes, self._pads, self.carry, in_place, self._gives_new_rows)
        keys.reads.update(dict.fromkeys(translator.inputs))
        if self.carry:  # a cache is padded along its length alone
            keys.exact |= batch_axes(translator.inputs, self.carry.values())
        return Segment(translator.body, keys, self._new_emitter, is_model=True)

    def _root_for(self, shapes: tuple[Shape, ...]) -> Segment:
        """A model with cuts has one root, which pads as its other stages do."""
        last, runs = self._streak
        self._streak = shapes, (runs := runs + 1 if shapes == last else 1)
        is_early = len(self._exact_shapes) < (1 if self.carry else _FIRST_SHAPES)
        is_exact = is_early or runs > _RUNS_TO_SETTLE or shapes in self._exact_shapes
        return self.root if is_exact or self.has_cuts or not self._pads else self.padded_root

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
        segment = self._segments.get(owner or body)
        if segment is None or segment.body is not body:
            segment = Segment(body, Keys(self._pads, self._pads, self.carry), self._new_emitter)
            self._segments[owner or body] = segment
        return segment

    def seeded(self, node: OnnxNode) -> np.random.Generator:
        """As in ONNX Runtime, it goes on from run to run, and starts anew with each load."""
        bits = np.float32(node.attributes["seed"]).view(np.uint32)
        return self._seeded.setdefault((node.label, node.outputs), np.random.default_rng(bits))


@dataclass
class _Run(Walk):
    runner: Runner
    start: Start
    seed: int | None
    trace: list[Step] | None
    _generators: dict[Hashable, np.random.Generator] = field(default_factory=dict)

    def segment(self, body: Body, owner: Hashable = None) -> Segment:
        return self.runner.segment(body, owner)

    def take(
        self, segment: Segment, values: Values, *, is_model: bool
    ) -> tuple[Stage, dict[str, RunValue]]:
        is_first = segment is self.start.root
        entry, atoms = self.start[1:] if is_first else self.runner.entry(segment, values)
        stage, run = entry.stage, StageRun(entry.stage, atoms, values)
        run.check_inputs()
        if graph := self.runner.compiled(entry):
            if self.trace is not None:
                tensors = stage.tensors if is_model else {}
                self.trace.append(GraphStep(stage.plain_graph(), run.host_inputs(), tensors, graph))
            to_host = is_model and not stage.cuts and not self.runner.is_stream
            run.execute(self.runner.device, graph, to_host=to_host)
        return stage, run.results()

    def generator(self, node: OnnxNode) -> np.random.Generator:
        """Each node has its own, so that a seed gives the same numbers however the model is cut."""
        if self.seed is None:
            return (
                self.runner.seeded(node) if "seed" in node.attributes else np.random.default_rng()
            )
        name = zlib.crc32(repr((node.label, node.outputs)).encode())
        return self._generators.setdefault(name, np.random.default_rng([self.seed, name]))
