"""A backend in a process of its own, where its crashes and its memory touch nothing else."""

import multiprocessing
import pickle
import signal
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.process import BaseProcess
from typing import Any, Self, TypeVar

from nnapi import MLContext, OperationError
from nnapi._api.backend_choice import context_for

T = TypeVar("T")

_SECONDS_TO_EXIT = 5


class WorkerDiedError(OperationError):
    """The process ended in the middle of a call. The next call starts another."""


class _Channel:
    """Pickles go straight to a socket, since `multiprocessing.Pipe` copies each array twice."""

    def __init__(self, end: socket.socket) -> None:
        with end:
            self._reader, self._writer = end.makefile("rb"), end.makefile("wb")

    def send(self, message: object) -> None:
        pickle.dump(message, self._writer, protocol=5)
        self._writer.flush()

    def receive(self) -> Any:
        return pickle.load(self._reader)

    def close(self) -> None:
        self._reader.close()
        with suppress(OSError):  # the rest of a message that nobody is left to read
            self._writer.close()


class Worker:
    """Raises `NotSupportedError`, as `create_context` does, if the backend cannot run here."""

    def __init__(self, backend: str, threads: int | None = None) -> None:
        self._backend, self._threads = backend, threads
        self._running: tuple[BaseProcess, _Channel] | None = None
        self.stops = 0  # what a process held is gone once this has changed
        try:
            self.description = self.call(_description)
        except BaseException:
            self.stop()
            raise

    def call(
        self, work: Callable[..., T], *arguments: Any, answer: Callable[[Any], Any] | None = None
    ) -> T:
        """`work(context, *arguments)`. The function, its arguments and its result must pickle.

        Meanwhile `answer` replies to whatever the work passes to `ask`.
        """
        process, channel = self._running = self._running or self._start()
        try:
            channel.send((work, arguments))
            kind, content = channel.receive()
            while kind == "question" and answer:
                channel.send(answer(content))
                kind, content = channel.receive()
        except (EOFError, ConnectionError, pickle.UnpicklingError):
            self.stop()
            code = process.exitcode or 0
            cause = f" ({signal.strsignal(-code)})" if code < 0 else ""
            raise WorkerDiedError(
                f"the process that was running {self._backend} died{cause}"
            ) from None
        except BaseException:  # such as Ctrl-C, which leaves the call half made
            process.kill()
            self.stop()
            raise
        if kind == "error":
            raise content
        result: T = content
        return result

    def stop(self) -> None:
        """End the process. The next call starts another."""
        if self._running:
            (process, channel), self._running = self._running, None
            self.stops += 1
            channel.close()
            process.join(_SECONDS_TO_EXIT)
            process.kill()
            process.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def _start(self) -> tuple[BaseProcess, _Channel]:
        near, far = socket.socketpair()
        process = multiprocessing.get_context("spawn").Process(
            target=_serve, args=(far, self._backend, self._threads)
        )
        with far:
            process.start()
        return process, _Channel(near)


# The rest runs in a worker's process.

_parent: _Channel
_asking = threading.Lock()


def ask(question: object) -> Any:
    """The reply of the `answer` that came with the call in progress."""
    with _asking:
        _parent.send(("question", question))
        return _parent.receive()


def _serve(end: socket.socket, backend: str, threads: int | None) -> None:
    global _parent
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it with no traceback of its own
    _parent, context = _Channel(end), None
    with suppress(EOFError, ConnectionError):
        while True:
            work, arguments = _parent.receive()
            try:
                if context is None or context.lost.done():  # or one trap would fail every call
                    context = context_for(backend, threads)
                reply = "result", work(context, *arguments)
            except Exception as error:
                reply = "error", _portable(error)
            _parent.send(reply)
            del arguments, reply
    if context is not None:
        context.destroy()


def _portable(error: Exception) -> Exception:
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:  # a backend's own class may hold anything
        return OperationError(f"{type(error).__name__}: {error}")
    return error


def _description(context: MLContext) -> str:
    return str(context.info["description"])
