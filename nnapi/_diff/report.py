"""What a diff found."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from nnapi._diff.evidence import Evidence
from nnapi._diff.measure import Difference
from nnapi._diff.tolerance import Tolerance
from nnapi._files import atomic_write

DEFAULT_REFERENCE = "unoptimised onnxruntime"

FaultKind = Literal["node", "fused", "graph", "import"]


@dataclass(frozen=True)
class NodeRecord:
    """One node on one backend."""

    backend: str
    position: int  # in the order that the graph's nodes run
    label: str
    op: str
    local: Difference  # of the node alone, on the reference's inputs
    accumulated: Difference  # with every node before it run by the backend too
    makes_non_finite: bool = False  # a NaN or an infinity, from finite inputs

    @property
    def ok(self) -> bool:
        return not self.local.mismatches

    @property
    def name(self) -> str:
        """The label, or the operator and position of a node that has none."""
        return self.label or f"{self.op} #{self.position}"


@dataclass(frozen=True)
class Fault:
    """Nodes that a backend gets wrong although their inputs are right."""

    backend: str
    kind: FaultKind
    nodes: tuple[NodeRecord, ...]
    _evidence: Evidence = field(repr=False, compare=False)

    @property
    def difference(self) -> Difference:
        return self._evidence.difference


@dataclass(frozen=True)
class BackendReport:
    name: str
    description: str
    seconds: float | None = None  # one run of the optimised graph
    outputs: Mapping[str, Difference] = field(default_factory=dict)  # of that run
    nodes: tuple[NodeRecord, ...] = field(default=(), repr=False)
    faults: tuple[Fault, ...] = ()
    error: str | None = None  # why the backend could not run the graph
    remark: str | None = None

    @property
    def ok(self) -> bool:
        return not self.faults and self.error is None


@dataclass(frozen=True)
class DiffReport:
    """Made by `diff`. Printing it gives the command's summary."""

    model: str
    reference: str
    backends: Mapping[str, BackendReport]
    onnx_file: BackendReport | None  # the untouched file, against what was imported from it
    skipped: Mapping[str, str]  # what could not be run here, and why
    first_non_finite: NodeRecord | None
    _tolerance: Tolerance | None
    _node_count: int

    @property
    def ok(self) -> bool:
        return all(run.ok for run in self._runs)

    @property
    def faults(self) -> list[Fault]:
        """Those of every backend and of the import, in the order of the graph."""
        faults = [fault for run in self._runs for fault in run.faults]
        return sorted(faults, key=lambda fault: fault.nodes[0].position)

    @property
    def first_divergence(self) -> NodeRecord | None:
        """The first node of the first fault."""
        return next((fault.nodes[0] for fault in self.faults), None)

    def to_dict(self) -> dict[str, Any]:
        """The whole report as lists, dictionaries, strings and numbers."""
        first, non_finite = self.first_divergence, self.first_non_finite
        return {
            "ok": self.ok,
            "model": self.model,
            "reference": self.reference,
            "tolerance": self._tolerance and asdict(self._tolerance),
            "first_divergence": first and _record_document(first),
            "first_non_finite": non_finite and _record_document(non_finite),
            "backends": {name: _run_document(run) for name, run in self.backends.items()},
            "onnx_file": self.onnx_file and _run_document(self.onnx_file),
            "skipped": dict(self.skipped),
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


def _run_document(run: BackendReport) -> dict[str, Any]:
    return {
        "ok": run.ok,
        "description": run.description,
        "error": run.error,
        "remark": run.remark,
        "seconds": run.seconds,
        "outputs": {name: asdict(difference) for name, difference in run.outputs.items()},
        "faults": [
            {
                "kind": fault.kind,
                "nodes": [
                    {"position": node.position, "label": node.label, "op": node.op}
                    for node in fault.nodes
                ],
                "difference": asdict(fault.difference),
            }
            for fault in run.faults
        ],
        "nodes": [_record_document(record) for record in run.nodes],
    }
