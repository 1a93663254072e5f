"""GRU and LSTM, as single cells and over sequences."""

from collections.abc import Mapping
from typing import NamedTuple

from nnapi._graph.data_types import Shape
from nnapi._graph.graph import Node, Value
from nnapi._graph.limits import MAX_DIMENSION, MAX_RECURRENT_STEPS
from nnapi._graph.operators.arguments import (
    Converter,
    boolean,
    integer,
    one_of,
    optional,
    positive,
    sequence,
)
from nnapi._graph.operators.definition import FLOATS, Accepts, Call, Operator, require

_ACTIVATION = one_of("relu", "sigmoid", "tanh")


class _Network(NamedTuple):
    gates: int
    vectors: tuple[str, ...]
    states: tuple[str, ...]
    options: Mapping[str, Converter]


_GRU = _Network(
    3,
    ("bias", "recurrent_bias"),
    ("hidden_state",),
    {
        "hidden_size": positive,
        "reset_after": boolean,
        "layout": one_of("zrn", "rzn"),
        "activations": optional(sequence(_ACTIVATION, 2), ("sigmoid", "tanh")),
    },
)
_LSTM = _Network(
    4,
    ("bias", "recurrent_bias", "peephole_weight"),
    ("hidden_state", "cell_state"),
    {
        "hidden_size": positive,
        "layout": one_of("iofg", "ifgo"),
        "activations": optional(sequence(_ACTIVATION, 3), ("sigmoid", "tanh", "tanh")),
    },
)


def _final_states(call: Call, network: _Network, directions: Shape) -> list[Value]:
    """Check every operand; a sequence operator's have a leading axis of directions."""
    batch, features = call.first.shape[-2:]
    hidden = call.options["hidden_size"]
    rows = network.gates * hidden
    require(2 * rows <= MAX_DIMENSION, f"hidden_size {hidden} is too large")
    state = (*directions, batch, hidden)
    call.require_shapes(
        weight=(*directions, rows, features),
        recurrent_weight=(*directions, rows, hidden),
        bias=(*directions, rows),
        recurrent_bias=(*directions, rows),
        peephole_weight=(*directions, 3 * hidden),
        **{prefix + name: state for name in network.states for prefix in ("", "initial_")},
    )
    return [Value(state, call.first.data_type) for _ in network.states]


def _operands(network: _Network, rank: int, state_prefix: str) -> dict[str, Accepts]:
    matrices = ("weight", "recurrent_weight", *(state_prefix + name for name in network.states))
    return {
        "input": FLOATS.rank(rank),
        **dict.fromkeys(matrices, FLOATS.rank(rank).like("input")),
        **dict.fromkeys(network.vectors, FLOATS.rank(rank - 1).like("input")),
    }


def _cell(network: _Network, *outputs: str) -> Operator:
    return Operator(
        _operands(network, 2, ""),
        dict.fromkeys(outputs, FLOATS.rank(2)),
        lambda call: _final_states(call, network, ()),
        network.options,
    )


def _over_sequence(network: _Network) -> Operator:
    def rule(call: Call) -> list[Value]:
        steps = call.options["steps"]
        require(call.first.shape[0] == steps, f"the input's first axis must be {steps} steps long")
        outputs = _final_states(call, network, (2 if call.options["direction"] == "both" else 1,))
        if call.options["return_sequence"]:
            outputs += call.result((steps, *outputs[0].shape))
        return outputs

    ranks = [3] * len(network.states) + [4]
    return Operator(
        _operands(network, 3, "initial_"),
        {f"output{index}": FLOATS.rank(rank) for index, rank in enumerate(ranks)},
        rule,
        {
            **network.options,
            "steps": integer(1, MAX_RECURRENT_STEPS),
            "return_sequence": boolean,
            "direction": one_of("forward", "backward", "both"),
        },
    )


def unrolled_steps(node: Node) -> int:
    if node.op not in ("gru", "lstm"):
        return 0
    return node.inputs["input"].shape[0] * node.inputs["weight"].shape[0]


OPERATORS = {
    "gru": _over_sequence(_GRU),
    "gru_cell": _cell(_GRU, "output"),
    "lstm": _over_sequence(_LSTM),
    "lstm_cell": _cell(_LSTM, "output0", "output1"),
}
