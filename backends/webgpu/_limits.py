"""The limits of a device that decide how a program is cut into dispatches."""

from typing import TYPE_CHECKING, NamedTuple

from nnapi._graph.data_types import ITEM_SIZES
from nnapi._util.rounding import ceil_div

if TYPE_CHECKING:  # a device starts to open before the compiler is imported
    from nnapi._compiler.view import View

WORKGROUP_SIZE = 128  # of every kernel that does not choose its own
MAX_BINDINGS = 9  # the uniform, and the eight storage buffers that every device allows
MAX_GRID = 65_535
BINDING_ALIGNMENT = 256  # of offsets; no device asks for more
# Mesa's software adapter silently stops an invocation's loops after 65,535 rounds in all.
MAX_LOOP = 8192


def padded(nbytes: int, multiple: int = 16) -> int:
    """Buffers and bindings hold whole vectors, so that a kernel can read the last one."""
    return ceil_div(nbytes, multiple) * multiple


def grid_for(workgroups: int) -> tuple[int, int]:
    """Rows of workgroups, since a dimension holds only so many. The last may have spare ones."""
    rows = ceil_div(workgroups, MAX_GRID)
    return ceil_div(workgroups, rows), rows


class MatrixShape(NamedTuple):
    """A subgroup multiplies `[m, k]` by `[k, n]`: float16 into float32, or int8 into int32."""

    is_integer: bool
    m: int
    n: int
    k: int
    subgroup_size: int
    size_varies: bool = False  # so that a shader must ask for that size

    def __str__(self) -> str:
        return f"{'int8' if self.is_integer else 'float16'} {self.m}x{self.n}x{self.k}"


class Limits(NamedTuple):
    buffer_bytes: int
    binding_bytes: int
    workgroup_bytes: int
    is_software: bool
    matrix_shapes: tuple[MatrixShape, ...] = ()
    processors: int = 132  # how large the GPU is, in an H100's multiprocessors
    has_subgroups: bool = False
    has_float16: bool = False

    def window(self, view: "View") -> range:
        """The bytes to bind for a view: its whole buffer if that is allowed."""
        if padded(view.buffer.nbytes) <= self.binding_bytes:
            return range(padded(view.buffer.nbytes))
        span, item_size = view.span, ITEM_SIZES[view.data_type]
        start = span.start * item_size
        return range(start - start % BINDING_ALIGNMENT, padded(span.stop * item_size))

    def can_bind(self, view: "View") -> bool:
        return len(self.window(view)) <= self.binding_bytes


# What WebGPU promises of every device. No kernel needs more than its other default limits either:
# 8 storage buffers, and 256 invocations.
DEFAULT_LIMITS = Limits(
    buffer_bytes=256 << 20, binding_bytes=128 << 20, workgroup_bytes=16 << 10, is_software=False
)
