"""Keeps a failing GPU from taking the process with it.

wgpu-native answers any error in a submit or a poll with `abort()`, and those calls are where a
driver says that its GPU is gone. So a device makes them on a thread that it can spare. While one is
under way a handler waits for SIGABRT, and on that thread it never returns, as POSIX allows.
Jumping back to the caller instead would not do: wgpu frees nothing on a thread that has panicked.
"""

import ctypes
import os
import signal
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from queue import SimpleQueue
from typing import NamedTuple, NoReturn

from nnapi.backends._protocol import BackendLostError

_CAN_CATCH_ABORT = os.name == "posix"


class _Job(NamedTuple):
    work: Callable[[], object]
    error: SimpleQueue[BaseException | None]


class AbortGuard:
    """Runs work under a device's lock, and turns an abort in it into `BackendLostError`."""

    def __init__(self, lock: threading.RLock) -> None:
        self._lock = lock
        self._worker = _Worker(lock)
        if _CAN_CATCH_ABORT:
            self._worker.start()
            weakref.finalize(self, self._worker.jobs.put, None).atexit = False

    @property
    def has_aborted(self) -> bool:
        return self._worker.has_aborted

    def run(self, work: Callable[[], object]) -> None:
        if not _CAN_CATCH_ABORT or self._would_wait_for_itself():
            with self._lock:
                work()
            return
        try:
            error = self._send(work)
        except BaseException:
            self._send(lambda: None)  # after Ctrl-C, the work must end before its buffers are freed
            raise
        if error:
            raise error

    def _send(self, work: Callable[[], object]) -> BaseException | None:
        job = _Job(work, SimpleQueue())
        self._worker.jobs.put(job)
        return job.error.get()

    def _would_wait_for_itself(self) -> bool:
        """A finalizer can run on any thread and at any point, and use the GPU there."""
        holds_lock: bool = self._lock._is_owned()  # type: ignore[attr-defined]
        return holds_lock or threading.current_thread() is self._worker


class _Worker(threading.Thread):
    def __init__(self, lock: threading.RLock) -> None:
        super().__init__(name="nnapi-queue", daemon=True)
        self.jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self.has_aborted = False
        self._lock = lock

    def run(self) -> None:
        while job := self.jobs.get():
            self._attempt(job)
            del job  # or it would keep the device alive while this waits

    def _attempt(self, job: _Job) -> None:
        try:
            with self._lock, _on_abort(partial(self._refuse_for_ever, job)):
                job.work()
        except BaseException as error:
            job.error.put(error)
        else:
            job.error.put(None)

    def _refuse_for_ever(self, job: _Job | None) -> NoReturn:
        self.has_aborted = True
        self._lock.release()
        while True:
            if job:
                job.error.put(BackendLostError("the GPU device was lost: its driver failed"))
            job = self.jobs.get()


_rescues: dict[int, Callable[[], NoReturn]] = {}  # for each thread that is being watched
_rescues_lock = threading.Lock()
_libc = ctypes.PyDLL(None) if _CAN_CATCH_ABORT else ctypes.pythonapi
_previous_action = ctypes.create_string_buffer(256)  # a `struct sigaction` of any system


@contextmanager
def _on_abort(rescue: Callable[[], NoReturn]) -> Iterator[None]:
    """Python's own handlers would not do: they run on the main thread, after this one has died."""
    with _rescues_lock:
        if not _rescues:
            _libc.sigaction(signal.SIGABRT, None, _previous_action)
            _libc.signal(signal.SIGABRT, _HANDLER)
        _rescues[threading.get_ident()] = rescue
    try:
        yield
    finally:
        _stop_watching()


def _stop_watching() -> Callable[[], NoReturn]:
    with _rescues_lock:
        rescue = _rescues.pop(threading.get_ident())
        if not _rescues:
            _libc.sigaction(signal.SIGABRT, _previous_action, None)
    return rescue


def _handle_abort(number: int) -> None:
    if threading.get_ident() in _rescues:
        _stop_watching()()
    # Someone else's abort takes its usual course.
    _libc.sigaction(number, _previous_action, None)
    signal.raise_signal(number)


_HANDLER = ctypes.CFUNCTYPE(None, ctypes.c_int)(_handle_abort)
