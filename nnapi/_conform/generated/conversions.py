"""Cases for casts and quantization."""

import numpy as np

from nnapi._conform.generated.family import FLOAT32, Family, Outputs
from nnapi._conform.generated.samples import Sampler, edge_values
from nnapi._graph.data_types import DATA_TYPES, FLOAT_TYPES

family = Family()

_QUANTIZED = ("int8", "uint8", "int32", "uint32", "int4", "uint4")
_BLOCKS = {
    "tensor": (1, 1, 1),
    "axis": (1, 6, 1),
    "rows in blocks": (4, 6, 2),
    "blocks on every axis": (2, 3, 5),
}
# Each is just past a tie of float16 or float32, on which rounding twice would land.
_PAST_TIES = (2049, 2051, 65519, 65520, 2**24 + 3, 2**60 + 2**36 + 1, 2**63 + 2**39 + 1)


@family.add("cast")
def edge_values_to_every_type(s: Sampler) -> Outputs:
    values = [*edge_values(s.data_type), *s.array([20], spread=100)]
    if s.is_float:
        limits = np.exp2([7, 8, 15] if s.data_type == "float16" else [7, 8, 31, 32, 63, 64, 100])
        limits = np.concatenate([limits, -limits]).astype(s.data_type)
        values += [*limits, *np.nextafter(limits, -limits), -0.9, 255.9, 2**-25, 3 * 2**-25]
    else:
        values += [it for it in _PAST_TIES if it <= np.iinfo(s.data_type).max]
    x = s.given(values)
    return [s.call(x, target) for target in DATA_TYPES]


@family.add("cast", types=FLOAT32)
def ties_of_float16(s: Sampler) -> Outputs:
    lower = np.arange(0, 0x7BFF, 37, dtype=np.uint16)
    ties = (lower.view(np.float16).astype(np.float32) + (lower + 1).view(np.float16)) / 2
    ties = np.append(ties, np.float32(65520))
    return s.call(s.given([ties, -ties, ties * (1 + 2**-23), ties * (1 - 2**-23)]), "float16")


@family.add("cast", types=("uint32", "int32"))
def ties_of_float32(s: Sampler) -> Outputs:
    """WGSL lets a conversion give either neighbour."""
    powers = np.arange(24, 32 if s.data_type == "uint32" else 31)[:, None]
    ties = 2**powers + np.array([1, 3, 2**24 - 1]) * 2 ** (powers - 24)
    return s.call(s.given([ties - 1, ties, ties + 1]), "float32")


@family.add("cast", types=("float32", "int64"))
def there_and_back(s: Sampler) -> Outputs:
    x = s.given([*edge_values(s.data_type), *s.array([40], spread=100)])
    return [s.call(s.call(x, it), s.data_type) for it in ("float16", "float32", "uint32", "int8")]


@family.add("quantize_linear", target=_QUANTIZED, also_variable=True)
def ties_and_saturation(s: Sampler, target: str) -> Outputs:
    """A scale of 7 shows a multiplication by its reciprocal, which misses the ties."""
    zero_point = s.fixed([3], target)
    quotients = np.arange(-140, 140) + 0.5
    edges = edge_values(s.data_type)
    return [
        s.call(s.given([*quotients * 7, *edges]), s.fixed([7]), zero_point),
        s.call(s.given([*quotients / 2**16, *edges]), s.fixed([2**-16]), zero_point),
    ]


@family.add("quantize_linear", types=FLOAT32, target=("uint8", "int32", "int4"), blocks=_BLOCKS)
def scales_by_block(s: Sampler, target: str, blocks: str) -> Outputs:
    shape = _BLOCKS[blocks]
    zero_point = s.fixed(s.array(shape, target), target)
    return s.call(s.input(4, 6, 10), s.fixed(s.between(0.01, 0.1, shape)), zero_point)


@family.add("dequantize_linear", target=FLOAT_TYPES)
def every_difference_of_edge_values(s: Sampler, target: str) -> Outputs:
    edges = edge_values(s.data_type)
    scale = s.given(np.full((1, edges.size), 0.3), target)
    return s.call(s.given(np.tile(edges[:, None], edges.size)), scale, s.given([edges]))


@family.add(
    "dequantize_linear", types=("int8", "uint32", "uint4"), blocks=_BLOCKS, also_variable=True
)
def blocks_of_scales(s: Sampler, blocks: str) -> Outputs:
    shape = _BLOCKS[blocks]
    scale = s.fixed(s.random.uniform(0.01, 2, shape), "float32")
    return s.call(s.input(4, 6, 10), scale, s.weight(*shape))


@family.add("quantize_linear", types=FLOAT32, rank=(0, 8))
def round_trip(s: Sampler, rank: int) -> Outputs:
    blocks = (2,) * rank
    parameters = s.fixed(s.between(0.01, 0.1, blocks)), s.fixed(s.array(blocks, "int8"), "int8")
    quantized = s.call(s.input(*(4,) * rank), *parameters)
    return [quantized, s.builder.dequantize_linear(quantized, *parameters)]
