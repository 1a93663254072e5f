"""A backend in a process of its own, where its crashes and its memory touch nothing else."""

import multiprocessing
import signal
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from typing import Any, Self, TypeVar

from nnapi import MLContext, OperationError
from nnapi._api.backend_choice import context_for

T = TypeVar("T")

_context: MLContext | None = None  # in a worker's process, its one context


class WorkerDiedError(OperationError):
    """The process ended in the middle of a call. The next call starts another."""


class Worker:
    """Raises `NotSupportedError`, as `create_context` does, if the backend cannot run here."""

    def __init__(self, backend: str, threads: int | None = None) -> None:
        self._backend, self._threads = backend, threads
        self._pool = _one_process()
        try:
            self.description = self.call(_description)
        except BaseException:
            self._pool.shutdown()
            raise

    def call(self, work: Callable[..., T], *arguments: Any) -> T:
        """`work(context, *arguments)`. The function, its arguments and its result must pickle."""
        try:
            return self._pool.submit(_call, self._backend, self._threads, work, arguments).result()
        except BrokenExecutor:
            self._pool = _one_process()
            raise WorkerDiedError(f"the process that was running {self._backend} died") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._pool.shutdown()


def _one_process() -> ProcessPoolExecutor:
    """Ctrl-C ends it at once, with no traceback of its own."""
    spawn = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(1, spawn, signal.signal, (signal.SIGINT, signal.SIG_DFL))


def _call(backend: str, threads: int | None, work: Callable[..., T], arguments: Any) -> T:
    global _context
    if _context is None or _context.lost.done():  # or one trap would fail every later call too
        _context = context_for(backend, threads)
    return work(_context, *arguments)


def _description(context: MLContext) -> str:
    return str(context.info["description"])
