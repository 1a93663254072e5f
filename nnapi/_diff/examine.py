"""One backend's results against the reference's, node by node.

The backend runs the graph in four ways: optimised, as a user would; with every value as an output,
for the accumulated error; each node alone on the reference's inputs, for its local error; and each
fused step alone, for faults that only fusion has.
"""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nnapi._api.context import MLContext
from nnapi._api.graph import MLGraph
from nnapi._diff.blame import arbitrate
from nnapi._diff.causes import find_cause
from nnapi._diff.evidence import Evidence
from nnapi._diff.measure import Difference, distance, measure, worst
from nnapi._diff.non_finite import makes_non_finite
from nnapi._diff.optimised import WholeGraphCheck, fused_pieces
from nnapi._diff.records import BackendReport, Cause, Fault, FaultKind, NodeRecord
from nnapi._diff.shrink import Outcome, smallest_failure
from nnapi._diff.tolerance import Judge, Tolerance
from nnapi._diff.trace import Piece, Results, Trace, blaming_backend, check_outputs
from nnapi._graph.data_types import Array, numpy_type
from nnapi._graph.graph import Node, Value

Progress = Callable[[str, int, int], None]  # a stage, and how many of its nodes are done, of all
RUN_SECONDS = "run_seconds"  # in the `info` of a context in another process: its last run's time


class Run(NamedTuple):
    """What a backend computed for a graph, here or on another machine."""

    name: str
    description: str
    seconds: float
    outputs: Mapping[str, Array]  # of the optimised graph
    trace: Trace  # with every value an output


def differs(judge: Judge, limit: float, expected: Array, actual: Array) -> bool:
    """Whether two outputs are too far apart to be called the same, whatever the reason."""
    given = judge.tolerance if expected.shape == actual.shape else None
    if given and not (distance(expected, actual) > given.allowed(expected)).any():
        return False
    return measure(expected, actual).scaled > limit


def _rounds_coarsely(node: Node) -> bool:
    is_half = node.outputs[0].data_type == "float16"
    return is_half or node.op == "quantize_linear" or node.may_quantize


class Examination:
    def __init__(self, judge: Judge, run: Run, limit: float, context: MLContext | None) -> None:
        """`limit` is the largest error of an output that needs no explaining."""
        self._judge, self._run, self._limit, self._context = judge, run, limit, context
        self._accumulated = self._errors(run.trace)
        self._records: dict[Node, NodeRecord] = {}
        self._faults: list[Fault] = []
        self._reference_faults: list[Fault] = []
        self._sound_steps: list[Piece] = []
        self._unsound: set[Node] = set()

    def add_node(self, node: Node, judge: Judge, outcome: Outcome) -> None:
        """Record a node's local error. The judge holds its inputs and the reference's results."""
        trace, own, (piece, results, wrong) = judge.trace, self._run.trace, outcome
        ruling = arbitrate(judge, outcome) if wrong else None
        is_wrong = ruling is not None and ruling.blames_backend
        if ruling:
            self._unsound.add(node)
        local = (measure(trace[v], results[v], wrong.get(v) if is_wrong else None) for v in results)
        shown = [value for value in node.outputs if value in self._accumulated]
        record = self._records[node] = NodeRecord.of(
            self._run.name,
            self._judge.trace,
            node,
            local=worst(local),
            accumulated=worst(self._accumulated[value] for value in shown),
            makes_non_finite=makes_non_finite(trace, piece.nodes[-1], results.values()),
        )
        if len(piece.nodes) == 1 and makes_non_finite(own, node, (own[v] for v in shown)):
            self._records[node] = replace(record, makes_non_finite=True)
        if ruling and is_wrong:
            self._add_fault("node", [node], ruling.evidence)
        elif ruling:
            blamed = (replace(record, local=ruling.evidence.difference),)
            self._reference_faults.append(
                Fault(record.backend, "reference", blamed, ruling.evidence)
            )
        elif node.op == "quantize_linear" and record.local.absolute:
            self._judge = self._judge.allowing_a_step(node)

    def add_nodes(self, context: MLContext, progress: Progress) -> None:
        trace = self._judge.trace
        for piece, results in trace.run_each(context, map(Piece.exposing, trace.steps)):
            done = trace.positions[piece.nodes[0]]
            progress(f"{self._run.name}: local error", done, len(trace.positions))
            self._add_alone(context, piece, results)

    def add_steps(self, context: MLContext, steps: list[Piece], progress: Progress) -> None:
        trace, check = self._judge.trace, self._judge.wrong
        sound = [step for step in steps if self._unsound.isdisjoint(step.nodes)]
        seen = set()  # two steps may have nodes in common
        for done, (step, results) in enumerate(trace.run_each(context, sound, apart=True)):
            progress(f"{self._run.name}: fused steps", done, len(sound))
            if not (wrong := check(step, results)):
                self._sound_steps.append(step)
                continue
            failure = smallest_failure(trace, context, Outcome(step, results, wrong), check)
            if failure.piece not in seen:
                seen.add(failure.piece)
                self._add_fault("fused", step.nodes, Evidence.gather(trace, failure))

    def finish(self) -> BackendReport:
        run, trace = self._run, self._judge.trace
        outputs, cause = trace.graph.outputs, None
        if not self._faults and not self._reference_faults:  # which would explain the outputs
            cause = self._judge_outputs()
        return BackendReport(
            run.name,
            run.description,
            run.seconds,
            {name: measure(trace[value], run.outputs[name]) for name, value in outputs.items()},
            tuple(map(self._record, trace.graph.nodes)),
            tuple(self._faults),
            cause=cause,
            _reference_faults=tuple(self._reference_faults),
        )

    def _judge_outputs(self) -> Cause | None:
        judge, run, context = self._judge, self._run, self._context
        results = {value: run.outputs[name] for name, value in judge.trace.graph.outputs.items()}
        apart = [v for v, it in results.items() if differs(judge, self._limit, judge.trace[v], it)]
        runs = [(run.trace, self._accumulated)]
        check = WholeGraphCheck(judge, [self._accumulated])
        # A correct fused step skips the roundings between its nodes. In float16 or with
        # quantization that changes results a lot, so a run that keeps the fusions is the better
        # comparison.
        is_narrow = any(map(_rounds_coarsely, judge.trace.steps))
        if context and (apart or (is_narrow and check.suspects(results))):
            stepwise = self._stepwise(context)
            runs.append((stepwise, self._errors(stepwise)))
            check = WholeGraphCheck(judge, [errors for _, errors in runs]) if is_narrow else check
        if failure := check.failure(results, context):
            self._add_fault("graph", failure.piece.nodes, Evidence.gather(judge.trace, failure))
        if failure or not apart:
            return None
        other, errors = max(runs, key=lambda it: it[1].get(apart[0], Difference()).scaled)
        errors = {**errors, apart[0]: measure(judge.trace[apart[0]], results[apart[0]])}
        return find_cause(run.name, judge.trace, other, errors, apart[0], self._limit)

    def _stepwise(self, context: MLContext) -> Trace:
        """A run with every value as an output, but for those inside the sound fused steps."""
        trace = self._judge.trace
        inside = {
            value
            for step in self._sound_steps
            for value in Piece.exposing(*step.nodes).outputs
            if value not in step.outputs
        }
        whole = Piece.exposing(*trace.steps)
        shown = Piece(whole.nodes, tuple(it for it in whole.outputs if it not in inside))
        return Trace(trace.graph, trace.inputs).record_pieces(context, [shown])

    def _add_alone(self, context: MLContext, piece: Piece, results: Results) -> None:
        """The nodes that prepare its weights ran along with it, so if it fails, try those alone."""
        judge, [node] = self._judge, piece.nodes
        trace, wrong = judge.trace, judge.wrong(piece, results)
        makers = trace.weights.intersection(map(trace.producers.get, node.inputs.values()))
        for maker in makers - self._records.keys() if wrong else ():
            self._add_alone(context, alone := Piece.exposing(maker), trace.run(context, alone))
        if makers & self._unsound:
            self._unsound.add(node)
            wrong = {}
        self.add_node(node, judge, Outcome(piece, results, wrong))

    def _errors(self, other: Trace) -> dict[Value, Difference]:
        trace = self._judge.trace
        shown = (it for it in other.arrays if it in trace.producers and it in trace.arrays)
        return {value: measure(trace[value], other[value]) for value in shown}

    def _record(self, node: Node) -> NodeRecord:
        return self._records.get(node) or NodeRecord.of(self._run.name, self._judge.trace, node)

    def _add_fault(self, kind: FaultKind, nodes: Iterable[Node], evidence: Evidence) -> None:
        self._faults.append(Fault(self._run.name, kind, tuple(map(self._record, nodes)), evidence))


def examine_backend(
    judge: Judge,
    name: str,
    context: MLContext,
    limit: float,
    progress: Progress,
    keep: Callable[[Run], None] | None,
) -> BackendReport:
    trace = judge.trace
    total = len(trace.positions)
    progress(f"{name}: optimised graph", 0, total)
    with blaming_backend():
        optimised = MLGraph(context, trace.graph)
    with optimised:  # it stays open so that the later runs share its packed weights
        with blaming_backend():
            profile = context._profile(optimised, trace.inputs)
            start = time.perf_counter()
            outputs = context.compute(optimised, trace.inputs)
            seconds = context.info.get(RUN_SECONDS, time.perf_counter() - start)
            check_outputs(trace.graph, outputs)
        own = Trace(trace.graph, trace.inputs).record(
            context, lambda done: progress(f"{name}: accumulated error", done, total)
        )
        run = Run(name, context.info["description"], seconds, outputs, own)
        examination = Examination(judge, run, limit, context)
        examination.add_nodes(context, progress)
        examination.add_steps(context, fused_pieces(trace, profile), progress)
        report = examination.finish()
        if keep:
            keep(run)
        return report


def examine_saved(
    judge: Judge, run: Run, reference: MLContext, limit: float, progress: Progress
) -> BackendReport:
    """The backend is elsewhere, so here the reference runs each node on the backend's inputs."""
    examination, source = Examination(judge, run, limit, None), run.trace
    source.context = reference
    for node in source.graph.nodes:
        progress(f"{run.name}: local error", source.positions[node], len(source.positions))
        if known := tuple(it for it in node.outputs if it in source.arrays):
            piece = Piece(source.piece_for(known[0]).nodes, known)
            claimed = [source[value] for value in known]
            examination.add_node(
                node, *check_claim(reference, source, piece, claimed, judge.tolerance)
            )
    return examination.finish()


def check_claim(
    reference: MLContext,
    source: Trace,
    piece: Piece,
    claimed: list[Array],
    tolerance: Tolerance | None,
) -> tuple[Judge, Outcome]:
    """Check results that were computed elsewhere: run the piece on the reference, and compare.

    `source` holds the piece's inputs.
    """
    trace = Trace(*source.excerpt([piece])).record(reference)
    copy = Piece(tuple(trace.steps), tuple(trace.graph.outputs.values()))
    pairs = zip(copy.outputs, claimed, strict=True)
    results = {value: np.asarray(it, numpy_type(value.data_type)) for value, it in pairs}
    judge = Judge(trace, tolerance)
    return judge, Outcome(copy, results, judge.wrong(copy, results))
