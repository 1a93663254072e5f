"""A report as text: the conclusion, then the tables and the findings behind it."""

import io
import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.table import Table

from nnapi._diff.baseline.results import BaselineReport, Layer
from nnapi._diff.float16 import Float16Risk
from nnapi._diff.records import BackendReport, Finding
from nnapi._diff.report import DiffReport
from nnapi._diff.wording import (
    abridged,
    conclusion,
    counted,
    decibels,
    describe_cause,
    describe_difference,
    describe_finding,
    describe_node,
    figure,
    percent,
)
from nnapi._util.text import printable

_FINDINGS_SHOWN = 8
_ROWS_SHOWN = 10

Line = tuple[str, str]  # text, and its style on a terminal

_GAP: Line = ("", "")
# A header that starts with `>` aligns its column right.
OVERVIEW_HEADERS = ("backend", "verdict", ">time", ">output error", ">worst local error", "at node")
LAYER_HEADERS = ("layer", ">harm", ">local", ">accumulated", ">cosine", ">clipped", ">weights")
RISK_HEADERS = ("node", "tensor", "in float16", ">magnitude", ">elements lost")


def overview(run: BackendReport) -> list[str]:
    if run.error is not None:
        return [run.name, "failed", "", "", "", ""]
    verdict = (
        counted(len(run.faults), "fault") if run.faults else "differs" if run.cause else "agrees"
    )
    # ONNX Runtime runs a float16 file in float32, so only one side may have a mask's infinity.
    nodes = (it for it in run.nodes if not it.ok or it.local.scaled < math.inf)
    node = max(nodes, key=lambda node: (not node.ok, node.local.scaled), default=None)
    # With no fault, the node with the most rounding would only look like a culprit.
    is_named = node is not None and not node.ok
    return [
        run.name,
        verdict,
        f"{run.seconds * 1000:,.1f} ms" if run.seconds is not None else "",
        figure(run.output_error),
        figure(node.local.scaled if node else None),
        run.cause.node.name if run.cause else node.name if node and is_named else "",
    ]


def layer_row(it: Layer) -> list[str]:
    errors = map(decibels, (it.harm, it.local, it.accumulated))
    clipped = percent(it.clipped) if it.clipped else ""
    return [it.label, *errors, f"{it.cosine:.5f}", clipped, decibels(it.weights)]


def risk_row(it: Float16Risk) -> list[str]:
    node = f"{it.label or f'#{it.position}'} ({it.op})"
    fate = "overflows" if it.kind == "overflow" else "vanishes"
    return [node, it.tensor, fate, figure(it.magnitude), percent(it.share)]


def heading(report: DiffReport) -> str:
    given, stages = report._tolerance, report._stage_count
    within = f", rtol {given.rtol:g}, atol {given.atol:g}" if given else ""
    nodes = counted(len(report._outline), "node") + (f" in {stages} stages" if stages > 1 else "")
    return f"{report.model}: {nodes} against {report.reference}{within}"


def baseline_heading(it: BaselineReport) -> str:
    samples = f", over {it.samples} sets of inputs" if it.samples > 1 else ""
    return f"{it.matched:,} of the {counted(it.tensors, 'tensor')} of {it.model} matched{samples}"


def exclusions(it: BaselineReport) -> str:
    return f"nodes_to_exclude = {json.dumps(it.nodes_to_exclude)}"


def details(finding: Finding) -> list[str]:
    lines = describe_difference(finding.worst.difference)
    if len(finding.faults) == 1:
        return lines
    names = ", ".join(abridged([it.nodes[0].name for it in finding.faults], 4))
    return [f"at {names}", f"the worst is {finding.worst.nodes[0].name}: {lines[0]}", lines[1]]


def notes(report: DiffReport) -> Iterator[str]:
    """What a reader should know besides the findings."""
    for run in report._runs:
        if run.cause and (run.cause is not report.cause or report.verdict == "fault"):
            yield f"{run.name}: {describe_cause(run.cause)}"
        if run.remark is not None:
            yield f"{run.name}: {run.remark}"
        if refused := run.not_compared:
            ops = Counter(report._outline[it].op for it in refused)
            listed = ", ".join(f"{count} {op}" for op, count in ops.items())
            yield f"{run.name} does not support, so it was not compared on: {listed}"
    if node := report.first_non_finite:
        if report._non_finite_harms:
            made = "makes a NaN or an infinity that reaches the output"
        else:
            made = "is the first node to make a NaN or an infinity"
        yield f"{node.backend}: {describe_node(node)} {made}"
    if hosted := [f"{it.label} ({it.op})" for it in report.host_operators]:
        yield f"on the host, for every backend alike: {', '.join(abridged(hosted, 6))}"
    if report.samples and report.backends:
        agreeing = sum(it == "agree" for it in report.samples.values())
        total = len(report.samples)
        yield f"{agreeing} of {total} sets of inputs agree; this is the worst, {report.sample}"
    for name, reason in report.skipped.items():
        yield f"{name} was skipped: {reason}"


def summarise(report: DiffReport) -> list[Line]:
    lines = [(it, "bold" if report.ok else "bold red") for it in conclusion(report)]
    if runs := report._runs:
        header, *rows = _table(OVERVIEW_HEADERS, [overview(run) for run in runs])
        lines += [_GAP, (heading(report), ""), header]
        lines += [(row, "" if run.ok else "red") for (row, _), run in zip(rows, runs, strict=True)]
    findings, remarks = report.findings, list(notes(report))
    for finding in findings[:_FINDINGS_SHOWN]:
        lines += [_GAP, (describe_finding(finding), "red")]
        lines += [(f"  {line}", "") for line in details(finding)]
    lines += _more(len(findings) - _FINDINGS_SHOWN, "finding")
    if baseline := report.baseline:
        rows = _table(LAYER_HEADERS, [layer_row(it) for it in baseline.worst[:_ROWS_SHOWN]])
        lines += [_GAP, (f"{baseline_heading(baseline)}; signal to noise, the lowest first", "")]
        lines += [*rows, _GAP, (exclusions(baseline), "")] if baseline.nodes_to_exclude else rows
    if risks := report.float16:
        lines += [_GAP, *_table(RISK_HEADERS, [risk_row(it) for it in risks[: 2 * _ROWS_SHOWN]])]
        lines += _more(len(risks) - 2 * _ROWS_SHOWN, "tensor")
    if remarks:
        lines += [_GAP, *((it, "yellow") for it in remarks)]
    return [(printable(text), style) for text, style in lines]


def _more(count: int, noun: str) -> list[Line]:
    text = f"the JSON and HTML reports have {counted(count, f'more {noun}')}"
    return [(text, "yellow")] if count > 0 else []


def _table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> list[Line]:
    table = Table(box=None, pad_edge=False)
    for header in headers:
        table.add_column(header.lstrip(">"), justify="right" if header[0] == ">" else "left")
    for row in rows:
        table.add_row(*map(printable, row))
    text = io.StringIO()
    Console(file=text, width=10_000, color_system=None, markup=False, emoji=False).print(table)
    return [(it.rstrip(), "" if n else "bold") for n, it in enumerate(text.getvalue().splitlines())]
