"""A pool of threads for a library, which may be called at any time in a program's life."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class ThreadPool(ThreadPoolExecutor):
    """Once it is shut down, the caller does the work.

    Python shuts down every pool when the main thread ends, though other threads may go on serving,
    and `atexit` functions are still to run.
    """

    def submit(self, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        try:
            return super().submit(work, *args, **kwargs)
        except RuntimeError as refusal:
            if "shutdown" not in str(refusal):
                raise
        self.shutdown()  # earlier work ends first
        future: Future[T] = Future()
        try:
            future.set_result(work(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


def in_background(work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
    """On a thread that ends with it."""
    pool = ThreadPool(1, "nnapi-background")
    future = pool.submit(work, *args, **kwargs)
    pool.shutdown(wait=False)
    return future
