"""The table of WebNN's operators, by the name of the builder's method."""

from nnapi._graph.operators import (
    elementwise,
    indexing,
    matrices,
    movement,
    recurrent,
    reductions,
    windows,
)
from nnapi._graph.operators.definition import Operator

_FAMILIES = (elementwise, indexing, matrices, movement, recurrent, reductions, windows)

OPERATORS: dict[str, Operator] = dict(
    sorted(entry for family in _FAMILIES for entry in family.OPERATORS.items())
)

# Also the extensions that only the importer records. In WebNN's operators, a scatter that adds
# would take quadratic memory.
NODE_OPERATORS = {**OPERATORS, "scatter_reduce": indexing.SCATTER_REDUCE}
