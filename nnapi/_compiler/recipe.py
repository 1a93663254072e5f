"""Constants that are computed from others, lazily, under a key that graphs share.

Only operations that NumPy rounds exactly as the backends do are allowed; weights need no others.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from nnapi._compiler.expression import Expression, Instruction, flatten
from nnapi._compiler.program import Map
from nnapi._compiler.view import Buffer, View, coalesce
from nnapi._graph.constant import Constant
from nnapi._graph.data_types import Array, integer_range

_MAX_COST = 32  # recipes nest, so this bounds both their recursion and their repeated work
_AT_ONCE = 1 << 18  # elements, so that narrow weights are never wide as a whole
_ON_ANY_TYPE: dict[str, Callable[..., Array]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "neg": np.negative,
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "select": np.where,
}
_ON_FLOATS: dict[str, Callable[..., Array]] = {"div": np.divide, "sqrt": np.sqrt}
_ON_INTEGERS: dict[str, Callable[..., Array]] = {"min": np.minimum, "max": np.maximum}
_EXACT = _ON_ANY_TYPE | _ON_FLOATS | _ON_INTEGERS


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class Recipe(Constant):
    """The values of an expression over views of constants, in row-major order."""

    expression: Expression
    views: tuple[View, ...]
    code: tuple[Instruction, ...]

    def as_map(self, buffer: Buffer) -> Map:
        return Map(output=View.of(buffer, self.views[0].shape), expression=self.expression)


def recipe(expression: Expression, data_type: str) -> Recipe:
    views, code = flatten(expression)
    key = (repr(code), data_type, *(view.constant_key for view in views))
    read = partial(_evaluate, views, code, data_type)
    return Recipe(key, read, _cost(views), expression=expression, views=views, code=code)


def computed(expression: Expression, data_type: str = "float32") -> View:
    """A dense view of a recipe, whose loads all have one shape."""
    constant = recipe(expression, data_type)
    view = constant.views[0]
    return View.of(Buffer(data_type, view.size, constant), view.shape)


def can_fold(views: Sequence[View]) -> bool:
    return bool(views) and all(view.is_constant for view in views) and _cost(views) <= _MAX_COST


def are_safe_factors(factors: ArrayLike) -> bool:
    """Whether they can be folded into other numbers, which they might overflow or flush."""
    sizes = np.abs(np.asarray(factors, float))
    return bool(np.all((sizes >= 2.0**-40) & (sizes <= 2.0**40)))


def is_exact(code: Sequence[Instruction]) -> bool:
    def allowed(instruction: Instruction) -> bool:
        if instruction.op == "cast":
            return code[instruction.arguments[0]].data_type != "float32"
        if instruction.op in ("load", "literal", "narrow", "quantize", *_ON_ANY_TYPE):
            return True
        exact = _ON_FLOATS if instruction.data_type == "float32" else _ON_INTEGERS
        return instruction.op in exact

    return all(map(allowed, code))


def _cost(views: Sequence[View]) -> int:
    return 1 + sum(view.buffer.constant.cost for view in views if view.buffer.constant)


def _evaluate(views: Sequence[View], code: Sequence[Instruction], data_type: str) -> Array:
    arrays = [view.array() for view in coalesce(views)]
    result = np.empty(arrays[0].shape, data_type)
    step = max(_AT_ONCE * len(result) // result.size, 1)
    with np.errstate(all="ignore"):
        for first in range(0, len(result), step):
            parts = [array[first : first + step] for array in arrays]
            result[first : first + step] = parts[0] if len(code) == 1 else _run(code, parts)
    return result


def _run(code: Sequence[Instruction], loaded: Sequence[Array]) -> Array:
    results: list[Array] = []
    for op, compute_type, arguments, value in code:
        operands = [results[argument] for argument in arguments]
        if op in _EXACT:
            result = _EXACT[op](*operands)
        elif op == "quantize":
            x, scale, zero_point = operands
            result = np.clip(np.nan_to_num(np.rint(x / scale)) + zero_point, *integer_range(value))
        elif op == "narrow":
            result = operands[0].astype(value)
        elif op == "load":
            result = loaded[value]
        else:
            result = value if op == "literal" else operands[0]
        results.append(np.asarray(result, compute_type))
    return results[-1]
