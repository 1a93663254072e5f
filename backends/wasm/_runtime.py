"""One binary brought to life: its memory, the instance that leads a run, and the workers."""

import os
import threading
import weakref
from typing import Any

import numpy as np
import wasmtime

from nnapi._errors import NotSupportedError
from nnapi._util.cpus import usable_cpus
from nnapi.backends._protocol import BackendLostError
from nnapi.backends.wasm import _tuning
from nnapi.backends.wasm._abi import MAX_THREADS
from nnapi.backends.wasm._bindings import PreparedCall, Store
from nnapi.backends.wasm._detection import ENGINE_ERRORS, root_cause
from nnapi.backends.wasm._heap import Heap
from nnapi.backends.wasm._memory import CAPACITY, LinearMemory

_SYMBOL = np.dtype([("name", "S28"), ("value", "u4")])


class _Instance:
    """For use by one thread at a time."""

    def __init__(self, store: wasmtime.Store, module: wasmtime.Module, memory: LinearMemory):
        self._store = store
        self._exports: Any = wasmtime.Instance(store, module, [memory.extern]).exports(store)

    def take_stack(self, heap: Heap, memory: LinearMemory) -> None:
        top = heap.allocate(self.call("stack_bytes")).end
        memory.cover(top)
        self._exports["__stack_pointer"].set_value(self._store, top)

    def call(self, name: str, *arguments: int) -> Any:
        return self._exports[name](self._store, *arguments)

    def prepare(self, name: str) -> PreparedCall:
        return PreparedCall(self._store, self._exports[name])


class _Workers:
    """Threads that live inside the module, asleep unless the leader has dealt them work."""

    def __init__(self, leader: _Instance) -> None:
        self.failure: BaseException | None = None
        self._leader = leader
        self._threads: list[threading.Thread] = []
        self._process = os.getpid()

    def start(self, instance: _Instance) -> None:
        number = len(self._threads) + 1
        thread = threading.Thread(
            target=self._serve, args=(instance, number), name=f"nnapi-wasm-{number}", daemon=True
        )
        self._threads.append(thread)
        thread.start()

    def _serve(self, instance: _Instance, number: int) -> None:
        try:
            instance.call("serve", number)
        except BaseException as error:
            self.failure = error
            instance.call("stop")

    def stop(self) -> None:
        if not self._threads or os.getpid() != self._process:  # a forked child has none of them
            return
        self._leader.call("stop")
        for thread in self._threads:
            # The collector can run this on any thread.
            if thread.is_alive() and thread is not threading.current_thread():
                thread.join()


class Runtime:
    def __init__(self, engine: wasmtime.Engine, module: wasmtime.Module, threads: int) -> None:
        (imported,) = [entry.type for entry in module.imports]
        assert isinstance(imported, wasmtime.MemoryType)
        store = Store(engine)
        self.threads = threads
        self.memory = LinearMemory(store, imported.limits.min, shared=imported.is_shared)
        leader = _Instance(store, module, self.memory)
        self.heap = Heap(leader.call("heap_start"), CAPACITY)
        leader.take_stack(self.heap, self.memory)
        self.symbols = _read_symbols(leader, self.memory)
        self._run = leader.prepare("run")
        self._workers = _Workers(leader)
        self._stop_workers = weakref.finalize(self, self._workers.stop)
        self._stop_workers.atexit = False  # they are daemons, and a run may still be going on
        if threads > 1:
            self._start_workers(engine, module, leader)

    def _start_workers(
        self, engine: wasmtime.Engine, module: wasmtime.Module, leader: _Instance
    ) -> None:
        if self.threads > MAX_THREADS:
            raise NotSupportedError(f"WASM runs on at most {MAX_THREADS} threads")
        has_room = self.threads <= usable_cpus()
        spins = _tuning.SPINS if has_room else _tuning.SPINS_WHEN_OVERSUBSCRIBED
        leader.call("configure", self.threads, spins)
        try:
            for _ in range(1, self.threads):
                instance = _Instance(Store(engine), module, self.memory)
                instance.take_stack(self.heap, self.memory)
                self._workers.start(instance)
        except BaseException:
            self.close()
            raise

    def run(self, commands: int, count: int) -> None:
        """Run `count` commands from that address."""
        try:
            self._run(commands, count)
        except ENGINE_ERRORS as error:
            raise BackendLostError(f"a WASM kernel failed: {root_cause(error)}") from error
        if failure := self._workers.failure:
            raise BackendLostError(f"a WASM worker failed: {root_cause(failure)}") from failure

    def close(self) -> None:
        """Stop the workers. The memory goes with the last reference to it."""
        self._stop_workers()


def _read_symbols(instance: _Instance, memory: LinearMemory) -> dict[str, int]:
    address, count = instance.call("first_symbol"), instance.call("symbol_count")
    return {
        name.decode(): value for name, value in memory.array(address, (count,), _SYMBOL).tolist()
    }
