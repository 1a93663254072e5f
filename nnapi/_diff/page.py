"""A report as one HTML page that loads nothing. The template escapes every name."""

from collections.abc import Iterator, Mapping
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from nnapi._diff import drawing, summary, wording
from nnapi._diff.baseline.results import BaselineReport
from nnapi._diff.outline import NodeOutline
from nnapi._diff.records import NodeRecord
from nnapi._diff.report import DiffReport
from nnapi._util.text import printable

_FINDINGS_DRAWN = 24
_NODE_HEADERS = (
    *(">#", "node", "operator", "backend", "verdict", ">local", ">absolute", ">relative", ">ULP"),
    *(">passes at", ">accumulated", ">range", "type's limits", "worst element"),
)

# A row of a long table, which the script shows a page at a time. A cell is text, or text with the
# number that it sorts by.
Row = dict[str, Any]


def render_page(report: DiffReport) -> bytes:
    environment = Environment(
        loader=PackageLoader("nnapi._diff", "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(text=printable, figure=wording.figure)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    marks: dict[str, dict[int, str]] = {run.name: {} for run in report._runs}
    for fault in report.faults:
        mark = {"node": "wrong", "reference": "the reference is wrong"}.get(fault.kind)
        marks[fault.nodes[0].backend] |= {
            it.position: mark or "wrong together" for it in fault.nodes
        }
    for run in report._runs:
        marks[run.name] |= {run.cause.node.position: run.cause.kind} if run.cause else {}
    page = environment.get_template("page.html").render(
        report=report,
        summary=summary,
        wording=wording,
        drawing=drawing,
        findings_drawn=_FINDINGS_DRAWN,
        marks=marks,
        node_headers=_NODE_HEADERS,
        node_rows=list(_node_rows(report, marks)),
        layer_rows=list(_layer_rows(report.baseline)) if report.baseline else [],
    )
    return page.encode()


def _node_rows(report: DiffReport, marks: Mapping[str, Mapping[int, str]]) -> Iterator[Row]:
    for number, run in enumerate(report._runs, 1):
        for node in run.nodes:
            mark = marks[run.name].get(node.position)
            cells = _node_cells(node, mark or ("ok" if node.local.size else "with its reader"))
            cells[-1:-1] = _range_cells(report._outline[node.position])
            yield {"id": f"node-{number}-{node.position}", "faulty": bool(mark), "cells": cells}


def _node_cells(node: NodeRecord, verdict: str) -> list[Any]:
    local = node.local
    return [
        _number(node.position, str(node.position)),
        *map(printable, (node.name, node.op, node.backend)),
        verdict + ", not finite" * node.makes_non_finite,
        *(_number(it, wording.figure(it)) for it in (local.scaled, local.absolute, local.relative)),
        _number(local.ulp, f"{local.ulp:,.0f}"),
        _number(local.tolerance, wording.passing_figure(local.tolerance)),
        _number(node.accumulated.scaled, wording.figure(node.accumulated.scaled)),
        "" if local.index is None else wording.describe_element(local),
    ]


def _range_cells(it: NodeOutline) -> list[Any]:
    """The range sorts by how much of its type it fills."""
    low, high = it.limits
    limits = f"±{high:.5g}" if low == -high else f"{low:.4g} to {high:.4g}"
    cell = _number(0, "")
    if it.low is not None and it.high is not None:
        cell = _number(max(abs(it.low), abs(it.high)) / high, f"{it.low:.3g} to {it.high:.3g}")
    return [cell, f"{it.result.partition('[')[0]}: {limits}"]


def _layer_rows(baseline: BaselineReport) -> Iterator[Row]:
    for number, it in enumerate(baseline.worst):
        label, *texts = summary.layer_row(it)
        ratios = (
            float("inf") if snr is None else snr
            for snr in (it.harm, it.local, it.accumulated, it.weights)
        )
        *noises, weights = (-snr for snr in ratios)
        keys = *noises, -it.cosine, it.clipped, weights
        cells = [printable(label), *map(_number, keys, texts)]
        yield {
            "id": f"layer-{number}",
            "faulty": it.label in baseline.nodes_to_exclude,
            "cells": cells,
        }


def _number(key: float, text: str) -> tuple[str, float]:
    """JSON has no infinities, and a NaN is as bad as one."""
    return text, float(f"{max(key if key < 1e300 else 1e300, -1e300):.6g}")
