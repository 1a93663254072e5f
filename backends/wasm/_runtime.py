"""One binary brought to life: its memory, the instance that leads a run, and the workers."""

import os
import threading
import weakref
from typing import Any

import numpy as np
import wasmtime

from nnapi._errors import NotSupportedError
from nnapi.backends._protocol import BackendLostError
from nnapi.backends.wasm import _tuning
from nnapi.backends.wasm._detection import ENGINE_ERRORS, root_cause
from nnapi.backends.wasm._heap import Heap
from nnapi.backends.wasm._memory import CAPACITY, LinearMemory

_STACK_BYTES = 128 << 10  # twice the deepest that a kernel goes
_SYMBOL = np.dtype([("name", "S28"), ("value", "u4")])


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Instance:
    """For use by one thread at a time."""

    def __init__(self, store: wasmtime.Store, module: wasmtime.Module, memory: LinearMemory):
        self._store = store
        self._exports: Any = wasmtime.Instance(store, module, [memory.extern]).exports(store)

    def take_stack(self, heap: Heap, memory: LinearMemory) -> None:
        top = heap.allocate(_STACK_BYTES).end
        memory.cover(top)
        self._exports["__stack_pointer"].set_value(self._store, top)

    def call(self, name: str, *arguments: int) -> Any:
        return self._exports[name](self._store, *arguments)


class _Workers:
    """Threads that live inside the module, asleep unless the leader has dealt them work."""

    def __init__(self, controller: _Instance) -> None:
        self.failure: BaseException | None = None
        self._controller = controller
        self._threads: list[threading.Thread] = []
        self._process = os.getpid()

    def start(self, instance: _Instance) -> None:
        number = len(self._threads) + 1
        thread = threading.Thread(
            target=self._serve, args=(instance, number), name=f"nnapi-wasm-{number}", daemon=True
        )
        thread.start()
        self._threads.append(thread)

    def _serve(self, instance: _Instance, number: int) -> None:
        try:
            instance.call("serve", number)
        except BaseException as error:
            self.failure = error
            instance.call("stop")

    def stop(self) -> None:
        if os.getpid() != self._process:  # a forked child has none of the threads
            return
        self._controller.call("stop")
        for thread in self._threads:
            if thread is not threading.current_thread():  # the collector runs on any thread
                thread.join()


class Runtime:
    def __init__(self, engine: wasmtime.Engine, module: wasmtime.Module, threads: int) -> None:
        (imported,) = [entry.type for entry in module.imports]
        assert isinstance(imported, wasmtime.MemoryType)
        store = wasmtime.Store(engine)
        self.threads = threads
        self.memory = LinearMemory(store, imported.limits.min, shared=imported.is_shared)
        self._leader = _Instance(store, module, self.memory)
        self.heap = Heap(self._leader.call("heap_start"), CAPACITY)
        self._leader.take_stack(self.heap, self.memory)
        self.symbols = self._read_symbols()
        self._workers: _Workers | None = None
        if imported.is_shared:
            self._start_workers(engine, module)

    def _read_symbols(self) -> dict[str, int]:
        address, count = self._leader.call("first_symbol"), self._leader.call("symbol_count")
        table = self.memory.array(address, (count,), _SYMBOL)
        return {name.decode(): value for name, value in table.tolist()}

    def _start_workers(self, engine: wasmtime.Engine, module: wasmtime.Module) -> None:
        if self.threads > self.symbols["max_threads"]:
            raise NotSupportedError(f"WASM runs on at most {self.symbols['max_threads']} threads")
        has_room = self.threads <= usable_cpus()
        spins = _tuning.SPINS if has_room else _tuning.SPINS_WHEN_OVERSUBSCRIBED
        self._leader.call("configure", self.threads, spins)
        # At exit the pool is stopped while some thread may still be inside the leader.
        self._workers = _Workers(_Instance(wasmtime.Store(engine), module, self.memory))
        self._stop_workers = weakref.finalize(self, self._workers.stop)
        try:
            for _ in range(1, self.threads):
                instance = _Instance(wasmtime.Store(engine), module, self.memory)
                instance.take_stack(self.heap, self.memory)
                self._workers.start(instance)
        except BaseException:
            self.close()
            raise

    def run(self, commands: int, count: int) -> None:
        """Run `count` commands from that address."""
        try:
            self._leader.call("run", commands, count)
        except ENGINE_ERRORS as error:
            self.close()
            raise BackendLostError(f"a WASM kernel failed: {root_cause(error)}") from error
        if self._workers is None:
            return
        if failure := self._workers.failure:
            self.close()
            raise BackendLostError(f"a WASM worker failed: {root_cause(failure)}") from failure
        if not self._stop_workers.alive and self.threads > 1:
            raise BackendLostError("the WASM workers have been stopped")

    def close(self) -> None:
        """Stop the workers. The memory goes with the last reference to it."""
        if self._workers is not None:
            self._stop_workers()
