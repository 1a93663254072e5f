"""What a graph is lowered to: a list of steps over buffers, which a backend has kernels for.

A view is dense and starts its buffer unless its field says "strided". `Map`, `Gather` and `Scatter`
take every type; other steps meet float16 and 8-bit data only where a field says so. No step reads
a buffer that it writes. Any view that is read may be of a constant.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self, TypeAlias

from nnapi._compiler.expression import Expression, Instruction, flatten
from nnapi._compiler.quantized import Quantization, Quantized
from nnapi._compiler.view import Buffer, View
from nnapi._graph.graph import Node

MAX_MAP_INPUTS = 6  # WebGPU promises only eight storage buffers a shader
MAX_MAP_INSTRUCTIONS = 64
MAX_MAP_RANK = 16  # blockwise quantization and tile split each of eight axes in two

Pair = tuple[int, int]
Weights: TypeAlias = View | Quantized  # a view is float32, or else a float16 constant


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


def _present(*operands: Weights | None) -> tuple[View, ...]:
    groups = [it.views if isinstance(it, Quantized) else (it,) for it in operands if it]
    return tuple([view for group in groups for view in group])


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
class Lookup(Step):
    """float32 `output[c, k] = table[0, 0, k, indices[c]]`: the rows of an embedding.

    The table is stated as a `MatMul`'s `b`, so that one packed copy can serve both.
    """

    table: Weights  # [1, 1, k, n], constant; a view is strided
    indices: View  # [count], int32 in [0, n)

    @property
    def inputs(self) -> tuple[View, ...]:
        return _present(self.table, self.indices)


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


@dataclass(frozen=True, eq=False, kw_only=True)
class Overwrite(Step):
    """`output[o, indices[o, c, i], i] = updates[o, c, i]`, where no indices repeat.

    The output is one of the program's. The rest of it keeps what it held before the run.
    """

    indices: View  # as in Gather
    updates: View  # [outer, count, inner]

    @property
    def inputs(self) -> tuple[View, ...]:
        return (self.indices, self.updates)


@dataclass(frozen=True, eq=False, kw_only=True)
class ScatterReduce(Step):
    """`output = base`, then `output[indices[c], i] = op(output[indices[c], i], updates[c, i])`.

    `op` is as in a map, on float32 or int32. The values of `c` may be taken in any order.
    """

    op: Literal["add", "mul", "max", "min"]
    base: View  # [size, inner]
    indices: View  # [count], int32 in [0, size)
    updates: View  # [count, inner]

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


@dataclass(frozen=True, eq=False, kw_only=True)
class FitRange(Step):
    """The float32 `[scale, zero_point]` with which uint8 codes span a float32 `[size]`.

        low, high = min(0, *input), max(0, *input)
        scale = (high - low) / 255, or 1 where that is 0
        zero_point = round_even(clamp(-low / scale, 0, 255))

    Divisions round correctly. The result is unspecified if an element is not finite.
    """

    input: View

    @property
    def inputs(self) -> tuple[View, ...]:
        return (self.input,)


@dataclass(frozen=True)
class Epilogue:
    """`y = activation(product * scale * factors + bias + residual) * gate`, as `y` is stored.

    The output of an integer product may be int8 or uint8. It gets
    `saturate(round_even(y) + zero_point)`, and the activation is then `none` or `clamp`.
    """

    scale: float = 1.0
    factors: View | None = None  # [last axis of the output]; with float16 weights only
    bias: View | None = None  # likewise shaped
    residual: View | None = None  # the output's shape; strided, with a last stride of 1
    activation: Literal["none", "clamp", "gelu", "silu", "hard_swish"] = "none"
    bounds: tuple[float, float] = (-math.inf, math.inf)  # of the clamp, which keeps NaN
    gate: View | None = None  # laid out as a residual is; no step has both
    zero_point: int = 0


@dataclass(frozen=True, eq=False, kw_only=True)
class Product(Step):
    """Sums of an input `x` times weights `w`, in float32, which a kernel decodes as it goes.

    With a `quantization` it is an integer product. The weights are then int8 codes with one block
    and float32 scales, and the sum is exact, since the compiler has checked that it fits int32:

        product[n] = float32(sum((x_code[k] - x_zero_point) * (code[n, k] - zero_points[n])))
                     * (x_scale * scales[n])
    """

    quantization: Quantization | None = None
    epilogue: Epilogue = field(default_factory=Epilogue)

    @property
    def operands(self) -> tuple[View, Weights]:
        raise NotImplementedError

    def with_weights(self, weights: Weights) -> Self:
        raise NotImplementedError

    @property
    def inputs(self) -> tuple[View, ...]:
        epilogue, parameters = self.epilogue, self.quantization and self.quantization.parameters
        terms = (epilogue.factors, epilogue.bias, epilogue.residual, epilogue.gate)
        return _present(*self.operands, parameters, *terms)


@dataclass(frozen=True, eq=False, kw_only=True)
class MatMul(Product):
    """Batched matrix product, which 1x1 convolutions become too.

    The output `[b0, b1, m, n]` is strided, with a last stride of 1. When `b` is the same for all
    batches they are folded into `m`, if `a`'s strides allow it. They always are for a `Quantized`.

    With `may_quantize`, a kernel may first round each element of `a` to a multiple of
    `max(abs(run)) / 127`, for runs of its choice within a row.
    """

    a: View  # [b0, b1, m, k], strided, with no negative stride
    b: Weights  # [b0, b1, k, n], likewise
    may_quantize: bool = False

    @property
    def operands(self) -> tuple[View, Weights]:
        return self.a, self.b

    def with_weights(self, weights: Weights) -> Self:
        return replace(self, b=weights)

    @property
    def flops(self) -> int:
        return 2 * self.output.size * self.a.shape[3]


@dataclass(frozen=True, eq=False, kw_only=True)
class Conv(Product):
    """Convolution between `[batch, height, width, channels]` tensors.

    Tap `t` of output row `y` reads input row `y * stride + t * dilation - padding`. If
    `transposed`, it reads row `(y + padding - t * dilation) / stride` where that divides. Rows
    outside the input are zeros, whose code is the zero point; columns go likewise. The epilogue's
    residual and gate are dense.
    """

    input: View
    filter: Weights  # [height, width, input channels / groups, output channels]
    groups: int
    strides: Pair
    dilations: Pair
    padding: Pair  # top, left
    transposed: bool = False

    @property
    def operands(self) -> tuple[View, Weights]:
        return self.input, self.filter

    def with_weights(self, weights: Weights) -> Self:
        return replace(self, filter=weights)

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
    """`(x - mean) / sqrt(variance + epsilon) * scale + bias` along each row of `[rows, size]`.

    If not `centred`, the mean is taken as 0, in the variance too. That is RMS norm.
    """

    input: View
    epsilon: float
    scale: View | None = None  # [size]
    bias: View | None = None  # [size]
    centred: bool = True

    @property
    def inputs(self) -> tuple[View, ...]:
        return _present(self.input, self.scale, self.bias)


@dataclass(frozen=True, eq=False, kw_only=True)
class Attention(Step):
    """`softmax(queries @ keys.T * scale + mask) @ values`, with no matrix of scores in memory.

    Every view is float32 and strided, with a last stride of 1 and none that is negative. Query
    head `h` uses key head `h // (heads / key heads)`. Widths are at most 256.

    Where the mask is float32's lowest number or -inf, it is the score, even if the product is not
    finite, and a key at -inf need not be read. With `causal`, query `i` sees only keys
    `j <= i + key count - query count`, of which there is at least one; nor need the others be.
    """

    queries: View  # [batch, heads, query count, width]
    keys: View  # [batch, key heads, key count, width]
    values: View  # [batch, key heads, key count, value width]
    mask: View | None = None  # [batch, heads, query count, key count], often broadcast
    scale: float = 1.0
    causal: bool = False
    zeroes_nan: bool = False  # whether a row of the softmax that is NaN counts as zeros

    @property
    def inputs(self) -> tuple[View, ...]:
        return _present(self.queries, self.keys, self.values, self.mask)

    @property
    def flops(self) -> int:
        return 2 * (self.queries.size + self.output.size) * self.keys.shape[2]


# Whether a backend has a kernel for a step. It is asked about all that `is_basic` is false for.
Takes: TypeAlias = Callable[[Step], bool]


def is_basic(step: Step) -> bool:
    """Whether every backend must take the step. The compiler can do without any other."""
    if isinstance(step, Product):
        weights, epilogue = step.operands[1], step.epilogue
        is_wide = isinstance(weights, View) and weights.data_type == "float32"
        return is_wide and epilogue.activation in ("none", "clamp", "gelu") and not epilogue.gate
    if isinstance(step, Map):
        return all(instruction.op != "quantize" for instruction in step.instructions)
    if isinstance(step, Normalize):
        return step.centred
    return not isinstance(step, Lookup | FitRange | Attention)


@dataclass(frozen=True, eq=False)
class Program:
    """Steps in the order that they run.

    Inputs and outputs are row-major. Each output is a buffer of its own that steps write; later
    steps may read it. An input may go unread.
    """

    inputs: Mapping[str, Buffer]
    steps: tuple[Step, ...]
    outputs: Mapping[str, Buffer]
