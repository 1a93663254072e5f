"""The operator table as JavaScript sees it: the specification's names, order and Web IDL types."""

from functools import cache
from typing import NamedTuple

from nnapi._graph.operators import OPERATORS


class Parameter(NamedTuple):
    name: str  # in the operator table
    kind: str  # "operand", "operands", or a key of _OPTIONS_BY_KIND


class Signature(NamedTuple):
    positional: tuple[Parameter, ...]
    options: tuple[Parameter, ...]  # the members of the last argument, apart from `label`
    returns_list: bool


_IRREGULAR_NAMES = {"gather_nd": "gatherND", "is_nan": "isNaN", "scatter_nd": "scatterND"}

_OPTIONS_BY_KIND = {
    "boolean": "a_transpose b_transpose exclusive keep_dimensions reset_after return_sequence "
    "reversed upper",
    "integer": "axis diagonal groups hidden_size steps",
    "integers": "axes beginning_padding dilations ending_padding new_shape output_padding "
    "output_sizes padding permutation repetitions sizes starts strides window_dimensions",
    "integerOrIntegers": "splits",
    "double": "alpha beta epsilon",
    "doubles": "scales",
    "number": "max_value min_value value",  # an MLNumber, which may be a BigInt
    "string": "data_type direction filter_layout input_layout layout mode output_data_type "
    "output_shape_rounding",
    "strings": "activations",
}
_KINDS = {name: kind for kind, names in _OPTIONS_BY_KIND.items() for name in names.split()}

# The options that come after the required operands and before the dictionary.
_POSITIONAL_OPTIONS = {
    **dict.fromkeys(("arg_max", "arg_min", "concat", "cumulative_sum", "softmax"), ("axis",)),
    **dict.fromkeys(("expand", "reshape"), ("new_shape",)),
    **dict.fromkeys(("gru", "lstm"), ("steps", "hidden_size")),
    **dict.fromkeys(("gru_cell", "lstm_cell"), ("hidden_size",)),
    "cast": ("data_type",),
    "pad": ("beginning_padding", "ending_padding"),
    "slice": ("starts", "sizes"),
    "split": ("splits",),
    "tile": ("repetitions",),
}


def idl_name(name: str) -> str:
    """The specification's spelling of an operator, operand or option."""
    first, *others = name.split("_")
    return _IRREGULAR_NAMES.get(name) or first + "".join(word.capitalize() for word in others)


def _is_optional(op: str, operand: str) -> bool:
    if operand == "scale":
        return op.endswith("normalization")
    return operand in ("c", "peephole_weight") or "bias" in operand or "initial" in operand


@cache
def signature(op: str) -> Signature:
    operator = OPERATORS[op]
    kinds = dict.fromkeys(operator.operands, "operands" if op == "concat" else "operand")
    kinds |= {name: _KINDS[name] for name in operator.options}
    positional = [name for name in operator.operands if not _is_optional(op, name)]
    positional += _POSITIONAL_OPTIONS.get(op, ())
    return Signature(
        tuple(Parameter(name, kinds[name]) for name in positional),
        tuple(Parameter(name, kind) for name, kind in kinds.items() if name not in positional),
        returns_list="output" not in operator.outputs,
    )
