"""Gets daemon threads out of native libraries before the interpreter ends.

Python kills one that comes back from ONNX Runtime after that, which aborts the process, and one
that gives a driver more work makes it race its own exit handlers.
"""

import atexit
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_inside: dict[threading.Thread, Callable[[], None]] = {}  # each with a way to hurry it
_is_exiting = threading.Event()


@contextmanager
def left_before_exit(hurry: Callable[[], None] = lambda: None) -> Iterator[None]:
    """At exit, a daemon thread ends quietly instead of entering or leaving this."""
    thread = threading.current_thread()
    if not thread.daemon:
        yield
        return
    try:
        _inside[thread] = hurry
        if _is_exiting.is_set():
            raise SystemExit
        yield
    finally:
        _inside.pop(thread, None)
        if _is_exiting.is_set():
            raise SystemExit


@atexit.register
def wait_for_daemons() -> None:
    _is_exiting.set()
    for thread, hurry in _inside.copy().items():
        hurry()
        while thread in _inside and thread.is_alive():  # which it is not in a forked child
            time.sleep(0.001)
