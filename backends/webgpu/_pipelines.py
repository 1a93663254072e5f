"""The cache of compiled pipelines, keyed on their final source."""

import threading
from collections import OrderedDict
from concurrent.futures import Executor, Future
from typing import Any, NamedTuple

import wgpu

from nnapi.backends.webgpu._driver import Driver
from nnapi.backends.webgpu._shaders import Shader

MAX_PIPELINES = 1024  # a graph keeps its own alive when they leave the cache

_LAYOUT_ENTRIES: dict[str, dict[str, Any]] = {
    "uniform": {"buffer": {"type": "uniform"}},
    "read": {"buffer": {"type": "read-only-storage"}},
    "read_write": {"buffer": {"type": "storage"}},
    "": {"texture": {"sample_type": "unfilterable-float"}},
}


class Pipeline(NamedTuple):
    compiled: wgpu.GPUComputePipeline
    layout: wgpu.GPUBindGroupLayout


class Pipelines:
    def __init__(self, driver: Driver, compilers: Executor, checked: bool) -> None:
        self.created = 0
        self._driver = driver
        self._checked = checked
        self._compilers = compilers
        self._lock = threading.Lock()
        self._cache: OrderedDict[str, Future[Pipeline]] = OrderedDict()

    def get(self, shader: Shader) -> Future[Pipeline]:
        """Compiles in the background, so asking for several first compiles them side by side."""
        with self._lock:
            future = self._cache.pop(shader.source, None)
            if future is None or (future.done() and future.exception()):
                future = self._compilers.submit(self._compile, shader)
                self.created += 1
            self._cache[shader.source] = future
            if len(self._cache) > MAX_PIPELINES:
                self._cache.popitem(last=False)
            return future

    def _compile(self, shader: Shader) -> Pipeline:
        entries = [
            {"binding": number, "visibility": wgpu.ShaderStage.COMPUTE, **_LAYOUT_ENTRIES[access]}
            for number, access, _ in shader.bindings
        ]
        gpu = self._driver.gpu
        layout = gpu.create_bind_group_layout(entries=entries)
        module = self._driver.compile(shader.source, self._checked)
        compiled = gpu.create_compute_pipeline(
            label=shader.name,
            layout=gpu.create_pipeline_layout(bind_group_layouts=[layout]),
            compute={"module": module, "entry_point": "main"},
        )
        return Pipeline(compiled, layout)
