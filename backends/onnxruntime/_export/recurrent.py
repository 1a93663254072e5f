"""GRU and LSTM. A cell is a sequence of one step."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from nnapi._graph.graph import Node
from nnapi.backends.onnxruntime._export.draft import Tensor, int64s

_GATES = {"gru": "zrn", "lstm": "iofg"}  # in ONNX's order
_STATES = {"gru": ("hidden_state",), "lstm": ("hidden_state", "cell_state")}
_DIRECTIONS = {"forward": "forward", "backward": "reverse", "both": "bidirectional"}


def _cell(node: Node, **operands: Tensor) -> list[Tensor]:
    lifted = {
        f"initial_{name}" if name.endswith("_state") else name: it.apply("Unsqueeze", int64s([0]))
        for name, it in operands.items()
    }
    options = {**node.options, "direction": "forward", "steps": 1}
    shape = node.outputs[0].shape
    *states, _ = _network(node.op.removesuffix("_cell"), options, (1, *shape), lifted)
    return [state.reshape(shape) for state in states]


def _sequence(node: Node, **operands: Tensor) -> list[Tensor]:
    return _network(node.op, node.options, node.outputs[0].shape, operands)[: len(node.outputs)]


def _network(
    kind: str, options: Mapping[str, Any], state_shape: Sequence[int], given: Mapping[str, Tensor]
) -> list[Tensor]:
    """The final states, then every step's hidden state."""
    input, hidden, layout = given["input"], options["hidden_size"], options["layout"]
    directions, gates = state_shape[0], _GATES[kind]
    rows = [layout.index(gate) * hidden + row for gate in gates for row in range(hidden)]
    no_bias = input.like(np.zeros((directions, len(rows)), np.float32))
    weight, recurrent_weight, bias, recurrent_bias = (
        given.get(name, no_bias) if layout == gates else given.get(name, no_bias).take(rows, 1)
        for name in ("weight", "recurrent_weight", "bias", "recurrent_bias")
    )
    states = [given.get(f"initial_{name}") for name in _STATES[kind]]
    if peepholes := given.get("peephole_weight"):
        start = [state or input.like(np.zeros(state_shape, np.float32)) for state in states]
        parameters = weight, recurrent_weight, bias + recurrent_bias, peepholes, *start
        return _unrolled_lstm(options, input, parameters)
    attributes = {"linear_before_reset": int(options["reset_after"])} if kind == "gru" else {}
    sequence, *final = input.apply_for(
        ["float32"] * (1 + len(states)),
        kind.upper(),
        weight,
        recurrent_weight,
        bias.apply("Concat", recurrent_bias, axis=1),
        None,
        *states,
        hidden_size=hidden,
        direction=_DIRECTIONS[options["direction"]],
        activations=[name.title() for name in options["activations"]] * directions,
        **attributes,
    )
    return [*final, sequence]


def _unrolled_lstm(
    options: Mapping[str, Any], input: Tensor, parameters: Sequence[Tensor]
) -> list[Tensor]:
    """WebNN's output gate peeps at the cell state before the step, and ONNX's at that after it."""
    backwards = {"forward": [False], "backward": [True], "both": [False, True]}
    runs = [
        _lstm_direction(options, input, backward, *(it.take(index, 0) for it in parameters))
        for index, backward in enumerate(backwards[options["direction"]])
    ]
    return [_stack(parts, axis) for axis, *parts in zip((0, 0, 1), *runs, strict=True)]


def _lstm_direction(
    options: Mapping[str, Any],
    input: Tensor,
    backward: bool,
    weight: Tensor,
    recurrent_weight: Tensor,
    bias: Tensor,
    peepholes: Tensor,
    hidden: Tensor,
    cell: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    gate, candidate, output = (name.title() for name in options["activations"])
    peeps = peepholes.apply_for(["float32"] * 3, "Split", num_outputs=3)
    history, order = [], -1 if backward else 1
    for step in range(options["steps"])[::order]:
        sums = input.take(step, 0).apply("Gemm", weight, bias, transB=1)
        sums = hidden.apply("Gemm", recurrent_weight, sums, transB=1)
        *gated, g = sums.apply_for(["float32"] * 4, "Split", axis=1, num_outputs=4)
        i, o, f = ((it + cell * peep).apply(gate) for it, peep in zip(gated, peeps, strict=True))
        cell = f * cell + i * g.apply(candidate)
        hidden = o * cell.apply(output)
        history.append(hidden)
    return hidden, cell, _stack(history[::order], 0)


def _stack(parts: Sequence[Tensor], axis: int) -> Tensor:
    first, *others = (part.apply("Unsqueeze", int64s([axis])) for part in parts)
    return first.apply("Concat", *others, axis=axis)


TRANSLATIONS: dict[str, Callable[..., Sequence[Tensor]]] = {
    **dict.fromkeys(("gru", "lstm"), _sequence),
    **dict.fromkeys(("gru_cell", "lstm_cell"), _cell),
}
