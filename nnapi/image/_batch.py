"""Decoding ahead of the consumer, on threads that last as long as the process."""

import functools
import itertools
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from typing import Any, Literal, TypeVar, Unpack, overload

from nnapi._decoding.decode import DecodeOptions, decode
from nnapi._decoding.file import Source
from nnapi._errors import OperationError
from nnapi._graph.data_types import Array
from nnapi._graph.operators.arguments import convert, positive
from nnapi._util.cpus import usable_cpus
from nnapi._util.threads import ThreadPool

T = TypeVar("T")

_MOST_THREADS = 16  # each holds a whole decoded photo


def _thread_count() -> int:
    return min(usable_cpus(), _MOST_THREADS)


@functools.cache
def _pool(process: int) -> ThreadPool:
    """One for each process, since threads do not survive a fork."""
    return ThreadPool(_thread_count(), "nnapi-decode")


def prefetched(
    load: Callable[[Any], T],
    sources: Iterable[Any],
    prefetch: int | None,
    return_exceptions: bool,
    batch_size: int = 1,
) -> Generator[T | Exception]:
    """`load` of each source, in order, with at most `prefetch` begun and not yet taken."""
    if isinstance(sources, str | bytes | os.PathLike):
        raise TypeError("expected several images, such as a list of paths, but got one")
    depth = (
        batch_size + 2 * _thread_count()
        if prefetch is None
        else convert("prefetch", positive, prefetch)
    )

    def attempt(source: Any) -> T | Exception:
        try:
            return load(source)
        except (OperationError, OSError) as error:
            if not return_exceptions:
                raise
            error.__context__ = None  # tracebacks would keep the file's bytes alive
            return error.with_traceback(None)

    def results() -> Generator[T | Exception]:
        begun = (_pool(os.getpid()).submit(attempt, source) for source in sources)
        queue: deque[Future[T | Exception]] = deque()
        try:
            queue.extend(itertools.islice(begun, depth))
            while queue:
                result = queue.popleft().result()
                queue.extend(itertools.islice(begun, 1))
                yield result
        finally:
            for future in queue:
                future.cancel()

    return results()


@overload
def decode_batch(
    sources: Iterable[Source],
    *,
    prefetch: int | None = None,
    return_exceptions: Literal[False] = False,
    **options: Unpack[DecodeOptions],
) -> Generator[Array]: ...
@overload
def decode_batch(
    sources: Iterable[Source],
    *,
    prefetch: int | None = None,
    return_exceptions: bool,
    **options: Unpack[DecodeOptions],
) -> Generator[Array | Exception]: ...
def decode_batch(
    sources: Iterable[Source],
    *,
    prefetch: int | None = None,
    return_exceptions: bool = False,
    **options: Unpack[DecodeOptions],
) -> Generator[Array | Exception]:
    """`decode` of each source, in order, done on all cores up to `prefetch` images ahead.

    With `return_exceptions`, a bad file gives its error in its place and the rest carry on.
    """
    return prefetched(functools.partial(decode, **options), sources, prefetch, return_exceptions)
