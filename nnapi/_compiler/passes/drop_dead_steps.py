"""Removes steps that no output depends on, such as those for a node's unused results."""

from dataclasses import replace

from nnapi._compiler.program import Program


def drop_dead_steps(program: Program) -> Program:
    needed = set(program.outputs.values())
    kept = []
    for step in reversed(program.steps):
        if step.output.buffer in needed:
            kept.append(step)
            needed.update(view.buffer for view in step.inputs)
    return replace(program, steps=tuple(reversed(kept)))
