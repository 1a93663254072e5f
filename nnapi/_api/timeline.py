"""The one way into a backend: a call at a time, in the order issued, for as long as it lives."""

import ctypes
import os
import threading
import weakref
from collections import deque
from collections.abc import Awaitable, Callable, Generator
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

import nnapi._util.threads  # noqa: F401 (its import would fail once the main thread has ended)
from nnapi._errors import InvalidStateError, OperationError
from nnapi.backends import Backend, BackendLostError

T = TypeVar("T")


@dataclass(frozen=True)
class MLContextLostInfo:
    """Why a context can no longer be used."""

    message: str


class LostFuture(Future[MLContextLostInfo]):
    """A future that threads can wait on and coroutines can await."""

    def __init__(self) -> None:
        super().__init__()
        self.set_running_or_notify_cancel()  # so that one waiter giving up cancels no other

    def __await__(self) -> Generator[Any, None, MLContextLostInfo]:
        return awaitable(self).__await__()


def awaitable(future: Future[T]) -> Awaitable[T]:
    import asyncio  # a quarter of the time to import nnapi, which most programs can do without

    return asyncio.wrap_future(future)


@dataclass(eq=False)
class Resource(Generic[T]):
    """Something that the backend made, and how to give it back."""

    handle: T
    release: Callable[[T], None]


class _Worker:
    """A daemon thread, started on first use. An executor's would make the exit wait for a run."""

    def __init__(self) -> None:
        self._queue: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._thread: threading.Thread | None = None

    def submit(self, work: Callable[[], T]) -> Future[T]:
        if self._thread is None:
            thread = threading.Thread(target=self._serve, name="nnapi", daemon=True)
            thread.start()
            self._thread = thread
        future: Future[T] = Future()
        self._queue.put(partial(_resolve, future, work, BaseException))
        return future

    def stop(self) -> None:
        """After the work that it has."""
        self._queue.put(None)

    def _serve(self) -> None:
        for job in iter(self._queue.get, None):
            job()
            del job  # or it would keep its context alive until the next


def _resolve(future: Future[T], work: Callable[[], T], caught: type[BaseException]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            result = work()
        except caught as error:
            future.set_exception(error)
        else:
            future.set_result(result)


class Timeline:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.lost = LostFuture()
        self._loss: str | None = None
        self._first_loss = threading.Lock()  # taken once, by the thread that closes the backend
        self._process = os.getpid()
        self._lock = threading.Lock()
        self._resources: set[Resource[Any]] = set()
        self._cleanups: deque[Callable[[], None]] = deque()
        self._transients: dict[weakref.ref[Any], Resource[Any]] = {}
        self._dropped: deque[weakref.ref[Any]] = deque()  # of those
        self._worker = _Worker()
        self._submit_lock = threading.Lock()
        self._last_submitted: Future[None] | None = None
        _TIMELINES.add(self)

    def check_alive(self, error: type[Exception] = InvalidStateError) -> None:
        if self._process != os.getpid():
            raise InvalidStateError(
                "this context was inherited across a fork and cannot be used here; "
                "start processes with the 'spawn' method"
            )
        if self._loss is not None:
            raise error(self._loss)

    def call(self, work: Callable[[], T]) -> T:
        """Run now, after whatever was submitted before."""
        self.check_alive()
        if (pending := self._last_submitted) is not None:
            wait([pending])
        return self._run(work)

    def submit(self, work: Callable[[], T]) -> "Future[T]":
        """Run on the context's own thread, before whatever is issued later."""
        self.check_alive()
        if not threading.main_thread().is_alive():  # daemons may be stopped at any moment now
            future: Future[T] = Future()
            _resolve(future, partial(self.call, work), Exception)
            return future
        with self._submit_lock:
            future = self._worker.submit(partial(self._run, work))
            # A marker, because the caller may cancel its own future ahead of earlier ones.
            marker = self._worker.submit(lambda: None)
            self.check_alive()  # another thread may have just destroyed it, and stopped the worker
            self._last_submitted = marker
        return future

    def acquire(self, make: Callable[[], T], release: Callable[[T], None]) -> Resource[T]:
        def tracked() -> Resource[T]:
            resource = Resource(make(), release)
            self._resources.add(resource)
            return resource

        self.release_dropped()  # first, so that their memory can serve again
        return self.call(tracked)

    def tie(self, owner: object, resource: Resource[Any]) -> "weakref.finalize[Any, Any]":
        """Release the resource when the returned object is called, or its owner is collected."""

        def release() -> None:
            self._clean_up(lambda: self._release(resource))

        def release_after_submitted() -> None:
            if (pending := self._last_submitted) is None:
                release()
            else:
                pending.add_done_callback(lambda _: release())

        return finalizer(owner, release_after_submitted)

    def tie_transient(self, owner: object, resource: Resource[Any]) -> None:
        """Release it with the next call, cleanup or `release_dropped` after its owner is gone.

        Python discards a Ctrl-C that falls in a finalizer, so a loop must not run many. This
        callback is native. The resource must be used by `call` alone, never by `submit`.
        """
        self._transients[weakref.ref(owner, self._dropped.append)] = resource

    def release_dropped(self) -> None:
        if self._dropped and self._process == os.getpid():
            self._drain()

    def lose(self, message: str) -> None:
        if self._process == os.getpid() and self._first_loss.acquire(blocking=False):
            self._loss = message
            self._clean_up(self._close)
            self.lost.set_result(MLContextLostInfo(message))

    def _run(self, work: Callable[[], T]) -> T:
        try:
            with self._lock:
                self.check_alive()
                return work()
        except BackendLostError as error:
            self.lose(f"the context was lost: {error}")
            raise
        except MemoryError as error:
            raise OperationError(f"out of memory: {error}") from None
        finally:
            self._drain()

    def _clean_up(self, cleanup: Callable[[], None]) -> None:
        # The garbage collector can call this in the middle of a backend call, so it never waits.
        if self._process == os.getpid():
            self._cleanups.append(cleanup)
            self._drain()

    def _drain(self) -> None:
        while self._cleanups or self._dropped:
            acquired: list[bool] = []
            try:
                # In one native call, so that Ctrl-C cannot fall between taking it and noting that.
                acquired.extend(map(self._lock.acquire, [False]))
                if acquired == [False]:
                    return
                while self._cleanups:
                    self._cleanups.popleft()()
                while self._dropped:
                    self._release(self._transients.pop(self._dropped.popleft()))
            finally:
                if acquired == [True]:
                    self._lock.release()

    def _release(self, resource: Resource[Any]) -> None:
        if resource in self._resources:
            self._resources.remove(resource)
            resource.release(resource.handle)
            resource.handle = None

    def _close(self) -> None:
        for resource in list(self._resources):
            self._release(resource)
        self.backend.close()
        self._worker.stop()


_TIMELINES: weakref.WeakSet[Timeline] = weakref.WeakSet()


def _abandon_inherited() -> None:
    """Leak them, even at exit: their destructors would wait for threads that are not here."""
    for timeline in _TIMELINES:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(timeline))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_inherited)


def finalizer(owner: object, action: Callable[[], None]) -> "weakref.finalize[Any, Any]":
    """Like `weakref.finalize`, but idle at exit, when the system takes everything back anyway."""
    finalize = weakref.finalize(owner, action)
    finalize.atexit = False
    return finalize
