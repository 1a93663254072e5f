"""Cases for GRU and LSTM."""

from typing import Any

from nnapi._conform.generated.family import FLOAT32, Family, Outputs
from nnapi._conform.generated.samples import Sampler

family = Family()

_STEPS, _BATCH, _FEATURES, _HIDDEN = 3, 5, 7, 13
_GATES = {"gru": 3, "lstm": 4}
_ONE_WAY = ("forward", "backward")
_UNUSUAL: dict[str, dict[str, Any]] = {
    "gru": {"layout": "rzn", "reset_after": False, "activations": ("tanh", "relu")},
    "lstm": {"layout": "ifgo", "activations": ("tanh", "sigmoid", "relu")},
}


def _network(s: Sampler, options: str, direction: str | None) -> Outputs:
    kind = s.operator.removesuffix("_cell")
    each = () if direction is None else (2 if direction == "both" else 1,)
    rows = _GATES[kind] * _HIDDEN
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
    if direction is None:
        x = s.input(_BATCH, _FEATURES)
        return s.call_for_all(x, *weights, *states.values(), _HIDDEN, **chosen)
    x = s.input(_STEPS, _BATCH, _FEATURES)
    return s.call_for_all(x, *weights, _STEPS, _HIDDEN, direction=direction, **chosen)


@family.add("lstm_cell", options=("peepholes",))
@family.add("gru_cell", "lstm_cell", types=FLOAT32, also_variable=True, options=("none", "unusual"))
@family.add("gru_cell", "lstm_cell", options=("biases",))
def one_step(s: Sampler, options: str) -> Outputs:
    return _network(s, options, None)


@family.add("lstm", options=("peepholes",), direction=("backward", "both"))
@family.add("gru", "lstm", types=FLOAT32, options=("none", "unusual"), direction=_ONE_WAY)
@family.add("gru", "lstm", also_variable=True, options=("biases",), direction=("both",))
def over_a_sequence(s: Sampler, options: str, direction: str) -> Outputs:
    return _network(s, options, direction)


@family.add("gru", "lstm", types=FLOAT32, also_variable=True)
def nan_spreads_forward_in_its_batch(s: Sampler) -> Outputs:
    x, hidden, cell = (s.array((count, _BATCH, _HIDDEN)) for count in (_STEPS, 2, 2))
    x[1, 0, 2] = hidden[0, 1, 3] = cell[1, 2, 4] = float("nan")
    states = {"initial_hidden_state": s.given(hidden)}
    states |= {"initial_cell_state": s.given(cell)} if s.operator == "lstm" else {}
    rows = _GATES[s.operator] * _HIDDEN
    weights = [s.weight(2, rows, _HIDDEN, terms=_HIDDEN) for _ in range(2)]
    return s.call_for_all(
        s.given(x), *weights, _STEPS, _HIDDEN, direction="both", return_sequence=True, **states
    )
