"""wgpu frees nothing on a thread that Rust counts as panicking, even after it has recovered."""

import ctypes
import platform
import sys

from wgpu.backends.wgpu_native import lib_path, lib_version_info

# Of `LOCAL_PANIC_COUNT` among the thread-locals, as `nm` lists it for the library in wgpu's wheel.
_OFFSETS = {((29, 0, 1, 1), "linux", "x86_64"): 0x88}
_COUNT_AT_ABORT = 2  # the error, and then its reaching a function that cannot unwind
_RTLD_DI_TLS_DATA = 10


def forget_panic() -> None:
    """Set this thread's count back, in a build where its place is known."""
    offset = _OFFSETS.get((lib_version_info, sys.platform, platform.machine()))
    if offset is None:
        return
    library, thread_locals = ctypes.c_void_p(ctypes.CDLL(lib_path)._handle), ctypes.c_void_p()
    ctypes.CDLL(None).dlinfo(library, _RTLD_DI_TLS_DATA, ctypes.byref(thread_locals))
    if thread_locals.value:
        count = ctypes.c_size_t.from_address(thread_locals.value + offset)
        if count.value == _COUNT_AT_ABORT:
            count.value = 0
