"""Lets a forked child exit, although it lacks the threads of the libraries that it inherited."""

import ctypes
import os
import sys
from functools import cache


@cache
def skip_native_exit_handlers_in_children() -> None:
    """Those of ONNX Runtime and of GPU drivers wait for their threads, and hang or crash.

    Python's own shutdown is not affected, nor are handlers that the child itself adds.
    """
    if sys.platform != "linux" or not hasattr(libc := ctypes.CDLL(None), "on_exit"):
        return

    def in_child() -> None:
        # Handlers run last to first, and `on_exit` hands its function the exit status.
        libc.on_exit(libc._exit, None)
        libc.__cxa_atexit(libc.fflush, None, None)

    os.register_at_fork(after_in_child=in_child)
