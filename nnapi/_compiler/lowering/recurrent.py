"""GRU and LSTM, unrolled in float32. Sums keep the specification's order, for its tolerances."""

from collections.abc import Callable, Sequence

import numpy as np

from nnapi._compiler.expression import Expression, apply, load
from nnapi._compiler.lowering.elementwise import FORMULAS
from nnapi._compiler.lowering.emitter import Operands, Rule, StepEmitter
from nnapi._compiler.lowering.matrices import matmul
from nnapi._compiler.view import View

# From one step's projected input and the states, hidden first, to the next states.
Advance = Callable[[View, Sequence[View]], list[View]]
Network = Callable[[StepEmitter, Operands], Advance]


def _zeros(*shape: int) -> View:
    return View.holding(np.zeros(1, np.float32)).broadcast(shape)


def _gates(emitter: StepEmitter, view: View, first: int, count: int = 1) -> View:
    hidden = emitter.options["hidden_size"]
    return view.slice(view.rank - 1, first * hidden, count * hidden)


def _biases(weights: Operands) -> list[View]:
    absent = _zeros(weights["weight"].shape[0])
    return [weights.get(name, absent) for name in ("bias", "recurrent_bias")]


def _gru(emitter: StepEmitter, weights: Operands) -> Advance:
    options = emitter.options
    squash, activate = (FORMULAS[name] for name in options["activations"])
    recurrent = weights["recurrent_weight"].permute((1, 0))
    bias, recurrent_bias = _biases(weights)
    both_biases = emitter.map(load(bias) + load(recurrent_bias))

    def part(view: View, first: int, count: int = 1) -> Expression:
        return load(_gates(emitter, view, first, count))

    def advance(x: View, states: Sequence[View]) -> list[View]:
        (hidden,) = states
        h = matmul(
            emitter, hidden, _gates(emitter, recurrent, 0, 3 if options["reset_after"] else 2)
        )
        gates = emitter.map(squash(part(both_biases, 0, 2) + (part(x, 0, 2) + part(h, 0, 2))))
        update, reset = (part(gates, options["layout"].index(gate)) for gate in "zr")
        if options["reset_after"]:
            total = part(bias, 2) + (part(x, 2) + reset * (part(recurrent_bias, 2) + part(h, 2)))
        else:
            h = matmul(emitter, emitter.map(reset * load(hidden)), _gates(emitter, recurrent, 2))
            total = part(both_biases, 2) + (part(x, 2) + load(h))
        new = load(emitter.map(activate(total)))
        return [emitter.map(update * load(hidden) + new * apply("sub", 1, update))]

    return advance


def _lstm(emitter: StepEmitter, weights: Operands) -> Advance:
    options = emitter.options
    squash, activate, expose = (FORMULAS[name] for name in options["activations"])
    recurrent = weights["recurrent_weight"].permute((1, 0))
    both_biases = emitter.map(apply("add", *map(load, _biases(weights))))

    def advance(x: View, states: Sequence[View]) -> list[View]:
        hidden, cell = states
        sums = emitter.map(load(both_biases) + (load(x) + load(matmul(emitter, hidden, recurrent))))

        def gate(name: str) -> Expression:
            total = load(_gates(emitter, sums, options["layout"].index(name)))
            if name == "g":
                return activate(total)
            if "peephole_weight" in weights:
                peephole = _gates(emitter, weights["peephole_weight"], "iof".index(name))
                total = load(cell) * load(peephole) + total
            return squash(total)

        new_cell = emitter.map(gate("f") * load(cell) + gate("i") * gate("g"))
        return [emitter.map(gate("o") * expose(load(new_cell))), new_cell]

    return advance


def _widened(emitter: StepEmitter, operands: Operands) -> dict[str, View]:
    return {name: emitter.widen(view) for name, view in operands.items()}


def _cell(network: Network, *state_names: str) -> Rule:
    def rule(emitter: StepEmitter, operands: Operands) -> list[View]:
        given = _widened(emitter, operands)
        projected = matmul(emitter, given["input"], given["weight"].permute((1, 0)))
        return network(emitter, given)(projected, [given[name] for name in state_names])

    return rule


def _over_sequence(network: Network, *state_names: str) -> Rule:
    def rule(emitter: StepEmitter, operands: Operands) -> list[View]:
        options = emitter.options
        given = _widened(emitter, operands)
        sequence = given.pop("input")
        outputs = [View.new(value.data_type, value.shape) for value in emitter.node.outputs]
        directions, *state_shape = emitter.output_shape
        for direction in range(directions):
            weights = {name: view.select(0, direction) for name, view in given.items()}
            projected = matmul(emitter, sequence, weights["weight"].permute((1, 0)))
            advance = network(emitter, weights)
            states = [weights.get(name, _zeros(*state_shape)) for name in state_names]
            backward = direction == 1 or options["direction"] == "backward"
            for time in range(options["steps"])[:: -1 if backward else 1]:
                states = advance(projected.select(0, time), states)
                if options["return_sequence"]:
                    emitter.store(load(states[0]), outputs[-1].select(0, time).select(0, direction))
            for state, output in zip(states, outputs, strict=False):
                emitter.store(load(state), output.select(0, direction))
        return outputs

    return rule


RULES: dict[str, Rule] = {
    "gru": _over_sequence(_gru, "initial_hidden_state"),
    "gru_cell": _cell(_gru, "hidden_state"),
    "lstm": _over_sequence(_lstm, "initial_hidden_state", "initial_cell_state"),
    "lstm_cell": _cell(_lstm, "hidden_state", "cell_state"),
}
