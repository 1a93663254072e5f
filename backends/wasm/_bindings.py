"""The only code that reaches below wasmtime's public API."""

import ctypes
import sys
from collections.abc import Callable

import wasmtime
from wasmtime import _ffi


class _LeftAtExit:
    """wasmtime's destructors print errors if Python has already emptied the module they call."""

    close: Callable[[], None]

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_finalizing():
            self.close()


class Store(_LeftAtExit, wasmtime.Store):
    pass


class SharedMemory(_LeftAtExit, wasmtime.SharedMemory):
    """wasmtime's own class cannot be imported: it passes a pointer to its pointer."""

    def _as_extern(self) -> _ffi.wasmtime_extern_t:
        union = _ffi.wasmtime_extern_union(sharedmemory=self.ptr())
        return _ffi.wasmtime_extern_t(_ffi.WASMTIME_EXTERN_SHAREDMEMORY, union)


class PreparedCall:
    """A function of two integers with no result, for one thread at a time.

    `Func.__call__` looks up the signature every time. That is most of the cost of a tiny graph,
    and Ctrl-C is lost if it lands in the destructors of what was looked up.
    """

    def __init__(self, store: wasmtime.Store, function: wasmtime.Func) -> None:
        self._store = store
        self._function = ctypes.byref(function._func)
        self._arguments = (_ffi.wasmtime_val_t * 2)()
        for argument in self._arguments:
            argument.kind = _ffi.WASMTIME_I32
        self._first, self._second = (argument.of for argument in self._arguments)

    def __call__(self, first: int, second: int) -> None:
        self._first.i32, self._second.i32 = first, second
        trap = ctypes.POINTER(_ffi.wasm_trap_t)()
        error = _ffi.wasmtime_func_call(
            self._store._context(), self._function, self._arguments, 2, None, 0, ctypes.byref(trap)
        )
        if error:
            raise wasmtime.WasmtimeError._from_ptr(error)
        if trap:
            raise wasmtime.Trap._from_ptr(trap)
