"""GRU and LSTM: ONNX's operators where they can be made to agree, and otherwise cell by cell."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from nnapi._graph.graph import Node
from nnapi.backends.onnxruntime._export.draft import Symbol, int64s
from nnapi.backends.onnxruntime._export.reductions import zero_or_nan

_GATES = {"gru": "zrn", "lstm": "iofg"}  # in ONNX's order
_STATES = {"gru": ("hidden_state",), "lstm": ("hidden_state", "cell_state")}
_DIRECTIONS = {"forward": "forward", "backward": "reverse", "both": "bidirectional"}
_IS_BACKWARD = {"forward": [False], "backward": [True], "both": [False, True]}


def _gate_sums(node: Node, x: Symbol, weight: Symbol, bias: Symbol | None) -> dict[str, Symbol]:
    layout = node.options["layout"]
    sums = x.apply("Gemm", weight, bias, transB=1)
    return dict(zip(layout, sums.split_evenly(len(layout), axis=1), strict=True))


def _gru_cell(node: Node, input: Symbol, hidden_state: Symbol, **given: Symbol) -> list[Symbol]:
    gate, candidate = (name.title() for name in node.options["activations"])
    recurrent = given["recurrent_weight"], given.get("recurrent_bias")
    new = _gate_sums(node, input, given["weight"], given.get("bias"))
    old = _gate_sums(node, hidden_state, *recurrent)
    z, r = ((new[name] + old[name]).apply(gate) for name in "zr")
    resets_after = node.options["reset_after"]
    kept = r * old["n"] if resets_after else _gate_sums(node, r * hidden_state, *recurrent)["n"]
    return [z * hidden_state + (z.like(1) - z) * (new["n"] + kept).apply(candidate)]


def _lstm_cell(
    node: Node, input: Symbol, hidden_state: Symbol, cell_state: Symbol, **given: Symbol
) -> list[Symbol]:
    gate, candidate, output = (name.title() for name in node.options["activations"])
    new = _gate_sums(node, input, given["weight"], given.get("bias"))
    old = _gate_sums(node, hidden_state, given["recurrent_weight"], given.get("recurrent_bias"))
    sums = {name: new[name] + old[name] for name in new}
    if peepholes := given.get("peephole_weight"):
        for name, peephole in zip("iof", peepholes.split_evenly(3, axis=0), strict=True):
            sums[name] += peephole * cell_state
    i, o, f = (sums[name].apply(gate) for name in "iof")
    cell = f * cell_state + i * sums["g"].apply(candidate)
    return [o * cell.apply(output), cell]


def _sequence(node: Node, input: Symbol, **given: Symbol) -> list[Symbol]:
    zeros = input.like(np.zeros(node.outputs[0].shape, np.float32))
    states = [given.pop(f"initial_{name}", zeros) for name in _STATES[node.op]]
    weights = (node.inputs[name].constant for name in given)
    # The output gate's peephole reads the new cell state in ONNX, but the previous one in WebNN.
    suits_kernel = "peephole_weight" not in given and all(
        weight and not np.isnan(weight.read()).any() for weight in weights
    )
    results = (_by_kernel if suits_kernel else _unrolled)(node, input, states, given)
    return results[: len(node.outputs)]


def _unrolled(
    node: Node, input: Symbol, initial: Sequence[Symbol], given: Mapping[str, Symbol]
) -> list[Symbol]:
    """The final states, then every step's hidden state."""
    cell: Callable[..., list[Symbol]] = _gru_cell if node.op == "gru" else _lstm_cell
    finals, histories = [], []
    for direction, is_backward in enumerate(_IS_BACKWARD[node.options["direction"]]):
        weights = {name: it.take(direction, 0) for name, it in given.items()}
        states = [state.take(direction, 0) for state in initial]
        history, order = [], -1 if is_backward else 1
        for step in range(node.options["steps"])[::order]:
            states = cell(node, input.take(step, 0), *states, **weights)
            history.append(states[0])
        finals.append(states)
        histories.append(_stack(history[::order], 0))
    return [*(_stack(parts, 0) for parts in zip(*finals, strict=True)), _stack(histories, 1)]


def _by_kernel(
    node: Node, input: Symbol, initial: Sequence[Symbol], given: Mapping[str, Symbol]
) -> list[Symbol]:
    options, gates = node.options, _GATES[node.op]
    (directions, _, hidden), layout = node.outputs[0].shape, options["layout"]
    rows = [layout.index(gate) * hidden + row for gate in gates for row in range(hidden)]
    no_bias = input.like(np.zeros((directions, len(rows)), np.float32))
    weight, recurrent_weight, bias, recurrent_bias = (
        given.get(name, no_bias) if layout == gates else given.get(name, no_bias).take(rows, 1)
        for name in ("weight", "recurrent_weight", "bias", "recurrent_bias")
    )
    attributes = {"linear_before_reset": int(options["reset_after"])} if node.op == "gru" else {}
    history, *finals = input.apply_for(
        ["float32"] * (1 + len(initial)),
        node.op.upper(),
        weight,
        recurrent_weight,
        bias.apply("Concat", recurrent_bias, axis=1),
        None,
        *initial,
        hidden_size=hidden,
        direction=_DIRECTIONS[options["direction"]],
        activations=[name.title() for name in options["activations"]] * directions,
        **attributes,
    )
    nans = _reach_of_nan(node, input, *initial)
    final_nans = nans.apply("ReduceSum", int64s([0]), keepdims=0)
    return [*(state + final_nans for state in finals), history + nans]


def _reach_of_nan(node: Node, input: Symbol, hidden: Symbol, cell: Symbol | None = None) -> Symbol:
    """NaN wherever a NaN in these operands should reach the hidden states, and else 0.

    ONNX Runtime's GRU and LSTM do not propagate NaN, so this is added to their results.
    """

    def by_row(tensor: Symbol) -> Symbol:
        return zero_or_nan(tensor).apply("ReduceSum", int64s([2]))

    backwards, steps = _IS_BACKWARD[node.options["direction"]], node.options["steps"]
    rows = by_row(input)
    so_far = [rows.apply("CumSum", int64s(0), reverse=int(backward)) for backward in backwards]
    nans = _stack(so_far, 1) + by_row(hidden)
    if cell is None:
        return nans
    is_first = np.arange(steps)[:, None] == np.where(backwards, steps - 1, 0)
    return nans + by_row(cell).replace(is_first[:, :, None, None], zero_or_nan(cell))


def _stack(parts: Sequence[Symbol], axis: int) -> Symbol:
    first, *others = (part.apply("Unsqueeze", int64s([axis])) for part in parts)
    return first.apply("Concat", *others, axis=axis)


TRANSLATIONS: dict[str, Callable[..., Sequence[Symbol]]] = {
    "gru": _sequence,
    "gru_cell": _gru_cell,
    "lstm": _sequence,
    "lstm_cell": _lstm_cell,
}
