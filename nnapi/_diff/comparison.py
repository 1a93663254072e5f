"""A whole diff: open the backends, run the reference, and examine each of the others."""

import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np

from nnapi._api.backend_choice import context_for
from nnapi._api.context import MLContext
from nnapi._diff import archive, imported
from nnapi._diff.contexts import Choice, Opener, open_context, open_contexts
from nnapi._diff.examine import (
    Progress,
    examine_backend,
    examine_saved,
    reference_non_finite,
)
from nnapi._diff.failures import locate_failure
from nnapi._diff.report import DEFAULT_REFERENCE, BackendReport, DiffReport
from nnapi._diff.subject import Model, Subject, prepare
from nnapi._diff.tolerance import Judge, Tolerance
from nnapi._diff.trace import BackendFailure, Trace
from nnapi._errors import NotSupportedError
from nnapi._files import refuse_overwriting
from nnapi.backends import BackendOptions
from nnapi.backends.onnxruntime import open_reference


def diff(
    model: Model,
    inputs: Mapping[str, Any] | None = None,
    backends: Iterable[Choice] | None = None,
    *,
    reference: Choice | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    save: str | os.PathLike[str] | None = None,
    against: str | os.PathLike[str] | None = None,
) -> DiffReport:
    """Run a model on several backends, and name the nodes where they disagree.

    `model` is an ONNX file, an `OnnxModel` or an `MLGraph`; inputs that are left out are seeded.
    `backends` and `reference` take contexts, or names such as "webgpu" and "wasm:scalar". By
    default every backend that runs here is compared with ONNX Runtime, its optimisations off.

    Each node has a tolerance of its own, unless `rtol` or `atol` is given; the other is then 0.
    `save` writes the backends' results to an .npz file, and `against` brings those of such a file
    into the comparison, with the inputs that they were computed from.
    """
    if not isinstance(inputs, Mapping | None):
        raise TypeError(f"expected a mapping of names to arrays, got {type(inputs).__name__}")
    with ExitStack() as stack:
        comparison = Comparison(stack, backends, reference, Tolerance.given(rtol, atol))
        return comparison.run(model, inputs or {}, save, against)


class Comparison:
    """What it opens is closed by the `stack`."""

    def __init__(
        self,
        stack: ExitStack,
        backends: Iterable[Choice] | None,
        reference: Choice | None,
        tolerance: Tolerance | None,
        progress: Progress = lambda stage, done, total: None,
        opener: Opener = context_for,
    ) -> None:
        self._stack, self._tolerance, self._progress = stack, tolerance, progress
        self.plain = stack.enter_context(MLContext("onnxruntime", open_reference(BackendOptions())))
        self._reference_name, self._reference = (
            (DEFAULT_REFERENCE, self.plain)
            if reference is None
            else open_context(stack, reference, opener)
        )
        self._contexts, self._skipped = open_contexts(stack, backends, opener)

    @np.errstate(all="ignore")
    def run(
        self,
        model: Model,
        inputs: Mapping[str, Any],
        save: str | os.PathLike[str] | None,
        against: str | os.PathLike[str] | None,
    ) -> DiffReport:
        if not self._contexts and against is None:
            raise TypeError("there is no backend to compare")
        saved = None if against is None else archive.SavedResults(against)
        subject = prepare(model, {**saved.inputs, **inputs} if saved else inputs, self.plain)
        graph = subject.graph
        if saved:
            saved.check(graph, subject.inputs)
        writer = None
        if save is not None:
            refuse_overwriting([save], [against, subject.file.path if subject.file else None])
            writer = self._stack.enter_context(archive.writing(save, graph, subject.inputs))
        trace = self._record(subject, self._reference)
        judge, reports = Judge(trace, self._tolerance), {}
        for name, context in self._contexts.items():
            if isinstance(context, BackendFailure):
                reports[name] = BackendReport(name, "", error=f"as it was opened: {context}")
                continue
            try:
                reports[name], run = examine_backend(judge, name, context, self._progress)
            except BackendFailure as failure:
                error = locate_failure(trace, context, failure)
                reports[name] = BackendReport(name, context.info["description"], error=error)
                continue
            if writer:
                writer.add(run)
            del run  # it holds every tensor, as the next one will
        for run in saved.runs(graph, subject.feed) if saved else ():
            reports[run.name] = examine_saved(judge, run, self._reference, self._progress)

        culprits = [reference_non_finite(self._reference_name, trace)]
        culprits += [node for it in reports.values() for node in it.nodes if node.makes_non_finite]
        return DiffReport(
            model=subject.name,
            reference=self._reference_name,
            backends=reports,
            onnx_file=self._examine_file(subject, trace),
            skipped=self._skipped,
            first_non_finite=min(filter(None, culprits), key=lambda it: it.position, default=None),
            _tolerance=self._tolerance,
            _node_count=len(graph.nodes),
        )

    def _record(self, subject: Subject, context: MLContext) -> Trace:
        total = len(subject.graph.nodes)
        trace = Trace(subject.graph, subject.feed)
        return trace.record(context, lambda done: self._progress("reference", done, total))

    def _examine_file(self, subject: Subject, trace: Trace) -> BackendReport | None:
        if subject.file is None:
            return None
        if self._reference is not self.plain:  # or the import could be blamed for its faults
            trace = self._record(subject, self.plain)
        self._progress(imported.NAME, 0, len(subject.graph.nodes))
        try:
            return subject.file.examine(trace, self.plain, self._tolerance, self._progress)
        except NotSupportedError as reason:
            self._skipped[f"the {imported.NAME}"] = str(reason)
            return None
