"""Assertions for test suites."""

from collections.abc import Iterable, Mapping
from typing import Any

from nnapi._api.context import MLContext
from nnapi._diff import DiffReport, diff
from nnapi._diff.comparison import MAX_OUTPUT_ERROR
from nnapi._diff.subject import Model

__all__ = ["assert_backends_agree"]


def assert_backends_agree(
    model: Model,
    inputs: Mapping[str, Any] | None = None,
    backends: Iterable[str | MLContext] | None = None,
    *,
    reference: str | MLContext | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    max_output_error: float = MAX_OUTPUT_ERROR,
) -> DiffReport:
    """Run `nnapi.diff`, and raise `AssertionError` with its summary unless the report is ok."""
    __tracebackhide__ = True  # pytest then shows the caller's line
    report = diff(
        model,
        inputs,
        backends,
        reference=reference,
        rtol=rtol,
        atol=atol,
        max_output_error=max_output_error,
    )
    if not report.ok:
        raise AssertionError(f"the backends differ on {report.model}. {report}")
    return report
