"""Writes docs/operators.md: `python tests/support/operator_table.py > docs/operators.md`."""

from collections import defaultdict

from nnapi._graph.data_types import DATA_TYPES, FLOAT_TYPES
from nnapi._graph.operators import OPERATORS

INTRODUCTION = f"""\
# Operators

Every backend runs all {len(OPERATORS)} operators of WebNN, with the data types and ranks below.
`context.op_support_limits()` gives the same table as data, and
[conformance.md](conformance.md) shows how it is tested.

**Any** is {", ".join(DATA_TYPES)}. **Floats** are {" and ".join(FLOAT_TYPES)}.
Options are the builder's arguments that are not operands, apart from `label`.

<!-- Generated: python tests/support/operator_table.py > docs/operators.md -->

| Operator | Operands and outputs | Data types | Ranks | Options |
| --- | --- | --- | --- | --- |"""


def _types(data_types):
    if data_types == DATA_TYPES:
        return "any"
    return ", ".join(data_types).replace(", ".join(FLOAT_TYPES), "floats")


def _rows(name, operator):
    alike = defaultdict(list)
    for role, accepts in {**operator.operands, **operator.outputs}.items():
        low, high = accepts.min_rank, accepts.max_rank
        alike[_types(accepts.data_types), f"{low} to {high}" if low < high else low].append(role)
    title, options = f"`{name}`", ", ".join(operator.options)
    for (types, ranks), roles in alike.items():
        yield f"| {title} | {', '.join(roles)} | {types} | {ranks} | {options} |"
        title = options = ""


def operator_table():
    rows = (row for name, operator in OPERATORS.items() for row in _rows(name, operator))
    return "\n".join([INTRODUCTION, *rows, ""])


if __name__ == "__main__":
    print(operator_table(), end="")
