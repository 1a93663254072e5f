"""Turns maps over constants into constants, and single constant elements into literals.

Only operations that NumPy rounds exactly as the backends do are folded; weights need no others.
A step that writes an output always runs on the backend.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nnapi._compiler.expression import Expression, Instruction, flatten, literal, load
from nnapi._compiler.program import Map, Program, Step
from nnapi._compiler.view import View
from nnapi._graph.constant import Constant
from nnapi._graph.data_types import Array

_MAX_COST = 32  # recipes nest, so this bounds both their recursion and their repeated work
_ON_ANY_TYPE: dict[str, Callable[..., Array]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "neg": np.negative,
}
_EXACT: dict[str, Callable[..., Array]] = {**_ON_ANY_TYPE, "div": np.divide, "sqrt": np.sqrt}


@dataclass(frozen=True, eq=False, slots=True)
class Recipe(Constant):
    """A constant that is computed when it is read, by a map's code over other constants."""

    views: tuple[View, ...] = ()
    code: tuple[Instruction, ...] = ()


def fold_constants(program: Program) -> Program:
    outputs = set(program.outputs.values())
    steps: list[Step] = []
    for step in program.steps:
        if isinstance(step, Map):
            inlined = _with_literals(step)
            # With literals, a recipe's key holds numbers rather than one graph's own constants.
            candidate = inlined if inlined.inputs else step
            if step.output.buffer not in outputs and _is_foldable(candidate):
                _fold(candidate)
                continue
            step = inlined
        steps.append(step)
    return replace(program, steps=tuple(steps))


def _with_literals(step: Map) -> Map:
    if not any(map(_is_one_number, step.inputs)):
        return step
    return replace(step, expression=step.expression.replace_loads(_inlined))


def _fold(step: Map) -> None:
    order = step.output.memory_order()
    as_stored = step.expression.with_views(lambda view: view.permute(order))
    step.output.buffer.constant = recipe(as_stored, step.output.data_type)


def _is_one_number(view: View) -> bool:
    return view.is_constant and len(view.span) == 1


def _inlined(view: View) -> Expression:
    loaded = load(view)
    return (
        literal(view.array().flat[0].item(), loaded.data_type) if _is_one_number(view) else loaded
    )


def _is_foldable(step: Map) -> bool:
    return (
        can_fold(step.inputs)
        and step.output.size == step.output.buffer.size
        and step.output.size <= max(view.buffer.size for view in step.inputs)
        and all(_is_exact(each, step.instructions) for each in step.instructions)
    )


def can_fold(views: Sequence[View]) -> bool:
    return bool(views) and all(view.is_constant for view in views) and _cost(views) <= _MAX_COST


def _cost(views: Sequence[View]) -> int:
    return 1 + sum(view.buffer.constant.cost for view in views if view.buffer.constant)


def _is_exact(instruction: Instruction, code: Sequence[Instruction]) -> bool:
    if instruction.op == "cast":
        return code[instruction.arguments[0]].data_type != "float32"
    if instruction.op in ("load", "literal", *_ON_ANY_TYPE):
        return True
    return instruction.op in _EXACT and instruction.data_type == "float32"


def recipe(expression: Expression, data_type: str) -> Constant:
    """The constant that an exact expression over constants gives, computed when it is read."""
    views, code = flatten(expression)

    def read() -> Array:
        results: list[Array] = []
        with np.errstate(all="ignore"):
            for op, compute_type, arguments, value in code:
                operands = [results[argument] for argument in arguments]
                if op in _EXACT:
                    result = _EXACT[op](*operands)
                elif op == "load":
                    result = views[value].array()
                else:
                    result = value if op == "literal" else operands[0]
                results.append(np.asarray(result, compute_type))
            return np.asarray(results[-1], data_type, order="C")

    key = (repr(code), data_type, *(view.constant_key for view in views))
    return Recipe(key, read, _cost(views), views, code)
