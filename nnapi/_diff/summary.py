"""A report in a few lines of text."""

import io
import math
from collections.abc import Iterator, Sequence
from decimal import ROUND_UP, Context

from rich.console import Console
from rich.table import Table

from nnapi._diff.measure import Difference
from nnapi._diff.report import BackendReport, DiffReport, Fault, NodeRecord
from nnapi._text import printable

_FAULTS_SHOWN = 8
_NODES_SHOWN = 12
_KINDS = {
    "node": "{} is wrong",
    "fused": "the fused step {} is wrong, though each of its nodes is right alone",
    "graph": "the subgraph {} is wrong, though each of its nodes is right alone",
    "import": "{} was imported wrongly",
}

Line = tuple[str, str]  # text, and its style on a terminal


def figure(number: float | None) -> str:
    if number is None:
        return ""
    return f"{number:.1e}" if number else "0"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def describe_node(node: NodeRecord) -> str:
    return f"{node.label} ({node.op})" if node.label else node.name


def describe_fault(fault: Fault) -> str:
    names = [describe_node(node) for node in fault.nodes]
    if fault.kind == "import":  # several nodes may come of one in the file
        names = list(dict.fromkeys(node.name for node in fault.nodes))
    if len(names) > _NODES_SHOWN:
        names[_NODES_SHOWN - 1 : -1] = [f"{len(names) - _NODES_SHOWN} more"]
    return f"{fault.backend}: {_KINDS[fault.kind].format(' + '.join(names))}"


def describe_element(it: Difference) -> str:
    actual, expected = (f"{n:.9g}" if isinstance(n, float) else n for n in (it.actual, it.expected))
    return f"{list(it.index or ())} is {actual}, not {expected}"


def describe_difference(it: Difference) -> list[str]:
    largest = f"{figure(it.absolute)} absolute, {figure(it.relative)} relative, {it.ulp:,.0f} ULP"
    passes = f"passes at rtol = atol = {passing_figure(it.tolerance)}"
    return [
        f"{it.mismatches:,} of {it.size:,} elements; at worst, {describe_element(it)}",
        f"up to {largest}; {passes if math.isfinite(it.tolerance) else 'no tolerance passes'}",
    ]


def passing_figure(tolerance: float) -> str:
    """Rounded up, so that the figure as printed passes."""
    return figure(float(Context(prec=2, rounding=ROUND_UP).create_decimal_from_float(tolerance)))


def describe_non_finite(node: NodeRecord) -> str:
    return f"{node.backend}: {describe_node(node)} is the first node to make a NaN or an infinity"


def verdict(run: BackendReport) -> str:
    if run.error is not None:
        return "failed"
    return counted(len(run.faults), "fault") if run.faults else "agrees"


def overview(run: BackendReport) -> list[str]:
    """A backend's row of the table that `OVERVIEW_HEADERS` heads."""
    if run.error is not None:
        return [run.name, verdict(run), "", "", "", ""]
    node = max(run.nodes, key=lambda node: (not node.ok, node.local.scaled), default=None)
    return [
        run.name,
        verdict(run),
        f"{run.seconds * 1000:,.1f} ms" if run.seconds is not None else "",
        figure(max((output.scaled for output in run.outputs.values()), default=None)),
        figure(node.local.scaled if node else None),
        node.name if node and node.local.scaled else "",
    ]


OVERVIEW_HEADERS = ("backend", "verdict", "time", "output error", "worst local error", "at node")


def heading(report: DiffReport) -> str:
    given = report._tolerance
    within = f", rtol {given.rtol:g}, atol {given.atol:g}" if given else ""
    return (
        f"{report.model}: {counted(report._node_count, 'node')} against {report.reference}{within}"
    )


def notes(report: DiffReport) -> Iterator[Line]:
    """What a reader should know besides the faults."""
    for run in report._runs:
        if run.error is not None:
            yield f"{run.name} failed: {run.error}", "bold red"
        if run.remark is not None:
            yield f"{run.name}: {run.remark}", "yellow"
    if report.first_non_finite:
        yield describe_non_finite(report.first_non_finite), "yellow"
    for name, reason in report.skipped.items():
        yield f"{name} was skipped: {reason}", "yellow"


def summarise(report: DiffReport) -> list[Line]:
    header, *rows = _aligned([overview(run) for run in report._runs])
    lines = [(heading(report), ""), ("", ""), (header, "bold")]
    lines += [(row, "" if run.ok else "red") for row, run in zip(rows, report._runs, strict=True)]
    faults = report.faults
    for fault in faults[:_FAULTS_SHOWN]:
        lines += [("", ""), (describe_fault(fault), "bold red")]
        lines += [(f"  {line}", "") for line in describe_difference(fault.difference)]
    remarks = list(notes(report))
    if len(faults) > _FAULTS_SHOWN:
        hidden = counted(len(faults) - _FAULTS_SHOWN, "more fault")
        remarks.insert(0, (f"the JSON and HTML reports have {hidden}", "bold red"))
    if remarks:
        lines += [("", ""), *remarks]
    return [(printable(text), style) for text, style in lines]


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    table = Table(*OVERVIEW_HEADERS, box=None, pad_edge=False)
    for column in table.columns[2:5]:
        column.justify = "right"
    for row in rows:
        table.add_row(*map(printable, row))
    text = io.StringIO()
    Console(file=text, width=10_000, color_system=None, markup=False, emoji=False).print(table)
    return [line.rstrip() for line in text.getvalue().splitlines()]
