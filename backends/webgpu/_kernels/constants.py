"""Constants that a kernel reads in a layout of its own."""

from collections.abc import Sequence
from dataclasses import dataclass

from nnapi._compiler.view import Buffer, View, dense_strides
from nnapi._graph.constant import Constant
from nnapi._util.rounding import ceil_div
from nnapi.backends._packing import Copy, Packing
from nnapi.backends.webgpu._limits import padded


@dataclass(eq=False, slots=True, kw_only=True)
class PackedBuffer(Buffer):
    """It must not be packed again, since a plan's packings copy from the program's constants."""

    packing: Packing


def packed(shape: Sequence[int], copies: Sequence[Copy]) -> View:
    """A new constant of that shape: zeros, but for the copies."""
    packing = Packing(copies[0].source.data_type, tuple(shape), tuple(copies))
    constant = Constant(packing.key, packing.array)
    return View.of(PackedBuffer(packing.data_type, packing.size, constant, packing=packing), shape)


def side_by_side(
    matrices: Sequence[View], together: int = 1, scales: Sequence[float] = (), height: int = 0
) -> View:
    """From `[b0, b1, rows, columns]` each, to `[b0, b1, rows / together, all columns, together]`.

    Zeros fill the last group of rows and any more up to `height`. Columns are padded to quads.
    """
    *batches, rows, _ = matrices[0].shape
    columns = padded(sum(matrix.shape[3] for matrix in matrices), 4)
    shape = (*batches, ceil_div(max(rows, height), together), columns, together)
    strides = dense_strides(shape)
    groups, rest = divmod(rows, together)
    copies, start = [], 0
    for number, matrix in enumerate(matrices):
        scale = scales[number] if scales else 1.0
        if groups:
            copies.append(Copy(_grouped(matrix, 0, groups, together), strides, start, scale))
        if rest:
            last = _grouped(matrix, rows - rest, 1, rest)
            copies.append(Copy(last, strides, start + groups * strides[2], scale))
        start += matrix.shape[3] * together
    return packed(shape, copies)


def _grouped(matrix: View, first_row: int, groups: int, together: int) -> View:
    *batch_strides, down, across = matrix.strides
    shape = (*matrix.shape[:2], groups, matrix.shape[3], together)
    strides = (*batch_strides, down * together, across, down)
    # Strides that mean nothing must not tell one packing's key from another's.
    strides = tuple([stride * (size > 1) for size, stride in zip(shape, strides, strict=True)])
    return View(matrix.buffer, shape, strides, matrix.offset + first_row * down)
