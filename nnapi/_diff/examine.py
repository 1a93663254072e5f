"""One backend's results against the reference's, node by node."""

import time
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from nnapi._api.context import MLContext
from nnapi._api.graph import MLGraph
from nnapi._diff.evidence import Evidence
from nnapi._diff.measure import Difference, measure, worst
from nnapi._diff.optimised import WholeGraphCheck, fused_pieces
from nnapi._diff.report import BackendReport, Fault, FaultKind, NodeRecord
from nnapi._diff.shrink import Outcome, smallest_failure
from nnapi._diff.tolerance import Judge, Tolerance
from nnapi._diff.trace import Piece, Trace, blaming_backend, check_outputs
from nnapi._graph.data_types import Array
from nnapi._graph.graph import Node

Progress = Callable[[str, int, int], None]  # a stage, and how many of its nodes are done, of all
RUN_SECONDS = "run_seconds"  # in the `info` of a context in another process: its last run's time


class Run(NamedTuple):
    """What a backend computed for a graph, here or on another machine."""

    name: str
    description: str
    seconds: float
    outputs: Mapping[str, Array]  # of the optimised graph
    trace: Trace  # with every value an output


class Examination:
    def __init__(self, judge: Judge, run: Run) -> None:
        self._judge = judge
        self._run = run
        self._accumulated = {
            value: measure(judge.trace[value], run.trace[value]) for value in judge.trace.producers
        }
        self._records: dict[Node, NodeRecord] = {}
        self._faults: list[Fault] = []

    def add_node(self, node: Node, trace: Trace, outcome: Outcome) -> None:
        """Take in how the node did alone, where `trace` has its inputs and the right results."""
        piece, results, wrong = outcome
        own = self._run.trace
        self._records[node] = NodeRecord(
            backend=self._run.name,
            position=own.positions[node],
            label=node.label,
            op=node.op,
            local=worst(measure(trace[v], results[v], wrong.get(v)) for v in piece.outputs),
            accumulated=worst(self._accumulated[value] for value in node.outputs),
            makes_non_finite=makes_non_finite(own, node, (own[v] for v in node.outputs))
            or makes_non_finite(trace, piece.nodes[0], results.values()),
        )
        if wrong:
            self._add_fault("node", [node], Evidence.gather(trace, outcome))
        elif node.op == "quantize_linear" and self._records[node].local.absolute:
            self._judge = self._judge.allowing_a_step(node)

    def add_steps(self, context: MLContext, steps: list[Piece], progress: Progress) -> None:
        trace, check = self._judge.trace, self._judge.wrong
        sound = [step for step in steps if all(self._records[node].ok for node in step.nodes)]
        seen = set()  # two steps may have nodes in common
        for done, (step, results) in enumerate(trace.run_each(context, sound)):
            progress(f"{self._run.name}: fused steps", done, len(sound))
            if wrong := check(step, results):
                failure = smallest_failure(trace, context, Outcome(step, results, wrong), check)
                if failure.piece not in seen:
                    seen.add(failure.piece)
                    self._add_fault("fused", step.nodes, Evidence.gather(trace, failure))

    def finish(self, context: MLContext | None) -> BackendReport:
        run, trace = self._run, self._judge.trace
        outputs = trace.graph.outputs
        if not self._faults:  # any other fault would explain a difference in the outputs
            results = {value: run.outputs[name] for name, value in outputs.items()}
            check = WholeGraphCheck(self._judge, self._accumulated)
            if failure := check.failure(results, context):
                self._add_fault("graph", failure.piece.nodes, Evidence.gather(trace, failure))
        return BackendReport(
            run.name,
            run.description,
            run.seconds,
            {name: measure(trace[value], run.outputs[name]) for name, value in outputs.items()},
            tuple(self._records.values()),
            tuple(self._faults),
        )

    def _add_fault(self, kind: FaultKind, nodes: Iterable[Node], evidence: Evidence) -> None:
        records = tuple(self._records[node] for node in nodes)
        self._faults.append(Fault(self._run.name, kind, records, evidence))


def examine_backend(
    judge: Judge, name: str, context: MLContext, progress: Progress
) -> tuple[BackendReport, Run]:
    trace = judge.trace
    nodes = trace.graph.nodes
    progress(f"{name}: optimised graph", 0, len(nodes))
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
            context, lambda done: progress(f"{name}: accumulated error", done, len(nodes))
        )
        run = Run(name, context.info["description"], seconds, outputs, own)
        examination = Examination(judge, run)
        for piece, results in trace.run_each(context, map(Piece.exposing, nodes)):
            [node] = piece.nodes
            progress(f"{name}: local error", trace.positions[node], len(nodes))
            examination.add_node(node, trace, Outcome(piece, results, judge.wrong(piece, results)))
        examination.add_steps(context, fused_pieces(trace, profile), progress)
        return examination.finish(context), run


def examine_saved(
    judge: Judge, run: Run, reference: MLContext, progress: Progress
) -> BackendReport:
    """The backend is elsewhere, so here the reference runs each node on the backend's inputs."""
    examination, nodes = Examination(judge, run), run.trace.graph.nodes
    for done, node in enumerate(nodes):
        progress(f"{run.name}: local error", done, len(nodes))
        claimed = [run.trace[value] for value in node.outputs]
        checked = check_claim(reference, run.trace, Piece.exposing(node), claimed, judge.tolerance)
        examination.add_node(node, *checked)
    return examination.finish(None)


def check_claim(
    reference: MLContext,
    source: Trace,
    piece: Piece,
    claimed: list[Array],
    tolerance: Tolerance | None,
) -> tuple[Trace, Outcome]:
    """Judge the outputs claimed for a piece, whose inputs are in `source`, by the reference's."""
    trace = Trace(*source.excerpt([piece])).record(reference)
    copy = Piece(trace.graph.nodes, tuple(trace.graph.outputs.values()))
    results = {v: np.asarray(it, v.data_type) for v, it in zip(copy.outputs, claimed, strict=True)}
    return trace, Outcome(copy, results, Judge(trace, tolerance).wrong(copy, results))


def makes_non_finite(trace: Trace, node: Node, results: Iterable[Array]) -> bool:
    if all(np.isfinite(array).all() for array in results):
        return False
    return all(np.isfinite(array).all() for array in trace.operands(node).values())


def reference_non_finite(name: str, trace: Trace) -> NodeRecord | None:
    for node, position in trace.positions.items():
        if makes_non_finite(trace, node, (trace[value] for value in node.outputs)):
            return NodeRecord(name, position, node.label, node.op, Difference(), Difference(), True)
    return None
