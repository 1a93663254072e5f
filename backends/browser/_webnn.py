"""A graph as JavaScript that builds it with WebNN: for people to read, and for runtime/webnn.js."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from nnapi._compiler.view import Buffer
from nnapi._graph.data_types import DATA_TYPES
from nnapi._graph.graph import Graph, Node, Value
from nnapi._graph.operators.idl import Parameter, idl_name, signature
from nnapi.backends.browser._wire import Identify, Json

_HEADER = """\
/**
 * @param {MLGraphBuilder} builder
 * @param {Uint8Array[]} weights
 * @returns {Record<string, MLOperand>} the outputs, for `builder.build`
 */
export function defineGraph(builder, weights) {
"""
_RESERVED = """
    Infinity NaN Number arguments await break builder case catch class const continue debugger
    default delete do else enum eval export extends false finally for function if implements import
    in instanceof interface let new null package private protected public return static super switch
    this throw true try typeof undefined var void weights while with yield
"""
_LONGEST_NAME = 60

# Options are left out when they have a value that is the default wherever they occur.
_DEFAULTS: Mapping[str, Any] = {
    **dict.fromkeys(("a_transpose", "b_transpose", "exclusive", "keep_dimensions"), False),
    **dict.fromkeys(("return_sequence", "reversed"), False),
    **dict.fromkeys(("dilations", "strides"), (1, 1)),
    **dict.fromkeys(("input_layout", "layout"), "nchw"),
    "filter_layout": "oihw",
    "groups": 1,
    "output_padding": (0, 0),
    "output_shape_rounding": "floor",
    "padding": (0, 0, 0, 0),
    "scales": (1, 1),
}


def describe_graph(graph: Graph, identify: Identify) -> Json:
    """The plan for the WebNN runner: a module's source, and the ids of the weights it takes."""
    writer = _Writer()
    for name, value in graph.inputs.items():
        writer.declare([value], name, f"builder.input({json.dumps(name)}, {_descriptor(value)})")
    for node in graph.nodes:
        writer.add_node(node)
    outputs = _object((name, writer.names[value]) for name, value in graph.outputs.items())
    body = "".join(f"  {line}\n" for line in [*writer.lines, f"return {outputs};"])
    return {
        "source": f"{_HEADER}{body}}}\n",
        "weights": [identify(buffer) for buffer in writer.weights],
        "inputs": _named_descriptors(graph.inputs),
        "outputs": _named_descriptors(graph.outputs),
    }


class _Writer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.names: dict[Value, str] = {}
        self.weights: list[Buffer] = []
        self._taken = set(_RESERVED.split())
        self._numbered: Counter[str] = Counter()

    def declare(
        self, values: Iterable[Value], hint: str, expression: str, *, is_list: bool = False
    ) -> None:
        names = ", ".join(self.names.setdefault(it, self._new_name(hint)) for it in values)
        self.lines.append(f"const {f'[{names}]' if is_list else names} = {expression};")

    def add_node(self, node: Node) -> None:
        hint = node.label or node.op
        for role, value in node.inputs.items():
            if value not in self.names:
                self.declare([value], f"{hint} {role}", self._constant(value))
        positional, options, returns_list = signature(node.op)
        arguments = [self._argument(node, parameter) for parameter in positional]
        given = [(idl_name(it.name), self._argument(node, it)) for it in options if _sets(node, it)]
        given += [("label", json.dumps(node.label))] if node.label else []
        arguments += [_object(given)] if given else []
        call = f"builder.{idl_name(node.op)}({', '.join(arguments)})"
        self.declare(node.outputs, hint, call, is_list=returns_list)

    def _constant(self, value: Value) -> str:
        assert value.constant is not None
        if not value.shape and value.data_type in DATA_TYPES:
            number = _number(value.constant.read().item())
            return f"builder.constant({json.dumps(value.data_type)}, {number})"
        stored = value.stored
        self.weights.append(Buffer(stored.data_type, stored.size, value.constant))
        return f"builder.constant({_descriptor(value)}, weights[{len(self.weights) - 1}])"

    def _argument(self, node: Node, parameter: Parameter) -> str:
        if parameter.kind == "operands":
            return f"[{', '.join(self.names[value] for value in node.inputs.values())}]"
        if parameter.kind == "operand":
            return self.names[node.inputs[parameter.name]]
        option = node.options[parameter.name]
        if parameter.kind == "double":  # which must be finite, though float16 made it infinite
            return _number(option).replace("Infinity", "Number.MAX_VALUE")
        return _number(option) if parameter.kind == "number" else json.dumps(option)

    def _new_name(self, hint: str) -> str:
        """The hint's words in camelCase, numbered if that is taken."""
        words = "".join(word[0].upper() + word[1:] for word in re.findall("[A-Za-z0-9]+", hint))
        words = words[-_LONGEST_NAME:]  # exporters' labels are paths, most specific last
        name = stem = words[0].lower() + words[1:] if words[:1].isalpha() else f"value{words}"
        while name in self._taken:
            self._numbered[stem] += 1
            name = f"{stem}_{self._numbered[stem] + 1}"
        self._taken.add(name)
        return name


def _sets(node: Node, parameter: Parameter) -> bool:
    name = parameter.name
    return name in node.inputs or node.options.get(name) not in (None, _DEFAULTS.get(name))


def _number(number: float) -> str:
    if isinstance(number, int):
        return f"{number}n" if abs(number) >= 2**53 else str(number)
    return repr(number).removesuffix(".0") if math.isfinite(number) else json.dumps(number)


def _object(members: Iterable[tuple[str, str]]) -> str:
    return f"{{ {', '.join(f'{_key(name)}: {text}' for name, text in members)} }}"


def _key(name: str) -> str:
    # Computed, because even in quotes "__proto__" would not make a member.
    return name if re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) else f"[{json.dumps(name)}]"


def _descriptor(value: Value) -> str:
    return _object([("dataType", json.dumps(value.data_type)), ("shape", json.dumps(value.shape))])


def _named_descriptors(values: Mapping[str, Value]) -> list[Json]:
    return [{"name": k, "dataType": v.data_type, "shape": v.shape} for k, v in values.items()]
