"""Cases for GRU and LSTM."""

from typing import Any

from nnapi import MLOperand
from nnapi._conform.generated.family import FLOAT32, Family, Outputs
from nnapi._conform.generated.samples import Sampler

family = Family()

_STEPS, _BATCH, _FEATURES, _HIDDEN = 3, 5, 7, 13
_DIRECTIONS = ("forward", "backward", "both")
_UNUSUAL: dict[str, dict[str, Any]] = {
    "gru": {"layout": "rzn", "reset_after": False, "activations": ("tanh", "relu")},
    "lstm": {"layout": "ifgo", "activations": ("tanh", "sigmoid", "relu")},
}


def _network(s: Sampler, options: str, direction: str | None) -> Outputs:
    kind = s.operator.removesuffix("_cell")
    each = () if direction is None else (2 if direction == "both" else 1,)
    rows = (3 if kind == "gru" else 4) * _HIDDEN
    weights = [s.weight(*each, rows, size, terms=size) for size in (_FEATURES, _HIDDEN)]
    names = ("hidden_state",) if kind == "gru" else ("hidden_state", "cell_state")
    states = {f"initial_{name}": s.input(*each, _BATCH, _HIDDEN) for name in names}
    chosen: dict[str, Any] = {}
    if options != "none":
        chosen |= {name: s.weight(*each, rows, terms=4) for name in ("bias", "recurrent_bias")}
        chosen |= {"return_sequence": True, **states} if direction else {}
    if options == "unusual":
        chosen |= _UNUSUAL[kind]
    if options == "peepholes":
        chosen["peephole_weight"] = s.weight(*each, 3 * _HIDDEN)
    result: MLOperand | list[MLOperand]
    if direction is None:
        result = s.call(s.input(_BATCH, _FEATURES), *weights, *states.values(), _HIDDEN, **chosen)
    else:
        x = s.input(_STEPS, _BATCH, _FEATURES)
        result = s.call(x, *weights, _STEPS, _HIDDEN, direction=direction, **chosen)
    return result


@family.add("lstm_cell", options=("peepholes",))
@family.add("gru_cell", "lstm_cell", types=FLOAT32, also_variable=True, options=("none", "unusual"))
@family.add("gru_cell", "lstm_cell", options=("biases",))
def one_step(s: Sampler, options: str) -> Outputs:
    return _network(s, options, None)


@family.add("lstm", types=FLOAT32, options=("peepholes",), direction=_DIRECTIONS)
@family.add("gru", "lstm", types=FLOAT32, options=("none", "unusual"), direction=_DIRECTIONS[:2])
@family.add("gru", "lstm", also_variable=True, options=("biases",), direction=("both",))
def over_a_sequence(s: Sampler, options: str, direction: str) -> Outputs:
    return _network(s, options, direction)
