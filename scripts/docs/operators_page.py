"""The operator reference, from the builder's methods and the operator table."""

import inspect
import textwrap
from collections import defaultdict
from collections.abc import Iterator

from nnapi import MLGraphBuilder
from nnapi._graph.data_types import DATA_TYPES, FLOAT_TYPES
from nnapi._graph.operators import OPERATORS
from nnapi._graph.operators.idl import idl_name, signature

FAMILIES = {
    "elementwise": "Element-wise",
    "activations": "Activations",
    "linear_algebra": "Matrix products",
    "windows": "Convolution, pooling and resizing",
    "normalizations": "Normalization",
    "reductions": "Reductions",
    "movement": "Shapes and indexing",
    "recurrent": "Recurrent",
}
KINDS = {
    "boolean": "`True` or `False`",
    "integer": "An integer",
    "integers": "Integers",
    "integerOrIntegers": "An integer, or integers",
    "double": "A number",
    "doubles": "Numbers",
    "number": "A number, cast to the input's type",
    "string": "A string",
    "strings": "Strings",
}
INTRODUCTION = f"""\
# Operators

<!-- Written by scripts/docs/generate.py. Edit the builder's docstrings, not this page. -->

These are WebNN's {len(OPERATORS)} operators, as methods of the [builder](api.md#mlgraphbuilder).
Every backend runs all of them, with the data types and ranks given here.
`context.op_support_limits()` gives those as data, and [Conformance](conformance.md) shows how they
are tested.

- Each method also takes `label=`, a name that errors, profiles and diffs show.
- **Floats** are {" and ".join(FLOAT_TYPES)}. **Any type** is one of {", ".join(DATA_TYPES)}.
- Where WebNN leaves a result open, such as that of dividing an integer by 0, see
  [what nnapi gives](conformance.md#what-webnn-leaves-open).
"""


def operators_page() -> str:
    families = defaultdict(list)
    for name in OPERATORS:
        module = getattr(MLGraphBuilder, name).__module__.rpartition(".")[2]
        families[FAMILIES[module]].append(name)
    lines = [INTRODUCTION, "| Family | Operators |", "| --- | --- |"]
    for title in FAMILIES.values():
        lines.append(f"| {title} | {', '.join(f'[{it}](#{it})' for it in families[title])} |")
    for title in FAMILIES.values():
        lines += ["", f"## {title}"]
        lines += [line for name in families[title] for line in _section(name)]
    return "\n".join([*lines, ""])


def _section(name: str) -> Iterator[str]:
    method = getattr(MLGraphBuilder, name)
    yield from ("", f"### {name}", "", "```py", _call(name), "```", "")
    yield inspect.getdoc(method) + (f" In JavaScript, `{idl_name(name)}`." if "_" in name else "")
    yield from ("", "| Name | Value |", "| --- | --- |")
    for value, names in _arguments(name).items():
        yield f"| {', '.join(names)} | {value} |"


def _call(name: str) -> str:
    """The signature without its annotations, which the table replaces, or the common `label`."""
    parts = []
    for it in inspect.signature(getattr(MLGraphBuilder, name)).parameters.values():
        if it.name in ("self", "label"):
            continue
        if it.kind is it.KEYWORD_ONLY and "*" not in parts:
            parts.append("*")
        default = repr(it.default).replace("'", '"')
        parts.append(it.name if it.default is it.empty else f"{it.name}={default}")
    result = " -> list" if signature(name).returns_list else ""
    unbreakable = ", ".join(part.replace(" ", "\0") for part in parts)
    wrapped = textwrap.fill(f"{name}({unbreakable}){result}", 88, subsequent_indent="    ")
    return wrapped.replace("\0", " ")


def _arguments(name: str) -> dict[str, list[str]]:
    """What may be given or comes out, and the names to which each description applies."""
    operator, idl = OPERATORS[name], signature(name)
    alike = defaultdict(list)
    for role, accepts in {**operator.operands, **operator.outputs}.items():
        low, high = accepts.min_rank, accepts.max_rank
        types = ", ".join(accepts.data_types).replace(", ".join(FLOAT_TYPES), "Floats")
        ranks = f"rank {low} to {high}" if low < high else f"rank {low}"
        value = f"{'Any type' if accepts.data_types == DATA_TYPES else types}; {ranks}"
        alike[value].append(f"`{role}`" if role in operator.operands else role)
    for option in (*idl.positional, *idl.options):
        if option.name in operator.options:
            alike[KINDS[option.kind]].append(f"`{option.name}`")
    return alike
