"""One backend on a whole model: one that it may only partly support, or that has stages."""

from dataclasses import replace

from nnapi._api.context import MLContext
from nnapi._diff.archive import ArchiveWriter
from nnapi._diff.contexts import Opened
from nnapi._diff.examine import Progress, differs, examine_backend
from nnapi._diff.failures import locate_failure
from nnapi._diff.measure import measure
from nnapi._diff.records import BackendReport, Cause, NodeRecord
from nnapi._diff.subject import Subject
from nnapi._diff.tolerance import Judge
from nnapi._diff.trace import BackendFailure, blaming_backend
from nnapi._graph.graph import Node
from nnapi._graph.operators import OPERATORS
from nnapi._onnx.stages.runner import extensions_of

_CHOOSING = ("NonMaxSuppression", "TopK", "Unique", "NonZero", "Compress")


def examine_model(
    subject: Subject,
    judge: Judge,
    name: str,
    context: Opened,
    limit: float,
    progress: Progress,
    writer: ArchiveWriter | None,
) -> BackendReport:
    if isinstance(context, BackendFailure):
        return BackendReport(name, "", error=f"as it was opened: {context}")
    trace, description = judge.trace, context.info["description"]
    refused = {it: reason for it in trace.graph.nodes if (reason := _refusal(subject, context, it))}
    if refused:
        judge, writer = Judge(trace.without(refused), judge.tolerance), None
        if not judge.trace.graph.nodes:
            return BackendReport(name, description, error=next(iter(refused.values())))
    try:
        report = examine_backend(
            judge, name, context, limit, progress, writer.add if writer else None
        )
        if subject.stages and not context._limits.narrowed:
            progress(f"{name}: all stages", 0, 1)
            report = _from_end_to_end(subject, judge, context, limit, report)
        elif refused:  # it has not computed the outputs
            report = replace(report, outputs={}, seconds=None, cause=None)
    except BackendFailure as failure:
        return BackendReport(name, description, error=locate_failure(judge.trace, context, failure))
    return replace(report, not_compared={trace.positions[it]: refused[it] for it in refused})


def _refusal(subject: Subject, context: MLContext, node: Node) -> str | None:
    if node.op in OPERATORS:
        return context._limits.refusal_alone(node)
    is_replaced = subject.model is not None and node.op not in extensions_of(context)
    return f"{node.op} is no part of WebNN" if is_replaced or context._limits.narrowed else None


def _from_end_to_end(
    subject: Subject, judge: Judge, context: MLContext, limit: float, report: BackendReport
) -> BackendReport:
    """Each stage ran on the reference's inputs. What counts is whether the model's outputs move."""
    assert subject.stages is not None
    expected = subject.stages.outputs
    with blaming_backend():
        actual = subject.run_whole(context)
    outputs = {name: measure(it, actual[name]) for name, it in expected.items()}
    apart = [name for name, it in expected.items() if differs(judge, limit, it, actual[name])]
    cause = None
    if apart and not report.faults and not report._reference_faults:
        cause = report.cause or _between_stages(subject, report, outputs[apart[0]].scaled)
    return replace(report, outputs=outputs, cause=cause)


def _between_stages(subject: Subject, report: BackendReport, error: float) -> Cause:
    """No stage magnifies the error by itself, so a choice made on the host may have flipped."""
    assert subject.stages is not None
    before = report.output_error or 0.0
    if chooser := next((it for it in subject.stages.host_operators if it.op in _CHOOSING), None):
        node = NodeRecord(report.name, chooser.position, chooser.label, chooser.op)
        return Cause("comparison", node, before, error)
    return Cause("rounding", max(report.nodes, key=lambda it: it.accumulated.scaled), before, error)
