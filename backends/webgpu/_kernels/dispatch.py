"""One launch of one shader."""

from collections.abc import Mapping
from dataclasses import dataclass

from nnapi._compiler.program import Conv, Pool, Step
from nnapi._compiler.view import View
from nnapi._errors import NotSupportedError
from nnapi._graph.graph import describe_nodes
from nnapi._util.rounding import ceil_div
from nnapi.backends.webgpu._limits import WORKGROUP_SIZE
from nnapi.backends.webgpu._shaders import Parameters, Shader

_MAX_POSITION = 2**31 - 1  # shaders place windows in i32
_SMALL_INDICES = (1 << 20) - 64  # with room for the spare workgroups of a grid


@dataclass(frozen=True, eq=False, kw_only=True)
class Dispatch(Step):
    shader: Shader
    reads: Mapping[str, View | None]  # by the names in the shader; None where one goes unused
    parameters: Parameters
    workgroups: int
    detail: str = ""  # for a profile
    operations: int = 0
    converts: bool = False  # whether it only turns a whole buffer from float16 to float32, or back

    @property
    def inputs(self) -> tuple[View, ...]:
        return tuple([view for view in self.reads.values() if view is not None])

    @property
    def flops(self) -> int:
        return self.operations

    @property
    def kernel(self) -> str:
        return f"{self.shader.name} {self.detail}".strip()


def workgroups_for(invocations: int) -> int:
    return ceil_div(invocations, WORKGROUP_SIZE)


def are_small(*counts: int) -> bool:
    """Whether indices below these may take the short way of division.wgsl."""
    return max(counts) <= _SMALL_INDICES


def starts_quads(view: View) -> bool:
    """Whether the last axis is contiguous, and each run along it starts at a multiple of four."""
    outer = zip(view.shape[:-1], view.strides[:-1], strict=True)
    is_aligned = view.offset % 4 == 0 and all(n == 1 or stride % 4 == 0 for n, stride in outer)
    return is_aligned and (view.strides[-1] == 1 or view.shape[-1] == 1)


def is_quads(*views: View | None) -> bool:
    """Whether the views can be moved four elements at a time along their last axis."""
    return all(view is None or (starts_quads(view) and view.shape[-1] % 4 == 0) for view in views)


def window_parameters(step: Conv | Pool, window: tuple[int, ...]) -> Parameters:
    strided = step.input if isinstance(step, Conv) and step.transposed else step.output
    for axis, size in enumerate(strided.shape[1:3]):
        reach = (window[axis] - 1) * step.dilations[axis] + abs(step.padding[axis])
        if (size - 1) * step.strides[axis] + reach > _MAX_POSITION:
            raise NotSupportedError(
                f"{describe_nodes(step.nodes)}: on webgpu, strides, dilations and padding may "
                f"reach at most {_MAX_POSITION:,} elements along an axis"
            )
    return {
        "input_size": step.input.shape[1:3],
        "output_size": step.output.shape[1:3],
        "window": window,
        "strides": step.strides,
        "dilations": step.dilations,
        "padding": step.padding,
        "channels": step.input.shape[3],
    }
