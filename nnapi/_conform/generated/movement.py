"""Cases for the operators that rearrange elements at fixed positions."""

from nnapi._conform.generated.family import FLOAT32, ONE_OF_EACH_WIDTH, Family, Outputs
from nnapi._conform.generated.samples import SHAPES, Sampler, edge_values
from nnapi._graph.data_types import Shape

family = Family()

_ANY_RANK = ("expand", "pad", "reshape", "reverse", "slice", "tile", "transpose")


def _rearranged(s: Sampler, shape: Shape) -> Outputs:
    """One call of the operator, with arguments that touch every axis."""
    x, axes = s.input(*shape), range(len(shape))
    match s.operator:
        case "expand":
            return s.builder.expand(x, [3 if size == 1 else size for size in shape])
        case "pad":
            before, after = [axis % 2 for axis in axes], [(2, 0, 1)[axis % 3] for axis in axes]
            return s.builder.pad(x, before, after, value=edge_values(s.data_type)[-2].item())
        case "reshape":
            return s.builder.reshape(x, shape[::-1])
        case "reverse":
            return s.builder.reverse(x, axes=axes[::2])
        case "slice":
            starts, sizes = [size // 3 for size in shape], [size - size // 3 for size in shape]
            return s.builder.slice(x, starts, sizes, strides=[1 + axis % 3 for axis in axes])
        case "tile":
            return s.builder.tile(x, [(2, 1, 3, 1)[axis % 4] for axis in axes])
    return s.builder.transpose(x, permutation=[*axes[1::2], *axes[::2][::-1]])


@family.add(*_ANY_RANK)
def odd_sizes(s: Sampler) -> Outputs:
    return _rearranged(s, (5, 1, 7, 3))


@family.add(*_ANY_RANK, types=FLOAT32, rank=(0, 1, 6, 8))
def low_and_high_ranks(s: Sampler, rank: int) -> Outputs:
    return _rearranged(s, SHAPES[rank])


@family.add(*_ANY_RANK, types=("uint8", "float32"))
def across_tiles_and_threads(s: Sampler) -> Outputs:
    return _rearranged(s, (67, 1, 35, 33))


@family.add("transpose", types=ONE_OF_EACH_WIDTH)
def large_matrix(s: Sampler) -> Outputs:
    return s.builder.transpose(s.input(259, 131))


@family.add("pad", types=ONE_OF_EACH_WIDTH, mode=("edge", "reflection"))
def from_the_border(s: Sampler, mode: str) -> Outputs:
    x = s.input(3, 4, 5)
    widest = 7 if mode == "edge" else 2
    return [
        s.call(x, [widest, 0, 4], [1, 3, widest], mode=mode),
        s.call(x, [1, widest, 0], [widest, 0, 0], mode=mode),
    ]


@family.add("concat", also_variable=True)
def uneven_parts(s: Sampler) -> Outputs:
    x = s.input(3, 5)
    return [s.call([x, s.weight(3, 1), x, s.input(3, 2)], 1), s.call([s.weight(1, 5), x], 0)]


@family.add("split")
def equal_and_uneven_parts(s: Sampler) -> Outputs:
    x = s.input(3, 7, 3)
    split = s.builder.split
    return [*split(x, [1, 4, 2], axis=1), *split(x, 3, axis=2), *split(x, 1)]


@family.add("split", types=FLOAT32, rank=(1, 8))
def and_concat_in_reverse(s: Sampler, rank: int) -> Outputs:
    parts = s.builder.split(s.input(*SHAPES[rank]), [1, SHAPES[rank][-1] - 1], axis=rank - 1)
    return s.builder.concat(parts[::-1], rank - 1)


@family.add("triangular")
def both_triangles(s: Sampler) -> Outputs:
    x = s.given(s.edges((2, 5, 7)))
    return [s.call(x, diagonal=-1), s.call(x, upper=False, diagonal=2)]


@family.add("triangular", types=FLOAT32, diagonal=(-(2**31), 0, 2**31 - 1))
def at_rank_8(s: Sampler, diagonal: int) -> Outputs:
    x = s.input(*SHAPES[8][::-1])
    return [s.call(x, upper=upper, diagonal=diagonal) for upper in (True, False)]
