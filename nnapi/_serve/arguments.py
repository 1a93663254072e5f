"""From the JSON of a page's call to the Python arguments of a builder's method."""

from collections.abc import Callable, Mapping
from typing import Any

from nnapi._api.operand import MLOperand
from nnapi._graph.data_types import PACKED_TYPES
from nnapi._graph.operators import OPERATORS
from nnapi._graph.operators.idl import idl_name, signature
from nnapi.backends.browser._messages import Buffer

_OPERATOR_NAMES = {idl_name(op): op for op in OPERATORS}


def operator_call(
    method: str, given: Mapping[str, Any], operand: Callable[[Any], MLOperand]
) -> tuple[str, dict[str, Any]]:
    """The operator and its keyword arguments. All the names come from the table."""
    if (op := _OPERATOR_NAMES.get(method)) is None:
        raise TypeError(f"WebNN has no operator {method!r}")
    decoders: dict[str, Callable[[Any], Any]] = {
        "operand": operand,
        "operands": lambda items: [operand(it) for it in items],
        "double": number,
        "doubles": lambda items: [number(it) for it in items],
        "number": number,
    }
    arguments = {"label": given.get("label", "")}
    for name, kind in (*signature(op).positional, *signature(op).options):
        if (argument := given.get(idl_name(name))) is not None:
            arguments[name] = decoders[kind](argument) if kind in decoders else argument
    return op, arguments


def number(text: object) -> float:
    """Numbers travel as JavaScript spells them, since JSON lacks NaN, -0 and BigInt."""
    try:
        spelled = str(text)
        return int(spelled[:-1]) if spelled.endswith("n") else float(spelled)
    except ValueError:
        raise TypeError(f"expected a number, got {text!r:.40}") from None


def constant_bytes(data: Buffer, view: object, data_type: str) -> memoryview:
    """The data of a constant, if the page gave it as plain bytes or in a fitting typed array."""
    if view is not None and view != "Uint8Array":
        element = str(view).removeprefix("Big").removesuffix("Array").lower()
        stand_in = "uint16" if data_type == "float16" else PACKED_TYPES.get(data_type)
        if element not in (data_type, stand_in):
            raise TypeError(f"a {view} cannot hold {data_type} data")
    return memoryview(data)
