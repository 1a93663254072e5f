"""How large a GPU is, which WebGPU does not say and the choice of tiles depends on.

It is measured once for each adapter, in an H100's multiprocessors, and kept in the user's cache.
"""

import hashlib
import math
import os
from contextlib import ExitStack, suppress

import numpy as np
import platformdirs

from nnapi.backends.webgpu._device import Device, Region, ShaderCall
from nnapi.backends.webgpu._limits import DEFAULT_LIMITS, WORKGROUP_SIZE
from nnapi.backends.webgpu._profiling import time_launches
from nnapi.backends.webgpu._resources import UNIFORM
from nnapi.backends.webgpu._shaders import shader

SETTING = "NNAPI_GPU_PROCESSORS"
SIZES = (4, 8, 16, 33, 66, 132, 264)  # far apart, so that noise seldom changes the choice
_RATE_OF_ONE = 2.2e11  # multiply-adds a second
_WORKGROUPS = 4096
_RUNS = 8
_FIRST_ROUNDS = 4
_LONG_ENOUGH = 2e-4  # seconds; a longer run would meet other processes' turns on the GPU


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
    """The best of a few short runs, and then of a few that are just long enough to time."""
    busy, resources = shader("busy"), device.resources
    with ExitStack() as borrowed:
        uniform, output = resources.buffer(busy.parameter_bytes, UNIFORM), resources.buffer(16)
        borrowed.callback(resources.release, uniform)
        borrowed.callback(resources.release, output)
        regions = {"p": Region(uniform, 0, uniform.size), "output": Region(output, 0, 16)}
        launch = device.bind(ShaderCall(busy, regions, (_WORKGROUPS, 1)))

        def best_seconds(rounds: int) -> float:
            parameters = busy.pack({"rounds": rounds, "factor": -0.5})
            device.write(uniform, np.frombuffer(parameters, np.uint8))
            return max(min(time_launches(device, [launch] * _RUNS)), 1e-6)

        rounds, seconds = _FIRST_ROUNDS, best_seconds(_FIRST_ROUNDS)
        if seconds < _LONG_ENOUGH:
            rounds *= math.ceil(_LONG_ENOUGH / seconds)
            seconds = best_seconds(rounds)
        return _WORKGROUPS * WORKGROUP_SIZE * 64 * rounds / seconds
