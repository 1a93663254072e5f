"""What a diff found."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from nnapi._diff.baseline.results import BaselineReport
from nnapi._diff.float16 import Float16Risk
from nnapi._diff.outline import NodeOutline
from nnapi._diff.records import BackendReport, Cause, Fault, Finding, NodeRecord
from nnapi._diff.subject import HostOperator
from nnapi._diff.tolerance import Tolerance
from nnapi._util.files import atomic_write

DEFAULT_REFERENCE = "unoptimised onnxruntime"

Verdict = Literal["agree", "fault", "differ"]


@dataclass(frozen=True)
class DiffReport:
    """Made by `diff`. Printing it gives the command's summary."""

    model: str
    reference: str
    backends: Mapping[str, BackendReport]
    onnx_file: BackendReport | None  # the untouched file, against what was imported from it
    skipped: Mapping[str, str]  # what could not be run here, and why
    first_non_finite: NodeRecord | None  # the first that harms an output, or else the very first
    _tolerance: Tolerance | None
    _outline: Sequence[NodeOutline] = field(repr=False)
    _non_finite_harms: bool = False
    _stage_count: int = 1
    host_operators: tuple[HostOperator, ...] = ()
    baseline: BaselineReport | None = None
    float16: tuple[Float16Risk, ...] | None = None  # None unless it was asked for
    samples: Mapping[str, Verdict] = field(default_factory=dict)  # with several sets of inputs
    sample: str | None = None  # the worst of them, which the backends' reports are of

    @property
    def ok(self) -> bool:
        return self.verdict == "agree"

    @property
    def verdict(self) -> Verdict:
        """`differ` says that outputs are far apart though no node is wrong."""
        if self.faults or any(run.error is not None for run in self._runs):
            return "fault"
        return "differ" if self.cause or (self.baseline and not self.baseline.ok) else "agree"

    @property
    def faults(self) -> list[Fault]:
        """Those of every backend, of the import and of the reference, in the order of the graph."""
        shown_up = {it.nodes[0].position: it for run in self._runs for it in run._reference_faults}
        faults = [fault for run in self._runs for fault in run.faults]
        faults += [replace(fault, backend=self.reference) for fault in shown_up.values()]
        return sorted(faults, key=lambda fault: fault.nodes[0].position)

    @property
    def findings(self) -> list[Finding]:
        """The faults, grouped by backend and operators."""
        groups = defaultdict(list)
        for fault in self.faults:
            groups[fault.backend, fault.kind, tuple(it.op for it in fault.nodes)].append(fault)
        return [Finding(*key, tuple(faults)) for key, faults in groups.items()]

    @property
    def cause(self) -> Cause | None:
        """Why outputs differ with no fault: on the backend, or the file, that is furthest off."""
        runs = (run for run in self._runs if run.cause)
        furthest = max(runs, key=lambda run: run.output_error or 0, default=None)
        return furthest.cause if furthest else None

    @property
    def first_divergence(self) -> NodeRecord | None:
        """The first node of the first fault."""
        return next((fault.nodes[0] for fault in self.faults), None)

    def to_dict(self) -> dict[str, Any]:
        """The whole report as lists, dictionaries, strings and numbers."""
        first, non_finite = self.first_divergence, self.first_non_finite
        return {
            "ok": self.ok,
            "verdict": self.verdict,
            "model": self.model,
            "reference": self.reference,
            "tolerance": self._tolerance and asdict(self._tolerance),
            "findings": [_finding_document(it) for it in self.findings],
            "cause": _cause_document(self.cause),
            "first_divergence": first and _record_document(first),
            "first_non_finite": non_finite and _record_document(non_finite),
            "backends": {name: _run_document(run) for name, run in self.backends.items()},
            "onnx_file": self.onnx_file and _run_document(self.onnx_file),
            "skipped": dict(self.skipped),
            "host_operators": [asdict(it) for it in self.host_operators],
            "baseline": self.baseline and {"ok": self.baseline.ok, **asdict(self.baseline)},
            "float16": None if self.float16 is None else [asdict(it) for it in self.float16],
            "samples": dict(self.samples),
            "sample": self.sample,
        }

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Write the report as one page that needs nothing else."""
        from nnapi._diff.page import render_page

        with atomic_write(path) as file:
            file.write(render_page(self))

    def save_repro(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write a model, inputs and a script for each fault, and give the scripts."""
        from nnapi._diff.repro import save_repros

        return save_repros(self, Path(folder))

    def __str__(self) -> str:
        from nnapi._diff.summary import summarise

        return "\n".join(line for line, _ in summarise(self))

    @property
    def _runs(self) -> list[BackendReport]:
        return [*self.backends.values(), *filter(None, [self.onnx_file])]


def _record_document(record: NodeRecord) -> dict[str, Any]:
    return {"ok": record.ok, **asdict(record)}


def _node_document(record: NodeRecord) -> dict[str, Any]:
    return {"position": record.position, "label": record.label, "op": record.op}


def _cause_document(cause: Cause | None) -> dict[str, Any] | None:
    if cause is None:
        return None
    return {**asdict(cause), "backend": cause.node.backend, "node": _node_document(cause.node)}


def _fault_document(fault: Fault) -> dict[str, Any]:
    nodes = [_node_document(it) for it in fault.nodes]
    return {"kind": fault.kind, "nodes": nodes, "difference": asdict(fault.difference)}


def _finding_document(it: Finding) -> dict[str, Any]:
    faults = [_fault_document(fault) for fault in it.faults]
    return {"backend": it.backend, "kind": it.kind, "ops": list(it.ops), "faults": faults}


def _run_document(run: BackendReport) -> dict[str, Any]:
    return {
        "ok": run.ok,
        "description": run.description,
        "error": run.error,
        "remark": run.remark,
        "seconds": run.seconds,
        "outputs": {name: asdict(difference) for name, difference in run.outputs.items()},
        "faults": [_fault_document(fault) for fault in run.faults],
        "cause": _cause_document(run.cause),
        "not_compared": [{"position": k, "reason": it} for k, it in run.not_compared.items()],
        "nodes": [_record_document(record) for record in run.nodes],
    }
