"""RNN, GRU and LSTM: WebNN's own operators where they mean the same, and otherwise unrolled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from nnapi._api.operand import MLOperand
from nnapi._errors import NotSupportedError
from nnapi._graph.limits import MAX_RECURRENT_STEPS
from nnapi._onnx.converters.activations import Activation, activation_functions
from nnapi._onnx.converters.movement import joined
from nnapi._onnx.converters.registry import Result, choice, converts
from nnapi._onnx.converters.shapes import merged
from nnapi._onnx.emitter import Emitter
from nnapi._onnx.padding.call import valid_part, whole
from nnapi._onnx.sizes import capacities, varies
from nnapi._onnx.tensor import Tensor

_DIRECTIONS = {"forward": "forward", "reverse": "backward", "bidirectional": "both"}
_DEFAULT_ACTIVATIONS = {
    "RNN": ["tanh"],
    "GRU": ["sigmoid", "tanh"],
    "LSTM": ["sigmoid", "tanh", "tanh"],
}
_WORK_OF_STEP = 2**21  # high, since its nodes have to be built as well as run
_NATIVE_ACTIVATIONS = {"relu", "sigmoid", "tanh"}


@dataclass(frozen=True)
class _Cell:
    """One direction's step, from the projected input and the states to the new states."""

    b: Emitter
    recurrence: MLOperand  # [hidden, gates * hidden]
    recurrent_bias: MLOperand
    peepholes: MLOperand | None
    activations: Sequence[Activation]
    clip: float | None
    linear_before_reset: bool
    input_forget: bool
    rounded: Activation

    def _gate(self, function: int, x: MLOperand) -> MLOperand:
        if self.clip is not None:
            x = self.b.clamp(x, min_value=-self.clip, max_value=self.clip)
        return self.activations[function](x)

    def _recurrent(self, hidden: MLOperand) -> MLOperand:
        return self.rounded(hidden) @ self.recurrence + self.recurrent_bias

    def rnn(self, x: MLOperand, hidden: MLOperand) -> list[MLOperand]:
        return [self._gate(0, x + self._recurrent(hidden))]

    def gru(self, x: MLOperand, hidden: MLOperand) -> list[MLOperand]:
        given, kept = (self.b.split(it, 3, axis=1) for it in (x, self._recurrent(hidden)))
        update, reset = (self._gate(0, given[n] + kept[n]) for n in (0, 1))
        if self.linear_before_reset:
            recalled = reset * kept[2]
        else:
            recalled = self.b.split(self._recurrent(reset * hidden), 3, axis=1)[2]
        return [(1 - update) * self._gate(1, given[2] + recalled) + update * hidden]

    def lstm(self, x: MLOperand, hidden: MLOperand, cell: MLOperand) -> list[MLOperand]:
        sums = self.b.split(x + self._recurrent(hidden), 4, axis=1)
        peeps = self.b.split(self.peepholes, 3, axis=1) if self.peepholes else None

        def gate(index: int, state: MLOperand) -> MLOperand:
            return self._gate(0, sums[index] + peeps[index] * state if peeps else sums[index])

        admit = gate(0, cell)
        keep = 1 - admit if self.input_forget else gate(2, cell)
        cell = keep * cell + admit * self._gate(1, sums[3])
        return [gate(1, cell) * self.activations[2](cell), cell]


def _unrolled(
    b: Emitter,
    step: Callable[..., list[MLOperand]],
    projected: MLOperand,
    states: list[MLOperand],
    lengths: MLOperand | None,
    backward: bool,
) -> list[MLOperand]:
    """One direction's every hidden state, then its last states, each with an axis for it."""
    valid, batch, width = projected.shape
    [steps], zero = capacities([valid]), b.constant(0, projected.data_type)
    if varies(valid):  # the steps in the padding are taken as those past a sequence's end are
        b.work += valid * _WORK_OF_STEP
        projected = valid_part(b, whole(b, projected), [steps, batch, width])
        lengths = lengths or b.expand(b.constant(valid, "int32"), [batch])
    outputs = {}
    for time in range(steps)[:: -1 if backward else 1]:
        new = step(merged(b, b.part(projected, 0, time, 1), 0, 2), *states)
        output = new[0]
        if lengths:
            running = b.greater(b.reshape(lengths, [batch, 1]), b.constant(time, "int32"))
            output = b.where(running, output, zero)
            new = [b.where(running, *pair) for pair in zip(new, states, strict=True)]
        outputs[time], states = b.reshape(output, [1, 1, *output.shape]), new
    sequence = joined(b, [outputs[time] for time in range(steps)], 0)
    sequence = valid_part(b, whole(b, sequence), [valid, *sequence.shape[1:]])
    return [sequence, *(b.reshape(state, [1, *state.shape]) for state in states)]


def _forward_only(
    b: Emitter,
    native: Callable[..., Sequence[MLOperand]],
    x: MLOperand,
    given: dict[str, MLOperand],
    way: str,
) -> list[MLOperand]:
    """Padded steps must come last, so a backward pass is a forward one over the reversed input."""
    passes = []
    for n, backward in enumerate([False, True] if way == "both" else [way == "backward"]):
        own = {name: b.part(it, 0, n, 1) for name, it in given.items()}
        *finals, sequence = native(b.reverse(x, axes=[0]) if backward else x, **own)
        passes.append([*finals, b.reverse(sequence, axes=[0]) if backward else sequence])
    *lasts, sequences = map(list, zip(*passes, strict=True))
    return [*(joined(b, parts, 0) for parts in lasts), joined(b, sequences, 1)]


def network(
    b: Emitter,
    op: str,
    rounding: Activation | None,
    x: MLOperand,
    w: MLOperand,
    r: MLOperand,
    bias: MLOperand | None = None,
    sequence_lens: Tensor | None = None,
    initial_h: MLOperand | None = None,
    initial_c: MLOperand | None = None,
    peepholes: MLOperand | None = None,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    input_forget: int = 0,
    layout: int = 0,
    linear_before_reset: int = 0,
) -> Sequence[Result]:
    """`rounding` is applied to the input and to each hidden state, before its product."""
    way = choice("direction", direction, _DIRECTIONS)
    swap = [1, 0, 2] if layout else [0, 1, 2]
    x = b.permuted(x, swap)
    (steps, batch, _), (ways, rows, hidden) = x.shape, r.shape
    if ways != (2 if way == "both" else 1) or hidden_size not in (None, hidden):
        raise ValueError(f"weights of {list(r.shape)} do not fit its direction and hidden_size")
    if steps > MAX_RECURRENT_STEPS:
        raise NotSupportedError(f"it has {steps:,} steps; the limit is {MAX_RECURRENT_STEPS:,}")
    zero = b.constant(0, x.data_type)
    biases = b.split(bias or b.expand(zero, [ways, 2 * rows]), 2, axis=1)
    states = [
        b.permuted(state, swap) if state else b.expand(zero, [ways, batch, hidden])
        for state in (initial_h, initial_c)[: 2 if op == "LSTM" else 1]
    ]
    is_known = sequence_lens and sequence_lens.operand is None
    if sequence_lens and is_known and all(it == steps for it in b.integers(sequence_lens)):
        sequence_lens = None
    count = len(_DEFAULT_ACTIVATIONS[op])
    names = [name.lower() for name in activations] or _DEFAULT_ACTIVATIONS[op] * ways
    is_plain = not (sequence_lens or peepholes or input_forget or clip is not None or op == "RNN")
    is_native = names == names[:count] * ways and _NATIVE_ACTIVATIONS.issuperset(names)

    if is_plain and is_native and not rounding and not (varies(steps) and b.wants(2)):
        method = b.lstm if op == "LSTM" else partial(b.gru, reset_after=bool(linear_before_reset))
        given = {"weight": w, "recurrent_weight": r, "bias": biases[0], "recurrent_bias": biases[1]}
        given |= zip(("initial_hidden_state", "initial_cell_state"), states, strict=False)
        native = partial(
            method, steps=steps, hidden_size=hidden, activations=names[:count], return_sequence=True
        )
        if varies(steps):
            *finals, sequence = _forward_only(b, native, x, given, way)
        else:
            *finals, sequence = native(x, direction=way, **given)
    else:
        functions = activation_functions(b, names, activation_alpha, activation_beta)
        lengths = b.operand(sequence_lens) if sequence_lens else None
        rounded = rounding or (lambda it: it)
        results = []
        for n in range(ways):
            weights, recurrence, *own = (
                merged(b, b.part(it, 0, n, 1), 0, 2) for it in (w, r, *states)
            )
            cell = _Cell(
                b,
                b.transpose(recurrence),
                b.part(biases[1], 0, n, 1),
                peepholes and b.part(peepholes, 0, n, 1),
                functions[n * count : (n + 1) * count],
                clip,
                bool(linear_before_reset),
                bool(input_forget),
                rounded,
            )
            projected = rounded(x) @ b.transpose(weights) + b.part(biases[0], 0, n, 1)
            step, backward = getattr(cell, op.lower()), n == 1 or way == "backward"
            results.append(_unrolled(b, step, projected, own, lengths, backward))
        sequences, *lasts = map(list, zip(*results, strict=True))
        sequence, finals = joined(b, sequences, 1), [joined(b, parts, 0) for parts in lasts]
    sequence = b.permuted(sequence, [2, 0, 1, 3]) if layout else sequence
    return [sequence, *(b.permuted(state, swap) for state in finals)]


@converts(*_DEFAULT_ACTIVATIONS, attributes_of=network)
def recurrent(
    b: Emitter,
    x: MLOperand,
    w: MLOperand,
    r: MLOperand,
    bias: MLOperand | None = None,
    sequence_lens: Tensor | None = None,
    initial_h: MLOperand | None = None,
    initial_c: MLOperand | None = None,
    peepholes: MLOperand | None = None,
    **attributes: Any,
) -> Sequence[Result]:
    inputs = (x, w, r, bias, sequence_lens, initial_h, initial_c, peepholes)
    return network(b, b.node.op, None, *inputs, **attributes)
