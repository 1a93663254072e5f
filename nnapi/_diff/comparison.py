"""A whole diff: open the backends, run the reference, and examine each of the others."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nnapi._api.backend_choice import context_for
from nnapi._api.context import MLContext
from nnapi._api.graph import MLGraph
from nnapi._diff import archive, imported
from nnapi._diff.baseline.correspondence import rounded_for
from nnapi._diff.baseline.ranking import compare_with_baseline
from nnapi._diff.contexts import Choice, Opener, open_context, open_contexts, open_plain
from nnapi._diff.examine import Progress, examine_saved
from nnapi._diff.failures import locate_failure
from nnapi._diff.float16 import Float16Risk, forecast, worst_risks
from nnapi._diff.non_finite import harmful_origin, makes_non_finite
from nnapi._diff.outline import outline
from nnapi._diff.records import BackendReport, NodeRecord
from nnapi._diff.report import DEFAULT_REFERENCE, DiffReport
from nnapi._diff.subject import Model, Subject, as_model, prepare
from nnapi._diff.tolerance import Judge, Tolerance, margin
from nnapi._diff.trace import BackendFailure, Trace
from nnapi._diff.whole import examine_model
from nnapi._errors import NotSupportedError, OperationError
from nnapi._graph.graph import Node
from nnapi._graph.operators.arguments import convert
from nnapi._onnx import OnnxModel
from nnapi._util.files import refuse_overwriting

MAX_OUTPUT_ERROR = 0.05

Inputs = Mapping[str, Any]
Path = str | os.PathLike[str]


def diff(
    model: Model,
    inputs: Inputs | Sequence[Inputs] | None = None,
    backends: Iterable[Choice] | None = None,
    *,
    reference: Choice | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    save: Path | None = None,
    against: Path | None = None,
    max_output_error: float = MAX_OUTPUT_ERROR,
    baseline: Model | None = None,
    float16: bool = False,
) -> DiffReport:
    """Run a model on several backends, and name the nodes where they disagree.

    `model` is what `load_onnx` takes, an `OnnxModel` or an `MLGraph`. Inputs that are left out are
    seeded, and a list gives several sets of them. `backends` and `reference` take contexts, or
    names such as "webgpu" and "wasm:scalar". By default every backend that runs here is compared
    with ONNX Runtime, its optimisations off.

    Each node has a tolerance of its own, unless `rtol` or `atol` is given; the other is then 0.
    Outputs differ, even with no fault, past `max_output_error` of their largest magnitude.
    `save` writes the backends' results to an .npz file, and `against` brings those of such a file
    into the comparison, with the inputs that they were computed from.

    `baseline` is the model that this one was quantized or converted from: the report then ranks
    the layers by what they cost, and compares only the backends that are named. `float16` asks
    which tensors would overflow or vanish in that type.
    """
    given: Any = {} if inputs is None else inputs
    samples = given if isinstance(given, list | tuple) else [given]
    for it in samples or [inputs]:
        if not isinstance(it, Mapping):
            raise TypeError(f"expected a mapping of names to arrays, got {type(it).__name__}")
    settings = Settings(Tolerance.given(rtol, atol), max_output_error, save, against, float16)
    with ExitStack() as stack:
        chosen = [] if backends is None and baseline is not None else backends
        comparison = Comparison(stack, open_plain(stack), chosen, reference, settings)
        return comparison.run(model, {str(n): it for n, it in enumerate(samples)}, baseline)


@dataclass(frozen=True)
class Settings:
    tolerance: Tolerance | None
    max_output_error: float
    save: Path | None
    against: Path | None
    float16: bool

    def __post_init__(self) -> None:
        if self.max_output_error != math.inf:
            convert("max_output_error", margin, self.max_output_error)


class Comparison:
    """`plain` comes from `open_plain`. The other contexts are opened here, on the `stack`."""

    def __init__(
        self,
        stack: ExitStack,
        plain: MLContext,
        backends: Iterable[Choice] | None,
        reference: Choice | None,
        settings: Settings,
        progress: Progress = lambda stage, done, total: None,
        opener: Opener = context_for,
    ) -> None:
        self._stack, self._settings, self._progress = stack, settings, progress
        self._plain = plain
        self._reference_name, self._reference = DEFAULT_REFERENCE, self._plain
        if reference is not None:
            self._reference_name, self._reference = open_context(stack, reference, opener)
        self._contexts, self._skipped = open_contexts(stack, backends, opener)
        self._risks: list[Float16Risk] = []

    @np.errstate(all="ignore")
    def run(
        self, model: Model, samples: Mapping[str, Inputs], baseline: Model | None
    ) -> DiffReport:
        """With several sets of inputs, the backends are reported on the one that went worst."""
        settings = self._settings
        compares = self._contexts or settings.against is not None
        if not compares and (settings.save or (baseline is None and not settings.float16)):
            raise TypeError("there is no backend to compare")
        if len(samples) > 1 and (settings.save or settings.against):
            raise TypeError("a file of saved results has one set of inputs, so give only one")
        model, layers = as_model(model, self._plain), None
        if baseline is not None:
            pair, limit = (model, as_model(baseline, self._plain)), settings.max_output_error
            layers = compare_with_baseline(
                *pair, samples.values(), self._plain, limit, self._progress
            )
        if not compares and not settings.float16:
            samples = dict([next(iter(samples.items()))])  # for the outline of the graph
        if baseline is not None:
            samples = {name: rounded_for(model, it) for name, it in samples.items()}
        reports = {name: self._run_once(model, it) for name, it in samples.items()}
        name = max(reports, key=lambda it: _badness(reports[it]))
        report = replace(reports[name], baseline=layers)
        if len(reports) > 1:
            report = replace(
                report, sample=name, samples={k: it.verdict for k, it in reports.items()}
            )
        return replace(report, float16=worst_risks(self._risks)) if settings.float16 else report

    def _run_once(self, model: OnnxModel | MLGraph, inputs: Inputs) -> DiffReport:
        settings, progress = self._settings, self._progress
        saved = None if settings.against is None else archive.SavedResults(settings.against)
        subject = prepare(model, {**saved.inputs, **inputs} if saved else inputs, self._plain)
        saved_runs = saved.runs(subject) if saved else ()
        writer = None
        if settings.save is not None:
            read = [settings.against, subject.model._path if subject.model else None]
            refuse_overwriting([settings.save], read)
            writer = self._stack.enter_context(archive.writing(settings.save, subject))
        trace = self._record(subject, self._reference)
        judge, limit, reports = Judge(trace, settings.tolerance), settings.max_output_error, {}
        for name, context in self._contexts.items():
            reports[name] = examine_model(subject, judge, name, context, limit, progress, writer)
        for run in saved_runs:
            reports[run.name] = examine_saved(judge, run, self._reference, limit, progress)
        if settings.float16:
            self._risks += forecast(trace)
        non_finite, harms = self._first_non_finite(trace, reports.values())
        return DiffReport(
            model=subject.name,
            reference=self._reference_name,
            backends=reports,
            onnx_file=self._examine_file(subject, judge) if reports else None,
            skipped=self._skipped,
            first_non_finite=non_finite,
            host_operators=subject.stages.host_operators if subject.stages else (),
            _tolerance=settings.tolerance,
            _outline=outline(trace),
            _non_finite_harms=harms,
            _stage_count=subject.stages.count if subject.stages else 1,
        )

    def _record(self, subject: Subject, context: MLContext) -> Trace:
        total = len(subject.graph.nodes)
        trace = Trace(subject.graph, subject.feed)
        try:
            return trace.record(context, lambda done: self._progress("reference", done, total))
        except BackendFailure as failure:
            if context is not self._plain:
                failure = BackendFailure(
                    locate_failure(self._record(subject, self._plain), context, failure)
                )
            raise OperationError(f"the reference failed: {failure}") from None

    def _first_non_finite(
        self, trace: Trace, runs: Iterable[BackendReport]
    ) -> tuple[NodeRecord | None, bool]:
        """The record, and whether its NaN or infinity harms an output."""

        def record(node: Node) -> NodeRecord:
            return NodeRecord.of(self._reference_name, trace, node, makes_non_finite=True)

        makers = [
            it for it in trace.steps if makes_non_finite(trace, it, (trace[v] for v in it.outputs))
        ]
        if harmful := harmful_origin(trace, makers):
            return record(harmful), True
        found = [
            *map(record, makers),
            *(it for run in runs for it in run.nodes if it.makes_non_finite),
        ]
        # One that only a backend makes is the likelier to matter.
        shared = {trace.positions[it] for it in makers}
        return min(found, key=lambda it: (it.position in shared, it.position), default=None), False

    def _examine_file(self, subject: Subject, judge: Judge) -> BackendReport | None:
        if subject.model is None:
            return None
        if self._reference is not self._plain:  # or the import could be blamed for its faults
            judge = Judge(self._record(subject, self._plain), judge.tolerance)
        self._progress(imported.NAME, 0, len(subject.graph.nodes))
        try:
            check = imported.FileCheck(subject, judge, self._plain, self._settings.max_output_error)
            return check.examine(self._progress)
        except NotSupportedError as reason:
            self._skipped[f"the {imported.NAME}"] = str(reason)
            return None


def _badness(report: DiffReport) -> tuple[int, int, bool, float]:
    error = max((run.output_error or 0 for run in report._runs), default=0)
    rank = ("agree", "differ", "fault").index(report.verdict)
    return rank, len(report.faults), report._non_finite_harms, error
