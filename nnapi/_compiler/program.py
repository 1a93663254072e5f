"""What a graph is lowered to: a list of steps over buffers, which a backend has kernels for.

A view is dense and starts its buffer unless its field says "strided". Only `Map`, `Gather` and
`Scatter` meet float16 and 8-bit data. No step reads a buffer that it writes. Any view that is
read may be of a constant.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from nnapi._compiler.expression import Expression, Instruction, flatten
from nnapi._compiler.view import Buffer, View
from nnapi._graph.graph import Node

MAX_MAP_INPUTS = 6  # WebGPU promises only eight storage buffers a shader
MAX_MAP_INSTRUCTIONS = 64
MAX_MAP_RANK = 16  # blockwise quantization and tile split each of eight axes in two

Pair = tuple[int, int]


@dataclass(frozen=True, eq=False, kw_only=True)
class Step:
    """One kernel launch. A backend's own passes may add subclasses."""

    output: View
    nodes: tuple[Node, ...] = ()  # the graph's nodes whose work this step does

    @property
    def inputs(self) -> tuple[View, ...]:
        raise NotImplementedError

    @property
    def flops(self) -> int:
        """Multiplications and additions, for the steps that they dominate."""
        return 0


def _present(*views: View | None) -> tuple[View, ...]:
    return tuple([view for view in views if view is not None])


@dataclass(frozen=True, eq=False, kw_only=True)
class Map(Step):
    """`output[i] = expression(inputs[i])`, over strided views of one shape.

    Axes are coalesced and in the output's memory order. The output is strided too, with positive
    strides: concat and pad are several maps that each fill a part of one buffer. A map with no
    inputs is a fill.
    """

    expression: Expression

    @cached_property
    def _flattened(self) -> tuple[tuple[View, ...], tuple[Instruction, ...]]:
        return flatten(self.expression)

    @property
    def inputs(self) -> tuple[View, ...]:
        return self._flattened[0]

    @property
    def instructions(self) -> tuple[Instruction, ...]:
        return self._flattened[1]

    @property
    def is_copy(self) -> bool:
        """Whether the step only moves elements, so that their bits can be moved as they are."""
        return self.expression.op == "load" and self.inputs[0].data_type == self.output.data_type


@dataclass(frozen=True, eq=False, kw_only=True)
class Gather(Step):
    """`output[o, c, i] = table[o, indices[o, c, i], i]`."""

    table: View  # [outer, size, inner]
    indices: View  # [outer, count, inner], strided, often broadcast; int32 in [0, size)

    @property
    def inputs(self) -> tuple[View, ...]:
        return (self.table, self.indices)


@dataclass(frozen=True, eq=False, kw_only=True)
class Scatter(Step):
    """`output = base`, then `output[o, indices[o, c, i], i] = updates[o, c, i]`.

    Where indices repeat, the highest `c` wins.
    """

    base: View  # [outer, size, inner]
    indices: View  # as in Gather
    updates: View  # [outer, count, inner]

    @property
    def inputs(self) -> tuple[View, ...]:
        return (self.base, self.indices, self.updates)


ReduceKind = Literal["sum", "mean", "product", "max", "min", "arg_max", "arg_min"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Reduce(Step):
    """From `[outer, size, inner]` to `[outer, inner]`.

    `mean` is float32 only. `max` and `min` give NaN if they meet one. The `arg` kinds write the
    int32 position of the first NaN, or else of the first extreme value.
    """

    kind: ReduceKind
    input: View

    @property
    def inputs(self) -> tuple[View, ...]:
        return (self.input,)


@dataclass(frozen=True, eq=False, kw_only=True)
class Scan(Step):
    """Running sums along the middle axis of `[outer, size, inner]`."""

    input: View
    exclusive: bool
    reversed: bool

    @property
    def inputs(self) -> tuple[View, ...]:
        return (self.input,)


@dataclass(frozen=True)
class Epilogue:
    """`activation(product * scale + bias + residual)`, applied as the result is stored."""

    scale: float = 1.0
    bias: View | None = None  # [last axis of the output]
    residual: View | None = None  # the output's shape; strided, with a last stride of 1
    activation: Literal["none", "clamp", "gelu"] = "none"
    bounds: tuple[float, float] = (-math.inf, math.inf)  # of the clamp, which keeps NaN


@dataclass(frozen=True, eq=False, kw_only=True)
class MatMul(Step):
    """Batched float32 matrix product, which 1x1 convolutions become too.

    The output `[b0, b1, m, n]` is strided, with a last stride of 1. When `b` is the same for all
    batches they are folded into `m`, if `a`'s strides allow it.
    """

    a: View  # [b0, b1, m, k], strided, with no negative stride
    b: View  # [b0, b1, k, n], likewise
    epilogue: Epilogue = field(default_factory=Epilogue)

    @property
    def inputs(self) -> tuple[View, ...]:
        return _present(self.a, self.b, self.epilogue.bias, self.epilogue.residual)

    @property
    def flops(self) -> int:
        return 2 * self.output.size * self.a.shape[3]


@dataclass(frozen=True, eq=False, kw_only=True)
class Conv(Step):
    """float32 convolution between `[batch, height, width, channels]` tensors.

    Tap `t` of output row `y` reads input row `y * stride + t * dilation - padding`. If
    `transposed`, it reads row `(y + padding - t * dilation) / stride` where that divides. Rows
    outside the input are zeros; columns go likewise. The epilogue's residual is dense.
    """

    input: View
    filter: View  # [height, width, input channels / groups, output channels]
    groups: int
    strides: Pair
    dilations: Pair
    padding: Pair  # top, left
    transposed: bool = False
    epilogue: Epilogue = field(default_factory=Epilogue)

    @property
    def inputs(self) -> tuple[View, ...]:
        return _present(self.input, self.filter, self.epilogue.bias, self.epilogue.residual)

    @property
    def flops(self) -> int:
        return 2 * self.output.size * math.prod(self.filter.shape[:3])


@dataclass(frozen=True, eq=False, kw_only=True)
class Pool(Step):
    """Windows over `[batch, height, width, channels]`, placed as a convolution's are.

    Only elements inside the input count, and a window with none gives 0. `max` takes every
    compute type and keeps NaN; the other kinds are float32.
    """

    kind: Literal["max", "mean", "sum"]
    input: View
    window: Pair
    strides: Pair
    dilations: Pair
    padding: Pair  # top, left

    @property
    def inputs(self) -> tuple[View, ...]:
        return (self.input,)


@dataclass(frozen=True, eq=False, kw_only=True)
class Softmax(Step):
    """`exp(x - max) / sum` along each row of float32 `[rows, size]`."""

    input: View

    @property
    def inputs(self) -> tuple[View, ...]:
        return (self.input,)


@dataclass(frozen=True, eq=False, kw_only=True)
class Normalize(Step):
    """`(x - mean) / sqrt(variance + epsilon) * scale + bias` along each row of `[rows, size]`."""

    input: View
    epsilon: float
    scale: View | None = None  # [size]
    bias: View | None = None  # [size]

    @property
    def inputs(self) -> tuple[View, ...]:
        return _present(self.input, self.scale, self.bias)


@dataclass(frozen=True, eq=False)
class Program:
    """Steps in the order that they run.

    Inputs and outputs are row-major. Each output is a buffer of its own that steps write; later
    steps may read it. An input may go unread.
    """

    inputs: Mapping[str, Buffer]
    steps: tuple[Step, ...]
    outputs: Mapping[str, Buffer]
