"""The builder's recurrent networks."""

from collections.abc import Sequence

from nnapi._api.builder.core import BuilderCore
from nnapi._api.operand import MLOperand


class RecurrentMethods(BuilderCore):
    def gru(
        self,
        input: MLOperand,
        weight: MLOperand,
        recurrent_weight: MLOperand,
        steps: int,
        hidden_size: int,
        *,
        bias: MLOperand | None = None,
        recurrent_bias: MLOperand | None = None,
        initial_hidden_state: MLOperand | None = None,
        reset_after: bool = True,
        return_sequence: bool = False,
        direction: str = "forward",
        layout: str = "zrn",
        activations: Sequence[str] = ("sigmoid", "tanh"),
        label: str = "",
    ) -> list[MLOperand]:
        """A gated recurrent unit over `[steps, batch, features]`.

        Gives the last hidden state, then that of every step if `return_sequence`.
        """
        return self._record_all(
            "gru",
            label,
            {"input": input, "weight": weight, "recurrent_weight": recurrent_weight},
            steps=steps,
            hidden_size=hidden_size,
            bias=bias,
            recurrent_bias=recurrent_bias,
            initial_hidden_state=initial_hidden_state,
            reset_after=reset_after,
            return_sequence=return_sequence,
            direction=direction,
            layout=layout,
            activations=activations,
        )

    def gru_cell(
        self,
        input: MLOperand,
        weight: MLOperand,
        recurrent_weight: MLOperand,
        hidden_state: MLOperand,
        hidden_size: int,
        *,
        bias: MLOperand | None = None,
        recurrent_bias: MLOperand | None = None,
        reset_after: bool = True,
        layout: str = "zrn",
        activations: Sequence[str] = ("sigmoid", "tanh"),
        label: str = "",
    ) -> MLOperand:
        """One step of a gated recurrent unit; gives the new hidden state."""
        return self._record(
            "gru_cell",
            label,
            {
                "input": input,
                "weight": weight,
                "recurrent_weight": recurrent_weight,
                "hidden_state": hidden_state,
            },
            hidden_size=hidden_size,
            bias=bias,
            recurrent_bias=recurrent_bias,
            reset_after=reset_after,
            layout=layout,
            activations=activations,
        )

    def lstm(
        self,
        input: MLOperand,
        weight: MLOperand,
        recurrent_weight: MLOperand,
        steps: int,
        hidden_size: int,
        *,
        bias: MLOperand | None = None,
        recurrent_bias: MLOperand | None = None,
        peephole_weight: MLOperand | None = None,
        initial_hidden_state: MLOperand | None = None,
        initial_cell_state: MLOperand | None = None,
        return_sequence: bool = False,
        direction: str = "forward",
        layout: str = "iofg",
        activations: Sequence[str] = ("sigmoid", "tanh", "tanh"),
        label: str = "",
    ) -> list[MLOperand]:
        """A long short-term memory over `[steps, batch, features]`.

        Gives the last hidden and cell states, then every hidden state if `return_sequence`.
        """
        return self._record_all(
            "lstm",
            label,
            {"input": input, "weight": weight, "recurrent_weight": recurrent_weight},
            steps=steps,
            hidden_size=hidden_size,
            bias=bias,
            recurrent_bias=recurrent_bias,
            peephole_weight=peephole_weight,
            initial_hidden_state=initial_hidden_state,
            initial_cell_state=initial_cell_state,
            return_sequence=return_sequence,
            direction=direction,
            layout=layout,
            activations=activations,
        )

    def lstm_cell(
        self,
        input: MLOperand,
        weight: MLOperand,
        recurrent_weight: MLOperand,
        hidden_state: MLOperand,
        cell_state: MLOperand,
        hidden_size: int,
        *,
        bias: MLOperand | None = None,
        recurrent_bias: MLOperand | None = None,
        peephole_weight: MLOperand | None = None,
        layout: str = "iofg",
        activations: Sequence[str] = ("sigmoid", "tanh", "tanh"),
        label: str = "",
    ) -> list[MLOperand]:
        """One step of a long short-term memory; gives the new hidden and cell states."""
        return self._record_all(
            "lstm_cell",
            label,
            {
                "input": input,
                "weight": weight,
                "recurrent_weight": recurrent_weight,
                "hidden_state": hidden_state,
                "cell_state": cell_state,
            },
            hidden_size=hidden_size,
            bias=bias,
            recurrent_bias=recurrent_bias,
            peephole_weight=peephole_weight,
            layout=layout,
            activations=activations,
        )
