"""The operators of object detectors."""

import math
from collections.abc import Iterator

import numpy as np

from nnapi._graph.data_types import Array
from nnapi._onnx.tensor import check_limits

_BLOCK = 192  # boxes that are compared with each other at once


def non_max_suppression(
    boxes: Array,
    scores: Array,
    most: Array | None = None,
    iou_threshold: Array | None = None,
    score_threshold: Array | None = None,
    *,
    center_point_box: int = 0,
) -> Array:
    batch, classes, count = scores.shape
    if boxes.shape != (batch, count, 4):
        raise ValueError(f"boxes of {list(boxes.shape)} do not fit scores of {list(scores.shape)}")
    limit = 0 if most is None else int(most.item())
    overlap = np.float32(0 if iou_threshold is None else iou_threshold.item())
    if not 0 <= overlap <= 1:
        raise ValueError(f"iou_threshold is {overlap}, not from 0 to 1")
    first, second = np.split(boxes.astype(np.float32).transpose(0, 2, 1), 2, axis=1)
    if center_point_box:
        first, second = first - second / np.float32(2), first + second / np.float32(2)
    corners = np.concatenate([np.minimum(first, second), np.maximum(first, second)], axis=1)
    found = [np.empty((0, 3), np.int64)]
    for image, label in np.ndindex(batch, classes) if limit > 0 else ():
        row = scores[image, label]
        passing = (
            np.arange(count)
            if score_threshold is None
            else np.flatnonzero(row > score_threshold.item())
        )
        ranked = passing[np.argsort(-row[passing], kind="stable")]
        kept = ranked[_survivors(corners[image][:, ranked], overlap, limit)]
        found.append(np.stack(np.broadcast_arrays(image, label, kept), axis=1))
    return np.concatenate(found)


def _survivors(corners: Array, overlap: np.float32, limit: int) -> Array:
    """The first `limit` of the ranked boxes that no earlier survivor overlaps."""
    survivors = [np.empty(0, np.intp)]
    for group in _separate_groups(corners):
        kept = group[:0]
        for start in range(0, len(group), _BLOCK):
            block = group[start : start + _BLOCK]
            block = block[~_overlapping(corners[:, kept], corners[:, block], overlap).any(0)]
            beats = np.triu(_overlapping(corners[:, block], corners[:, block], overlap), 1)
            beaten = np.zeros(len(block), bool)
            for box in np.flatnonzero(beats.any(1)).tolist():
                if not beaten[box]:
                    beaten |= beats[box]
            kept = np.concatenate([kept, block[~beaten]])
            if len(kept) >= limit:
                break
        survivors.append(kept)
    return np.sort(np.concatenate(survivors))[:limit]


def _separate_groups(corners: Array) -> Iterator[Array]:
    """Sets of boxes that cannot touch each other. Exporters set the classes apart in this way."""
    order = np.argsort(corners[0])
    gaps = (
        np.flatnonzero(corners[0, order[1:]] >= np.maximum.accumulate(corners[2, order[:-1]])) + 1
    )
    start = 0
    for end in [*gaps.tolist(), len(order)]:
        if end - start >= _BLOCK // 2 or end == len(order):
            yield np.sort(order[start:end])
            start = end


def _overlapping(a: Array, b: Array, threshold: np.float32) -> Array:
    """Whether the intersection over union of each pair is past the threshold."""
    a = a[:, :, None]
    heights, widths = (np.minimum(a[n + 2], b[n + 2]) - np.maximum(a[n], b[n]) for n in (0, 1))
    common = np.maximum(heights, 0) * np.maximum(widths, 0)
    areas = [(it[2] - it[0]) * (it[3] - it[1]) for it in (a, b)]
    return np.asarray(common / (areas[0] + areas[1] - common) > threshold)


def roi_align(
    x: Array,
    rois: Array,
    batch_indices: Array,
    *,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Array:
    """With as many samples in each bin as it has pixels."""
    shift = 0.5 if coordinate_transformation_mode == "half_pixel" else 0
    shape = (len(rois), x.shape[1], output_height, output_width)
    check_limits(shape, "float32")
    result = np.zeros(shape, np.float32)
    corners = rois.astype(np.float32) * np.float32(spatial_scale) - np.float32(shift)
    for pooled, (left, top, right, bottom), image in zip(
        result, corners, batch_indices, strict=True
    ):
        if not 0 <= image < len(x):
            raise ValueError(f"the index {image} is out of range for an axis of size {len(x)}")
        rows, row_weights = _taps(top, bottom, output_height, x.shape[2], not shift)
        columns, column_weights = _taps(left, right, output_width, x.shape[3], not shift)
        if not rows.size or not columns.size:
            continue
        check_limits([x.shape[1], rows.size, max(columns.size, x.shape[3])], "float32")
        lines = x[image][:, rows].astype(np.float32) * row_weights[..., None]
        if mode == "max":
            pooled[:] = (lines[..., columns] * column_weights).max(axis=(2, 4))
        else:
            sums = (lines.sum(2)[..., columns] * column_weights).sum(3)
            pooled[:] = sums / (rows.shape[1] * columns.shape[1] / 4)
    return result.astype(x.dtype)


def _taps(start: float, end: float, bins: int, size: int, is_widened: bool) -> tuple[Array, Array]:
    """For each bin along one axis, the pixels that its samples read, and their weights."""
    step = np.float32(max(end - start, 1) if is_widened else end - start) / np.float32(bins)
    samples = max(math.ceil(step), 0)
    check_limits([bins, samples], "float64")
    offsets = (np.arange(samples, dtype=np.float32) + 0.5) * step / max(samples, 1)
    places = start + np.arange(bins, dtype=np.float32)[:, None] * step + offsets
    inside = (places >= -1) & (places <= size)
    places = np.clip(places, 0, size - 1)
    low = np.floor(places)
    pixels = np.hstack([low, np.minimum(low + 1, size - 1)]).astype(np.intp)
    return pixels, np.hstack([(1 - (places - low)) * inside, (places - low) * inside])
