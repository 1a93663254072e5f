"""GRU and LSTM, step by step."""

from collections.abc import Callable

import numpy as np

from nnapi._graph.data_types import Array
from nnapi._graph.graph import Node
from nnapi._oracle.elementwise import FUNCTIONS


def _by_gate(node: Node, rows: Array) -> dict[str, Array]:
    layout = node.options["layout"]
    return dict(zip(layout, np.split(rows, len(layout)), strict=True))


def _gate_sums(node: Node, x: Array, weight: Array, bias: Array | None) -> dict[str, Array]:
    sums = x @ weight.T + (0 if bias is None else bias)
    return {gate: rows.T for gate, rows in _by_gate(node, sums.T).items()}


def _gru_cell(node: Node, input: Array, hidden_state: Array, **given: Array) -> list[Array]:
    gate, candidate = (FUNCTIONS[name] for name in node.options["activations"])
    recurrent = given["recurrent_weight"], given.get("recurrent_bias")
    new = _gate_sums(node, input, given["weight"], given.get("bias"))
    old = _gate_sums(node, hidden_state, *recurrent)
    update, reset = gate(new["z"] + old["z"]), gate(new["r"] + old["r"])
    if node.options["reset_after"]:
        kept = reset * old["n"]
    else:
        kept = _gate_sums(node, reset * hidden_state, *recurrent)["n"]
    return [update * hidden_state + (1 - update) * candidate(new["n"] + kept)]


def _lstm_cell(
    node: Node, input: Array, hidden_state: Array, cell_state: Array, **given: Array
) -> list[Array]:
    gate, candidate, output = (FUNCTIONS[name] for name in node.options["activations"])
    new = _gate_sums(node, input, given["weight"], given.get("bias"))
    old = _gate_sums(node, hidden_state, given["recurrent_weight"], given.get("recurrent_bias"))
    sums = {name: new[name] + old[name] for name in new}
    if "peephole_weight" in given:
        for name, peephole in zip("iof", np.split(given["peephole_weight"], 3), strict=True):
            sums[name] = sums[name] + peephole * cell_state
    cell = gate(sums["f"]) * cell_state + gate(sums["i"]) * candidate(sums["g"])
    return [gate(sums["o"]) * output(cell), cell]


def _over_sequence(
    cell: Callable[..., list[Array]], *state_names: str
) -> Callable[..., list[Array]]:
    def run(node: Node, input: Array, **given: Array) -> list[Array]:
        shape = node.outputs[0].shape
        states = [given.pop(f"initial_{name}", np.zeros(shape)).copy() for name in state_names]
        history = np.zeros((len(input), *shape))
        for direction in range(shape[0]):
            is_backward = direction == 1 or node.options["direction"] == "backward"
            weights = {name: array[direction] for name, array in given.items()}
            for step in range(len(input))[:: -1 if is_backward else 1]:
                results = cell(node, input[step], *(it[direction] for it in states), **weights)
                for state, result in zip(states, results, strict=True):
                    state[direction] = result
                history[step, direction] = results[0]
        return [*states, history] if node.options["return_sequence"] else states

    return run


FORMULAS: dict[str, Callable[..., list[Array]]] = {
    "gru": _over_sequence(_gru_cell, "hidden_state"),
    "gru_cell": _gru_cell,
    "lstm": _over_sequence(_lstm_cell, "hidden_state", "cell_state"),
    "lstm_cell": _lstm_cell,
}
