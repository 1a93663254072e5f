"""Faults of import: the untouched ONNX file against the graph that was made from it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import onnxruntime  # type: ignore[import-untyped]

from nnapi._api.context import MLContext
from nnapi._diff.causes import find_cause
from nnapi._diff.evidence import Evidence
from nnapi._diff.examine import Progress, check_claim, differs
from nnapi._diff.measure import Difference, measure
from nnapi._diff.non_finite import severity
from nnapi._diff.onnx_file import Parts, run_file
from nnapi._diff.records import BackendReport, Cause, Fault, NodeRecord
from nnapi._diff.shrink import Outcome
from nnapi._diff.subject import Subject
from nnapi._diff.tolerance import Judge
from nnapi._diff.trace import Piece, Trace
from nnapi._errors import NotSupportedError
from nnapi._graph.data_types import Array, numpy_type
from nnapi._graph.graph import Node, Value
from nnapi._onnx.host import RANDOM_OPERATORS

NAME = "ONNX file"
_SUSPICIOUS = 1e-5  # of an output's largest magnitude; past it, every tensor is judged
_BYTES_AT_ONCE = 256 << 20  # of the file's tensors. A model with fewer has them plotted in any case
# Of a tensor's largest magnitude. Several float16 nodes and their rounded constants may be imported
# as one node, and one float32 node as several that follow another algorithm.
_ROUNDINGS = {"float16": 2.0**-9, "float32": 2.0**-17}


class FileCheck:
    def __init__(self, subject: Subject, judge: Judge, plain: MLContext, limit: float) -> None:
        """`plain` is ONNX Runtime too, and the judge has its run of the graph."""
        assert subject.model is not None
        self._subject, self._path = subject, subject.model._path
        self._judge, self._trace, self._plain, self._limit = judge, judge.trace, plain, limit
        self._source = Trace(subject.graph, subject.feed)  # of the file's own tensors
        self._source.context = plain
        self._named: dict[str, Value] = {}  # those that a node computes, by one name each
        self._types: dict[str, np.dtype[Any]] = {}  # as the file has them
        self._resized: dict[Value, str] = {}  # those to which the data gave the file another size

    def examine(self, progress: Progress) -> BackendReport:
        """Raises `NotSupportedError` if the file cannot be compared."""
        trace, stages = self._trace, self._subject.stages
        report = BackendReport(NAME, f"ONNX Runtime {onnxruntime.__version__}, with no import")
        if stages and any(it.op in RANDOM_OPERATORS for it in stages.host_operators):
            raise NotSupportedError("ONNX Runtime would draw other random numbers")
        ours = stages.outputs if stages else {k: trace[it] for k, it in trace.graph.outputs.items()}
        outputs, apart = {}, []
        for name, array in run_file(self._path, self._subject.inputs, ours).items():
            if array.shape != ours[name].shape and not stages:
                shapes = f"{list(array.shape)}, but is imported as {list(ours[name].shape)}"
                return replace(report, error=f"its output {name!r} has the shape {shapes}")
            pair = array.astype(ours[name].dtype), ours[name]
            outputs[name] = measure(*pair)
            apart += [name] * differs(self._judge, self._limit, *pair)
        report = replace(report, outputs=outputs)
        suspicious = (report.output_error or 0) > (0 if self._judge.tolerance else _SUSPICIOUS)
        if not (suspicious or apart) and self._size(self._wanted) > _BYTES_AT_ONCE:
            return report
        self._fill(progress)
        self._forget_what_follows_another_size()
        errors = {it: measure(self._source[it], trace[it]) for it in self._named.values()}
        report = self._compare_nodes(report, errors, progress, blames=suspicious)
        if apart and not report.faults:
            return replace(report, cause=self._cause(errors, apart[0]))
        return report

    @cached_property
    def _wanted(self) -> dict[str, Value]:
        trace, outputs = self._trace, {} if self._subject.stages else self._trace.graph.outputs
        pairs = [*self._subject.tensors, *outputs.items()]
        return {name: it for name, it in pairs if it in trace.producers and it in trace.arrays}

    @staticmethod
    def _size(values: Mapping[str, Value]) -> int:
        return sum(it.nbytes for it in values.values())

    def _fill(self, progress: Progress) -> None:
        """Put the file's tensors in the source, as far as they have the shapes that ours do."""
        source, inputs = self._source, self._subject.inputs
        fed = set(source.graph.inputs.values())
        handed_on = [(k, it) for k, it in self._subject.tensors if it in fed and k not in inputs]
        # NumPy cannot receive the 4-bit tensors.
        wanted = [
            (k, it) for k, it in self._wanted.items() if numpy_type(it.data_type) == it.data_type
        ]
        for batch in _batches([*handed_on, *wanted]):
            progress(NAME, len(self._named), len(wanted))
            arrays = run_file(self._path, inputs, dict(batch))
            for name, value in batch:
                if self._subject.stages and arrays[name].size != value.size:
                    self._resized[value] = name
                if arrays[name].shape != value.shape:
                    continue
                if value in fed or value not in source.arrays:
                    self._types[name] = arrays[name].dtype
                    source.arrays[value] = arrays[name].astype(value.data_type, copy=False)
                    self._named |= {} if value in fed else {name: value}

    def _forget_what_follows_another_size(self) -> None:
        """A mean over another number of frames has our shape, but is not comparable."""
        later = set(self._resized)
        for node in self._source.graph.nodes:
            if not later.isdisjoint(node.inputs.values()):
                later.update(node.outputs)
        self._named = {name: it for name, it in self._named.items() if it not in later}

    def _compare_nodes(
        self,
        report: BackendReport,
        errors: Mapping[Value, Difference],
        progress: Progress,
        *,
        blames: bool,
    ) -> BackendReport:
        """Run what each of the file's nodes became, on the file's own values of its inputs."""
        source, names = self._source, {value: name for name, value in self._named.items()}
        records, faults, inexact = [], dict[tuple[Node, ...], Fault](), []
        pieces = (source.piece_for(it) for it in source.producers if it in names)
        for done, (piece, results) in enumerate(source.run_each(self._plain, pieces)):
            progress(NAME, done, len(names))
            [(value, result)] = results.items()
            local = measure(source[value], result)
            if blames and not self._is_rounding(piece, local):
                evidence, is_ours = self._disagreement(piece, names[value])
                if evidence and is_ours:
                    local = evidence.difference
                    blamed = (NodeRecord.of(NAME, source, it, local=local) for it in piece.nodes)
                    faults.setdefault(piece.nodes, Fault(NAME, "import", tuple(blamed), evidence))
                elif evidence:
                    inexact.append(piece.nodes[-1].label)
            found = {"local": local, "accumulated": errors[value]}
            records.append(NodeRecord.of(NAME, source, piece.nodes[-1], **found))
        remark = "; ".join(_remarks(inexact, [*self._resized.values()])) or None
        return replace(report, nodes=tuple(records), faults=tuple(faults.values()), remark=remark)

    def _is_rounding(self, piece: Piece, difference: Difference) -> bool:
        data_type = piece.outputs[0].data_type
        may_be = self._judge.tolerance is None and (data_type == "float16" or len(piece.nodes) > 1)
        return difference.scaled <= (_ROUNDINGS.get(data_type, 0) if may_be else 0)

    def _disagreement(self, piece: Piece, name: str) -> tuple[Evidence | None, bool]:
        """How the piece departs from the file, and whether it is the piece that is wrong."""
        source, [value] = self._source, piece.outputs

        def against(claim: Array) -> Evidence | None:
            judge, outcome = check_claim(self._plain, source, piece, [claim], self._judge.tolerance)
            evidence = _evidence(judge.trace, outcome) if outcome.wrong else None
            return (
                evidence if evidence and not self._is_rounding(piece, evidence.difference) else None
            )

        # Within a file, ONNX Runtime hands float16 from node to node unrounded, in float32.
        halves = {
            it for node in piece.nodes for it in node.inputs.values() if it.data_type == "float16"
        }
        if any(severity(source[it]) > 1 for it in halves if it in source.arrays):
            return None, False
        if not (evidence := against(source[value])):
            return None, False
        part = self._parts.computing(name)
        if (alone := part.alone()) is not None and not against(alone):
            return None, False
        # ONNX Runtime can also be the one at fault: on a CPU without VNNI, its 8-bit products
        # saturate.
        defined = part.by_definition(value.shape)
        return replace(evidence, sample=part), defined is None or bool(against(defined))

    @cached_property
    def _parts(self) -> Parts:
        known = {
            k: it for k, it in [*self._subject.tensors, *self._named.items()] if k in self._types
        }
        return Parts(self._path, known, self._source.__getitem__, self._types, self._subject.inputs)

    def _cause(self, errors: Mapping[Value, Difference], output: str) -> Cause | None:
        """Of a model with stages, the output followed is that of whichever stage strays most."""
        if not errors:
            return None
        value = self._wanted.get(output)
        if value is None or value not in errors:
            value = max(errors, key=lambda it: errors[it].scaled)
        return find_cause(NAME, self._trace, self._source, errors, value, self._limit)


def _batches(tensors: list[tuple[str, Value]]) -> Iterator[list[tuple[str, Value]]]:
    numbers = np.cumsum([value.nbytes for _, value in tensors]) // _BYTES_AT_ONCE
    for number in np.unique(numbers):
        yield [tensors[it] for it in np.flatnonzero(numbers == number)]


def _evidence(excerpt: Trace, outcome: Outcome) -> Evidence:
    """The evidence, with expected and actual swapped: here the file's result is the right one."""
    [(value, claim)] = outcome.results.items()
    imported, excerpt.arrays[value] = excerpt[value], claim
    return Evidence.gather(excerpt, outcome._replace(results={value: imported}))


def _remarks(inexact: list[str], resized: list[str]) -> Iterator[str]:
    if inexact:
        where = inexact[0] + (f" and {len(inexact) - 1} more" if inexact[1:] else "")
        yield f"ONNX Runtime departs from ONNX's definition at {where}; the import does not"
    if resized:
        yield f"the data gives {resized[0]} another size there, so what follows it is not compared"
