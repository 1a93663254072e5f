"""Returns from a native call that ends in `abort()`.

The call runs in a greenlet, with a handler for SIGABRT in place. POSIX lets that handler stay away,
and it does, by switching back to the caller for good. A thread that could be spared would need no
greenlet, but waking it adds 0.1 to 0.5 ms to a run, which is as long as a small model takes.
"""

import ctypes
import os
import signal
import threading
from collections.abc import Callable

from greenlet import getcurrent, greenlet

_SigAction = ctypes.c_char * 256  # has room for any system's `struct sigaction`

_calls: set[greenlet] = set()  # that are under way, on any thread
_calls_lock = threading.RLock()
_usual_action = _SigAction()

if os.name == "posix":
    _libc = ctypes.PyDLL(None)
    _libc.signal.restype = ctypes.c_void_p


class AbortedError(Exception):
    pass


def call_guarded(function: Callable[..., object], *arguments: object) -> object:
    """Its result, or `AbortedError`. On Windows an abort still ends the process."""
    if os.name != "posix":
        return function(*arguments)
    call = greenlet(function)
    try:
        _watch(call)
        result = call.switch(*arguments)
    finally:
        _stop_watching(call)
    if not call.dead:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGABRT])
        raise AbortedError
    return result


def _watch(call: greenlet) -> None:
    """Python's own handlers would not do: they run after the native one has returned."""
    current = _SigAction()
    with _calls_lock:
        _calls.add(call)
        _libc.sigaction(signal.SIGABRT, None, current)
        if _libc.signal(signal.SIGABRT, _HANDLER) != _HANDLER_ADDRESS:
            _usual_action.raw = current.raw


def _stop_watching(call: greenlet) -> None:
    with _calls_lock:
        _calls.discard(call)
        if not _calls:
            _libc.sigaction(signal.SIGABRT, _usual_action, None)


def _handle_abort(number: int) -> None:
    call = getcurrent()
    if call in _calls and call.parent is not None:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(call))  # collecting it would resume it
        call.parent.switch()
    # Someone else's abort takes its usual course.
    _libc.sigaction(number, _usual_action, None)
    signal.raise_signal(number)


_HANDLER = ctypes.CFUNCTYPE(None, ctypes.c_int)(_handle_abort)
_HANDLER_ADDRESS = ctypes.cast(_HANDLER, ctypes.c_void_p).value
