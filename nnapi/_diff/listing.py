"""A graph as the calls of a builder that make it."""

from typing import NamedTuple

from nnapi._graph.data_types import Array
from nnapi._graph.graph import Graph, Node, Value
from nnapi._graph.operators import OPERATORS

_INLINE_ELEMENTS = 6


class Listing(NamedTuple):
    lines: list[str]  # Python that needs `builder`, `constants`, `inf` and `nan`, and sets `graph`
    constants: dict[str, Array]  # those too large to write out


def listing(graph: Graph) -> Listing:
    lines: list[str] = []
    constants: dict[str, Array] = {}
    variables: dict[Value, str] = {}

    def assign(values: tuple[Value, ...], call: str, *, is_list: bool = False) -> None:
        names = ", ".join(variables.setdefault(value, f"t{len(variables)}") for value in values)
        target = f"[{names}]" if is_list else names
        lines.append(f"{target} = builder.{call}  # {', '.join(map(str, values))}")

    def constant(array: Array, data_type: str) -> str:
        if array.size <= _INLINE_ELEMENTS:
            return f"constant({array.ravel().tolist()}, {data_type!r}, shape={array.shape})"
        constants[key := f"c{len(constants)}"] = array
        return f"constant(constants[{key!r}], {data_type!r})"

    for name, value in graph.inputs.items():
        assign((value,), f"input({name!r}, {value.shape}, {value.data_type!r})")
    for node in graph.nodes:
        for value in node.inputs.values():
            if value.constant is not None and value not in variables:
                assign((value,), constant(value.unpacked(value.constant.read()), value.data_type))
        is_list = node.op in ("split", "gru", "lstm", "lstm_cell") or node.op not in OPERATORS
        assign(node.outputs, _call(node, variables), is_list=is_list)
    outputs = ", ".join(f"{name!r}: {variables[value]}" for name, value in graph.outputs.items())
    return Listing([*lines, f"graph = builder.build({{{outputs}}})"], constants)


def _call(node: Node, variables: dict[Value, str]) -> str:
    if node.op not in OPERATORS:  # it is no part of WebNN, so the builder has no method for it
        operands = ", ".join(f"{name!r}: {variables[it]}" for name, it in node.inputs.items())
        return f"_add_node({node.op!r}, {node.label!r}, {{{operands}}}, {dict(node.options)})"
    if node.op == "concat":
        arguments = [f"[{', '.join(variables[value] for value in node.inputs.values())}]"]
    else:
        arguments = [f"{name}={variables[value]}" for name, value in node.inputs.items()]
    options = {**node.options, "label": node.label or None}
    arguments += [f"{name}={it!r}" for name, it in options.items() if it is not None]
    return f"{node.op}({', '.join(arguments)})"
