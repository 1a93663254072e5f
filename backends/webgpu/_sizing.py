"""How large a GPU is, which WebGPU does not say and the choice of tiles depends on.

It is measured once for each adapter, in an H100's multiprocessors, and kept in the user's cache.
"""

import hashlib
import math
import os
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import platformdirs

from nnapi.backends.webgpu._device import Call, Device, Region
from nnapi.backends.webgpu._limits import DEFAULT_LIMITS, WORKGROUP_SIZE
from nnapi.backends.webgpu._resources import UNIFORM
from nnapi.backends.webgpu._shaders import shader

SETTING = "NNAPI_GPU_PROCESSORS"
SIZES = (4, 8, 16, 33, 66, 132, 264)  # far apart, so that noise seldom changes the choice
_RATE_OF_ONE = 2.2e11  # multiply-adds a second
_WORKGROUPS = 4096
_LONG_ENOUGH = 0.002  # seconds, beside which a round trip is short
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
    path = Path(platformdirs.user_cache_dir("nnapi"), f"gpu-size-1-{name}")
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
        best, rounds, repeats = 0.0, 1, 0
        deadline = time.perf_counter() + _MOST_SECONDS
        while not best or (repeats < 4 and time.perf_counter() < deadline):
            parameters = busy.pack({"rounds": rounds, "factor": -0.5})
            device.write(uniform, np.frombuffer(parameters, np.uint8))
            started = time.perf_counter()
            device.submit(device.encode(launches=[launch]))
            device.read(output, np.empty(1, np.float32))
            seconds = time.perf_counter() - started
            best = max(best, _WORKGROUPS * WORKGROUP_SIZE * 64 * rounds / seconds)
            is_short = seconds < _LONG_ENOUGH
            rounds, repeats = (4 * rounds, 0) if is_short else (rounds, repeats + 1)
        return best
