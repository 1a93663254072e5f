"""Faults of import: the untouched ONNX file against the graph that was made from it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import onnxruntime  # type: ignore[import-untyped]

from nnapi._api.context import MLContext
from nnapi._diff.evidence import Evidence
from nnapi._diff.examine import Progress, check_claim
from nnapi._diff.measure import Difference, measure
from nnapi._diff.onnx_file import Parts, run_file
from nnapi._diff.report import BackendReport, Fault, NodeRecord
from nnapi._diff.shrink import Outcome
from nnapi._diff.tolerance import Tolerance
from nnapi._diff.trace import Piece, Trace
from nnapi._graph.data_types import Array
from nnapi._graph.graph import Value

NAME = "ONNX file"
_SUSPICIOUS = 1e-5  # of an output's largest magnitude; past it, every tensor is compared
# Of a tensor's. Several float16 nodes and their rounded constants may be imported as one node.
_FLOAT16_ROUNDINGS = 2**-9


@dataclass(frozen=True)
class Import:
    path: Path
    inputs: Mapping[str, Array]
    tensors: Mapping[str, Value]  # the graph's values, by their names in the file

    def examine(
        self, trace: Trace, plain: MLContext, tolerance: Tolerance | None, progress: Progress
    ) -> BackendReport:
        """`plain` is ONNX Runtime too, and `trace` its run of the graph."""
        report = BackendReport(NAME, f"ONNX Runtime {onnxruntime.__version__}, with no import")
        outputs = {}
        for name, array in run_file(self.path, self.inputs, trace.graph.outputs).items():
            value = trace.graph.outputs[name]
            if array.shape != value.shape:
                shapes = f"{list(array.shape)}, but is imported as {list(value.shape)}"
                return replace(report, error=f"its output {name!r} has the shape {shapes}")
            outputs[name] = measure(array.astype(value.data_type), trace[value])
        report = replace(report, outputs=outputs)
        if all(it.scaled <= (0 if tolerance else _SUSPICIOUS) for it in outputs.values()):
            return report
        faults, inexact = self._compare_nodes(trace, plain, tolerance, progress)
        return replace(report, faults=faults, remark=_remark(inexact))

    def _compare_nodes(
        self, trace: Trace, plain: MLContext, tolerance: Tolerance | None, progress: Progress
    ) -> tuple[tuple[Fault, ...], list[str]]:
        """Run what each of the file's nodes became, on the file's own values of its inputs.

        Gives the faults, and the labels of the nodes where it is ONNX Runtime that is wrong.
        """
        source = Trace(trace.graph, trace.inputs)
        named, arrays = self._fill(source)
        parts = Parts(self.path, {**self.inputs, **arrays})

        def disagreement(piece: Piece, claim: Array) -> Evidence | None:
            excerpt, outcome = check_claim(plain, source, piece, [claim], tolerance)
            if not outcome.wrong:
                return None
            evidence = _evidence(excerpt, outcome)
            may_be_rounding = claim.dtype == "float16" and tolerance is None
            is_slight = evidence.difference.scaled <= _FLOAT16_ROUNDINGS
            return None if may_be_rounding and is_slight else evidence

        faults: dict[Piece, Fault] = {}
        inexact = []
        for done, (name, value) in enumerate(named.items()):
            progress(NAME, done, len(named))
            piece = _piece_for(source, value)
            if not (evidence := disagreement(piece, arrays[name])):
                continue
            # Within a file, ONNX Runtime hands float16 from node to node unrounded, in float32.
            part = parts.computing(name)
            if (alone := part.alone()) is not None and not disagreement(piece, alone):
                continue
            # It can also be the one at fault: without VNNI, its 8-bit products saturate.
            defined = part.by_definition(value.shape)
            if defined is None or disagreement(piece, defined):
                faults.setdefault(piece, _fault(source, piece, replace(evidence, sample=part)))
            else:
                inexact.append(piece.nodes[-1].label)
        return tuple(faults.values()), inexact

    def _fill(self, source: Trace) -> tuple[dict[str, Value], dict[str, Array]]:
        """Put the file's tensors in the trace. Give their values and arrays, by name."""
        named = {**self.tensors, **source.graph.outputs}
        named = {name: value for name, value in named.items() if value in source.producers}
        arrays = run_file(self.path, self.inputs, named)
        arrays = {name: it for name, it in arrays.items() if it.shape == named[name].shape}
        for name, array in arrays.items():
            source.arrays.setdefault(named[name], array.astype(named[name].data_type, copy=False))
        return {name: named[name] for name in arrays}, arrays


def _piece_for(source: Trace, value: Value) -> Piece:
    """The nodes that compute a value from those that `source` has."""
    nodes, pending = set(), [source.producers[value]]
    while pending:
        nodes.add(node := pending.pop())
        unknown = (it for it in node.inputs.values() if not it.constant and it not in source.arrays)
        pending += {source.producers[it] for it in unknown} - nodes
    return Piece(source.piece(nodes).nodes, (value,))


def _evidence(excerpt: Trace, outcome: Outcome) -> Evidence:
    """With the sides changed over, since here it is the claim that is right."""
    [(value, claim)] = outcome.results.items()
    imported, excerpt.arrays[value] = excerpt[value], claim
    return Evidence.gather(excerpt, outcome._replace(results={value: imported}))


def _fault(source: Trace, piece: Piece, evidence: Evidence) -> Fault:
    errors = evidence.difference, Difference()
    records = (
        NodeRecord(NAME, source.positions[it], it.label, it.op, *errors) for it in piece.nodes
    )
    return Fault(NAME, "import", tuple(records), evidence)


def _remark(inexact: list[str]) -> str | None:
    if not inexact:
        return None
    others = f" and {len(inexact) - 1} more" if inexact[1:] else ""
    return (
        f"ONNX Runtime departs from ONNX's definition at {inexact[0]}{others}; the import does not"
    )
