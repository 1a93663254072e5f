"""The one place where buffers and textures are made, pooled and destroyed."""

import threading
from collections import Counter
from collections.abc import Callable, Container
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

import wgpu

from nnapi.backends.webgpu._limits import padded

Resource: TypeAlias = wgpu.GPUBuffer | wgpu.GPUTexture
R = TypeVar("R", wgpu.GPUBuffer, wgpu.GPUTexture)

STORAGE = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST
UNIFORM = wgpu.BufferUsage.UNIFORM | wgpu.BufferUsage.COPY_DST
UPLOAD = wgpu.BufferUsage.MAP_WRITE | wgpu.BufferUsage.COPY_SRC
DOWNLOAD = wgpu.BufferUsage.MAP_READ | wgpu.BufferUsage.COPY_DST
TIMESTAMPS = wgpu.BufferUsage.QUERY_RESOLVE | wgpu.BufferUsage.COPY_SRC

MAX_IDLE_BYTES = 128 << 20
MAX_IDLE_COUNT = 64


class _Description(NamedTuple):
    """Resources with equal descriptions can stand in for one another."""

    kind: str
    nbytes: int
    details: Any


class Resources:
    """What is released waits in a small pool, oldest out first. Its contents are left as is."""

    def __init__(self, gpu: wgpu.GPUDevice, lock: threading.RLock) -> None:
        self._gpu = gpu
        # The garbage collector can release something in the middle of any method here, so the
        # lock is reentrant and no loop runs over a dictionary itself.
        self._lock = lock
        self._live: dict[Resource, _Description] = {}
        self._idle: dict[Resource, _Description] = {}
        self._created: Counter[str] = Counter()
        # Each function is called before the first of its buffers is released.
        self.watchers: dict[Callable[[], None], Container[Resource]] = {}

    def buffer(self, nbytes: int, usage: int = STORAGE) -> wgpu.GPUBuffer:
        size = padded(nbytes)
        return self._acquire(
            _Description("buffers", size, usage),
            lambda: self._gpu.create_buffer(size=size, usage=usage),
        )

    def texture(self, width: int, height: int, texel_format: str) -> wgpu.GPUTexture:
        """One that can be copied to and then read by a shader."""
        usage = wgpu.TextureUsage.COPY_DST | wgpu.TextureUsage.TEXTURE_BINDING
        size = (width, height, 1)
        return self._acquire(
            _Description("textures", 4 * width * height, (size, texel_format)),
            lambda: self._gpu.create_texture(size=size, format=texel_format, usage=usage),
        )

    def release(self, resource: Resource) -> None:
        """Work that is already submitted may still use it: the queue keeps things in order."""
        for watcher, watched in self.watchers.copy().items():
            if resource in watched:
                watcher()
        with self._lock:
            description = self._live.pop(resource)
            if description.nbytes > MAX_IDLE_BYTES:
                resource.destroy()
            else:
                self._idle[resource] = description
                self.trim(MAX_IDLE_COUNT)

    def trim(self, count: int = 0) -> None:
        """Destroy all but that many of the idle resources."""
        with self._lock:
            nbytes = 0
            for age, (resource, description) in enumerate(reversed(self._idle.copy().items())):
                nbytes += description.nbytes
                if (age >= count or nbytes > MAX_IDLE_BYTES) and self._take_idle(resource):
                    resource.destroy()

    def counters(self) -> dict[str, int]:
        with self._lock:
            live, idle = list(self._live.values()), list(self._idle.values())
        counters = {
            "live_bytes": sum(description.nbytes for description in live),
            "idle_bytes": sum(description.nbytes for description in idle),
        }
        for kind in ("buffers", "textures"):
            counters[f"{kind}_created"] = self._created[kind]
            counters[f"live_{kind}"] = sum(description.kind == kind for description in live)
        return counters

    def _take_idle(self, resource: Resource) -> bool:
        return self._idle.pop(resource, None) is not None

    def _acquire(self, wanted: _Description, create: Callable[[], R]) -> R:
        with self._lock:
            for idle, description in self._idle.copy().items():
                if description == wanted and self._take_idle(idle):
                    resource = cast(R, idle)
                    break
            else:
                resource = create()
                self._created[wanted.kind] += 1
            self._live[resource] = wanted
            return resource
