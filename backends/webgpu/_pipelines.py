"""The cache of compiled pipelines, keyed on their final source."""

import threading
from collections import OrderedDict
from concurrent.futures import Executor, Future

from nnapi.backends.webgpu._driver import Driver, Pipeline
from nnapi.backends.webgpu._shaders import Shader

MAX_PIPELINES = 1024  # a graph keeps its own alive when they leave the cache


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
                future = self._compilers.submit(self._driver.compile, shader, self._checked)
                self.created += 1
            self._cache[shader.source] = future
            if len(self._cache) > MAX_PIPELINES:
                self._cache.popitem(last=False)
            return future
