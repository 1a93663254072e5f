"""Cases for matrix products, at sizes that reach the tuned kernels and their ragged edges."""

from nnapi._conform.generated.family import FLOAT32, Family, Outputs
from nnapi._conform.generated.samples import Sampler
from nnapi._graph.data_types import Shape

family = Family()

# Rows, inner size and columns.
_RAGGED = [(1, 1, 1), (5, 3, 13), (67, 131, 77), (1, 515, 259)]
_LARGER = [(64, 64, 64), (131, 17, 259), (33, 1031, 25), (3, 256, 384), (257, 67, 1), (1, 384, 512)]
_BATCHES = [((3,), (3,)), ((2, 3), ()), ((), (5,)), ((2, 1, 2, 1, 2, 1), (3, 1, 2, 2, 1))]


@family.add("matmul", types=FLOAT32, also_variable=True, sizes=_LARGER)
@family.add("matmul", also_variable=True, sizes=_RAGGED)
def across_tiles(s: Sampler, sizes: Shape) -> Outputs:
    rows, inner, columns = sizes
    return s.input(rows, inner) @ s.weight(inner, columns, terms=inner)


@family.add("matmul", types=FLOAT32, also_variable=True, batches=_BATCHES)
def broadcast_batches(s: Sampler, batches: tuple[Shape, Shape]) -> Outputs:
    return s.input(*batches[0], 9, 21) @ s.weight(*batches[1], 21, 14, terms=21)


@family.add("matmul", types=FLOAT32)
def constant_on_the_left(s: Sampler) -> Outputs:
    return s.weight(37, 41, terms=41) @ s.input(2, 41, 29)


@family.add("matmul", types=FLOAT32, also_variable=True)
def nan_stays_in_its_row(s: Sampler) -> Outputs:
    """Reading past the end of a row and multiplying by padding would spread it."""
    a = s.array((9, 13))
    a[4, 0], a[7, 12] = float("nan"), float("inf")
    return s.given(a) @ s.weight(13, 11)


@family.add(
    "gemm", types=FLOAT32, also_variable=True, a_transpose=(False, True), b_transpose=(False, True)
)
def transposed_operands(s: Sampler, a_transpose: bool, b_transpose: bool) -> Outputs:
    a = s.input(*(37, 70)[:: -1 if a_transpose else 1])
    b = s.weight(*(70, 51)[:: -1 if b_transpose else 1], terms=70)
    return s.builder.gemm(a, b, c=s.weight(51), a_transpose=a_transpose, b_transpose=b_transpose)


@family.add("gemm", also_variable=True, c=[(), (19, 1), (19, 27)])
def scaled_with_a_broadcast_addend(s: Sampler, c: Shape) -> Outputs:
    a, b = s.input(19, 33), s.weight(33, 27, terms=33)
    return s.builder.gemm(a, b, c=s.weight(*c), alpha=-0.3, beta=1.7)
