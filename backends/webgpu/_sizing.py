"""How large a GPU is, which WebGPU does not say and the choice of tiles depends on.

It is measured once for each adapter, in an H100's multiprocessors, and kept in the user's cache.
"""

import hashlib
import math
import os
import time
from contextlib import ExitStack, suppress

import numpy as np
import platformdirs

from nnapi.backends.webgpu._device import Call, Device, Region
from nnapi.backends.webgpu._limits import DEFAULT_LIMITS, WORKGROUP_SIZE
from nnapi.backends.webgpu._profiling import time_launches
from nnapi.backends.webgpu._resources import UNIFORM
from nnapi.backends.webgpu._shaders import shader

SETTING = "NNAPI_GPU_PROCESSORS"
SIZES = (4, 8, 16, 33, 66, 132, 264)  # far apart, so that noise seldom changes the choice
_RATE_OF_ONE = 2.2e11  # multiply-adds a second
_WORKGROUPS = 4096
_RUNS = 8
_LONG_ENOUGH = 2e-4  # seconds; a longer run would meet other processes' turns on the GPU
_MOST_SECONDS = 0.1


def processors_of(device: Device) -> int:
    if setting := os.environ.get(SETTING):
        if not setting.isdecimal() or not int(setting):
            raise TypeError(f"{SETTING} must be a whole number above 0, not {setting!r}")
        return int(setting)
    return DEFAULT_LIMITS.processors if device.limits.is_software else remembered_size(device)


def remembered_size(device: Device) -> int:
    info = device.gpu.adapter.info
    name = hashlib.sha256(f"{info['vendor_id']} {info['device']}".encode()).hexdigest()[:16]
    path = platformdirs.user_cache_path("nnapi") / "webgpu" / f"size-1-{name}"
    with suppress(OSError, ValueError):
        if (size := int(path.read_text())) in SIZES:
            return size
    measured = _multiply_adds_a_second(device) / _RATE_OF_ONE
    size = min(SIZES, key=lambda size: abs(math.log(size / measured)))
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(str(size))
    return size


def _multiply_adds_a_second(device: Device) -> float:
    """The best of a few runs, which grow until they are long enough to time."""
    busy, resources = shader("busy"), device.resources
    with ExitStack() as borrowed:
        uniform, output = resources.buffer(busy.parameter_bytes, UNIFORM), resources.buffer(16)
        borrowed.callback(resources.release, uniform)
        borrowed.callback(resources.release, output)
        regions = {"p": Region(uniform, 0, uniform.size), "output": Region(output, 0, 16)}
        launch = device.bind(Call(busy, regions, (_WORKGROUPS, 1)))
        rounds, deadline = 1, time.perf_counter() + _MOST_SECONDS
        while True:
            parameters = busy.pack({"rounds": rounds, "factor": -0.5})
            device.write(uniform, np.frombuffer(parameters, np.uint8))
            seconds = min(time_launches(device, [launch] * _RUNS))
            if seconds >= _LONG_ENOUGH or time.perf_counter() > deadline:
                return _WORKGROUPS * WORKGROUP_SIZE * 64 * rounds / max(seconds, 1e-6)
            rounds *= 4
