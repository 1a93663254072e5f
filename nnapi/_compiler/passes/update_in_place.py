"""A scatter whose base and output are one tensor writes only its updates."""

from collections.abc import Mapping
from dataclasses import replace

from nnapi._compiler.program import Overwrite, Program, Scatter, Step
from nnapi._compiler.view import View


def update_in_place(program: Program, in_place: Mapping[str, str]) -> Program:
    """See `Graph.in_place`."""
    bases = {program.outputs[output]: program.inputs[name] for output, name in in_place.items()}

    def rewritten(step: Step) -> Step:
        if not isinstance(step, Scatter) or bases.get(step.output.buffer) is not step.base.buffer:
            return step
        output = View.of(step.output.buffer, step.base.shape)
        return Overwrite(
            output=output, nodes=step.nodes, indices=step.indices, updates=step.updates
        )

    return replace(program, steps=tuple(map(rewritten, program.steps)))
