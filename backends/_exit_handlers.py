"""A way past the C exit handlers, where those of ONNX Runtime or a driver would hang or crash."""

import ctypes
import os
import sys
from functools import cache


def skip_native_exit_handlers() -> None:
    """Those registered so far, where the C library is glibc. Python's shutdown is not affected."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "on_exit"):
        # Handlers run last to first, and `on_exit` hands its function the exit status.
        libc.on_exit(libc._exit, None)
        libc.__cxa_atexit(libc.fflush, None, None)


@cache
def skip_native_exit_handlers_in_children() -> None:
    """They wait for threads that a forked child does not have."""
    if sys.platform == "linux":
        os.register_at_fork(after_in_child=skip_native_exit_handlers)
