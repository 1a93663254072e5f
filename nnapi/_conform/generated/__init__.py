"""Our own cases, for every operator and data type, judged by the oracle."""

from nnapi._conform.case import GraphCase
from nnapi._conform.generated import (
    attention,
    chains,
    conversions,
    elementwise,
    indexing,
    movement,
    narrow_weights,
    products,
    recurrent,
    reductions,
    windows,
)

_FAMILIES = (
    elementwise,
    conversions,
    movement,
    indexing,
    reductions,
    products,
    windows,
    recurrent,
    chains,
    narrow_weights,
    attention,
)


def own_cases() -> list[GraphCase]:
    return [case for module in _FAMILIES for case in module.family.cases]
