"""Times each launch of a graph."""

import time
from collections.abc import Iterator, Sequence

import numpy as np

from nnapi.backends.webgpu._device import Device
from nnapi.backends.webgpu._driver import Launch
from nnapi.backends.webgpu._resources import TIMESTAMPS

_LAUNCHES_PER_QUERY_SET = 2048  # a set holds 4,096 timestamps


def time_launches(device: Device, launches: Sequence[Launch]) -> list[float]:
    """Run them in order, and give the seconds that each took."""
    has_timestamps = "timestamp-query" in device.gpu.features
    measure = _by_timestamps if has_timestamps else _by_host_clock
    seconds: list[float] = []
    for first in range(0, len(launches), _LAUNCHES_PER_QUERY_SET):
        seconds.extend(measure(device, launches[first : first + _LAUNCHES_PER_QUERY_SET]))
    return seconds


def _by_timestamps(device: Device, launches: Sequence[Launch]) -> Iterator[float]:
    ticks = np.empty((len(launches), 2), np.int64)
    resolved = device.resources.buffer(ticks.nbytes, TIMESTAMPS)
    try:
        recording = device.driver.record_timed(launches, resolved)
        device.submit([recording])
        device.read(resolved, ticks)
    finally:
        device.resources.release(resolved)
    tick = 1e-9 * device.driver.nanoseconds_per_tick
    return (max(end - start, 0) * tick for start, end in ticks.tolist())


def _by_host_clock(device: Device, launches: Sequence[Launch]) -> Iterator[float]:
    """Each time includes a round trip to the GPU."""
    marker = device.resources.buffer(4)
    try:
        device.read(marker, np.empty(1, np.uint32))
        for launch in launches:
            started = time.perf_counter()
            device.submit(device.encode(launches=[launch]))
            device.read(marker, np.empty(1, np.uint32))
            yield time.perf_counter() - started
    finally:
        device.resources.release(marker)
