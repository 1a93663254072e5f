"""`nnapi conform --wpt`: the part that runs in a backend's worker process."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from nnapi import MLContext
from nnapi._cli.worker import Worker, WorkerDiedError
from nnapi._conform.matrix import Column, Verdict
from nnapi._serve.wpt.files import WptFile
from nnapi.backends import BackendLostError

if TYPE_CHECKING:
    from nnapi._serve.wpt.runner import WptRunner

_runner: "WptRunner | None" = None  # in a worker's process, kept from one file to the next


class _Finished(NamedTuple):
    """A case that has already run, in the browser."""

    operator: str
    name: str
    reason: str | None

    def applies_to(self, context: MLContext) -> bool:
        return True

    def failure(self, context: MLContext) -> str | None:
        return self.reason


def run_file(worker: Worker, checkout: Path, file: WptFile, column: Column) -> None:
    try:
        results = worker.call(_run_in_worker, checkout, file)
    except (WorkerDiedError, BackendLostError) as death:
        results = [("the file as a whole", str(death))]
    for name, failure in results:
        column.add(_Finished(file.operator, f"{file.name}: {name}", failure), Verdict(failure))


def close_browser(_: MLContext | None = None) -> None:
    global _runner
    if _runner:
        _runner.close()
    _runner = None


def _run_in_worker(
    context: MLContext, checkout: Path, file: WptFile
) -> list[tuple[str, str | None]]:
    from nnapi._serve.wpt.runner import WptRunner  # whose extra may be missing

    global _runner
    if _runner is None or _runner.context is not context:  # the last one was lost
        close_browser()
        _runner = WptRunner(checkout, context)
    try:
        return _runner.run(file)
    except BackendLostError:
        close_browser()
        raise
