"""Copies the corners of many tensors through one staging buffer, as runs of contiguous bytes."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from nnapi._graph.data_types import Array, Shape, cropped
from nnapi.backends.webgpu._device import Device
from nnapi.backends.webgpu._driver import Copy, Mapper
from nnapi.backends.webgpu._limits import padded
from nnapi.backends.webgpu._resources import DOWNLOAD, UPLOAD
from nnapi.backends.webgpu._tensors import DeviceTensor

_MOST_RUNS = 64  # of a tensor; more would take longer to encode than the whole takes to copy
_BATCH_BYTES = 32 << 20


def write_corners(device: Device, pairs: Sequence[tuple[DeviceTensor, Array]]) -> None:
    parts = []
    for tensor, array in pairs:
        shape = _covering(tensor, array.shape)
        widths = [(0, whole - size) for whole, size in zip(shape, array.shape, strict=True)]
        parts.append((tensor, array if shape == array.shape else np.pad(array, widths)))
    for batch in _batches(parts):
        with _staged(device, batch, UPLOAD) as (mapper, arrays, copies):
            device.transfer(mapper, arrays)
            device.submit(device.encode(copies))


def read_corners(device: Device, pairs: Sequence[tuple[DeviceTensor, Shape]]) -> list[Array]:
    parts = [(it, np.empty(_covering(it, shape), it.value.data_type)) for it, shape in pairs]
    for batch in _batches(parts):
        with _staged(device, batch, DOWNLOAD) as (mapper, arrays, copies):
            device.submit(device.encode(copies))
            device.transfer(mapper, arrays)
    return [
        np.asarray(cropped(array, shape), order="C")
        for (_, array), (_, shape) in zip(parts, pairs, strict=True)
    ]


def _cut_axis(whole: Shape, part: Shape) -> int:
    return next((axis for axis, size in enumerate(part) if size != whole[axis]), 0)


def _covering(tensor: DeviceTensor, corner: Shape) -> Shape:
    """The least that holds the corner, and is a few runs of whole words."""
    whole = tensor.value.shape
    axis = _cut_axis(whole, corner)
    row_bytes = tensor.value.nbytes // math.prod(whole[: axis + 1])
    if row_bytes % 4 or math.prod(whole[:axis]) > _MOST_RUNS:
        return whole
    return (*corner[: axis + 1], *whole[axis + 1 :])


def _batches(
    parts: Sequence[tuple[DeviceTensor, Array]],
) -> Iterator[Sequence[tuple[DeviceTensor, Array]]]:
    count = max(_BATCH_BYTES // max(array.nbytes for _, array in parts), 1)
    return (parts[start : start + count] for start in range(0, len(parts), count))


@contextmanager
def _staged(
    device: Device, parts: Sequence[tuple[DeviceTensor, Array]], usage: int
) -> Iterator[tuple[Mapper, dict[int, Array], list[Copy]]]:
    total = sum(padded(array.nbytes) for _, array in parts)
    size = min(1 << (total - 1).bit_length(), max(total, _BATCH_BYTES))  # few sizes pool well
    mapper, arrays, copies, start = device.mapper(size, usage), {}, [], 0
    try:
        for (value, buffer), array in parts:
            runs = math.prod(value.shape[: _cut_axis(value.shape, array.shape)])
            length, stride = padded(array.nbytes // runs, 4), value.nbytes // runs
            for run in range(runs):
                ends = [(mapper.buffer, start + run * length), (buffer, run * stride)]
                source, target = ends if usage == UPLOAD else ends[::-1]
                copies.append(Copy(*source, *target, length))
            arrays[start] = array
            start += padded(array.nbytes)
        yield mapper, arrays, copies
    finally:
        device.release_mapper(mapper)
