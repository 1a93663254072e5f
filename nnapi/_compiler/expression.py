"""Element-wise expressions: the body of a map.

Arithmetic happens in five compute types. A load widens float16 to float32, int8 to int32 and
uint8 to uint32; a store rounds to nearest even, or keeps the low bits.

| `op` | Types | Meaning |
| --- | --- | --- |
| load | all | `value` is the view; in an `Instruction`, its index among the map's inputs |
| literal | all | `value` is the number, which may be NaN or infinite |
| add sub mul neg abs | all | Integers wrap |
| div | all | Integers truncate; x / 0 is 0, and the minimum / -1 wraps |
| pow | all | C's `powf`. Integers wrap; a negative power is 0 unless the base is 1 or -1 |
| min max | all | NaN if either is NaN |
| eq ne lt le | all | IEEE comparison of two arguments of one type; gives a uint32 0 or 1 |
| select | all | The second argument where the first (uint32) is not 0, else the third |
| cast | all | To `data_type`. Integers wrap. Floats truncate and saturate, and NaN becomes 0 |
| narrow | 32-bit | What a store as the type named by `value` and a load would give |
| sqrt exp expm1 log log1p sin cos tan tanh erf floor ceil | float32 | As in C |
| round_even sigmoid gelu | float32 | As in WebNN, accurate in the negative tail too |
| quantize | to 32-bit | `round_even(x / scale) + zero_point`, saturated to the type in `value` |

`quantize` takes NaN as 0, and reaches only a backend that asks for it. `silu` and `hard_swish`
reach none: those that no epilogue absorbs are written out.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from nnapi._compiler.view import View
from nnapi._graph.data_types import cast_number, integer_range

COMPUTE_TYPES = ("float32", "int32", "uint32", "int64", "uint64")
_WIDENED = {"float16": "float32", "int8": "int32", "uint8": "uint32"}
_COMPARISONS = ("eq", "ne", "lt", "le")

Term: TypeAlias = "Expression | float"


def compute_type(data_type: str) -> str:
    return _WIDENED.get(data_type, data_type)


@dataclass(frozen=True, eq=False, slots=True)
class Expression:
    op: str
    data_type: str  # of the result; a compute type
    arguments: tuple["Expression", ...] = ()
    value: Any = None

    def __add__(self, other: Term) -> "Expression":
        return apply("add", self, other)

    def __sub__(self, other: Term) -> "Expression":
        return apply("sub", self, other)

    def __mul__(self, other: Term) -> "Expression":
        return apply("mul", self, other)

    def __truediv__(self, other: Term) -> "Expression":
        return apply("div", self, other)

    def loads(self) -> list[View]:
        return [part.value for part in self.walk() if part.op == "load"]

    def walk(self) -> Iterable["Expression"]:
        """Every part once, arguments before their users."""
        parts: dict[Expression, None] = {}
        self._add_parts(parts)
        return parts

    def _add_parts(self, parts: dict["Expression", None]) -> None:
        for argument in self.arguments:
            if argument not in parts:
                argument._add_parts(parts)
        parts[self] = None

    def with_views(self, change: Callable[[View], View]) -> "Expression":
        return self.replace_loads(lambda view: load(change(view)))

    def replace_loads(self, replacement: Callable[[View], "Expression"]) -> "Expression":
        return self.rebuild(lambda part: replacement(part.value) if part.op == "load" else part)

    def rebuild(self, change: Callable[["Expression"], "Expression"]) -> "Expression":
        """With each part changed, after its arguments have been."""
        rebuilt: dict[Expression, Expression] = {}
        for part in self.walk():
            arguments = tuple([rebuilt[argument] for argument in part.arguments])
            if part.op == "narrow":
                rebuilt[part] = change(narrow(arguments[0], part.value))
            elif arguments:
                rebuilt[part] = change(Expression(part.op, part.data_type, arguments, part.value))
            else:
                rebuilt[part] = change(part)
        return rebuilt[self]


class Instruction(NamedTuple):
    """One part of a flattened expression. Arguments are indices of earlier instructions."""

    op: str
    data_type: str
    arguments: tuple[int, ...]
    value: Any


def flatten(expression: Expression) -> tuple[tuple[View, ...], tuple[Instruction, ...]]:
    """The distinct views that are loaded, and distinct instructions with the result last."""
    views: dict[View, int] = {}
    instructions: list[Instruction] = []
    known: dict[tuple[object, ...], int] = {}
    position: dict[Expression, int] = {}
    for part in expression.walk():
        value = views.setdefault(part.value, len(views)) if part.op == "load" else part.value
        arguments = tuple([position[argument] for argument in part.arguments])
        # repr tells -0.0 from 0.0.
        key = (part.op, part.data_type, arguments, repr(value) if part.op == "literal" else value)
        position[part] = known.setdefault(key, len(instructions))
        if position[part] == len(instructions):
            instructions.append(Instruction(part.op, part.data_type, arguments, value))
    return tuple(views), tuple(instructions)


def load(view: View) -> Expression:
    return Expression("load", compute_type(view.data_type), (), view)


def literal(number: float, data_type: str) -> Expression:
    return Expression("literal", data_type, (), cast_number(number, data_type))


def _typed(terms: tuple[Term, ...]) -> tuple[Expression, ...]:
    """Plain numbers become literals of the type of the expression beside them."""
    data_type = next(term.data_type for term in terms if isinstance(term, Expression))
    return tuple([t if isinstance(t, Expression) else literal(t, data_type) for t in terms])


def apply(op: str, *terms: Term) -> Expression:
    arguments = _typed(terms)
    return Expression(op, "uint32" if op in _COMPARISONS else arguments[0].data_type, arguments)


def select(condition: Expression, if_true: Term, if_false: Term) -> Expression:
    choices = _typed((if_true, if_false))
    return Expression("select", choices[0].data_type, (condition, *choices))


def clamp(x: Expression, low: float, high: float) -> Expression:
    return apply("min", apply("max", x, low), high)


def cast(x: Expression, data_type: str) -> Expression:
    return x if x.data_type == data_type else Expression("cast", data_type, (x,))


def narrow(x: Expression, data_type: str) -> Expression:
    """`x` as it would come back from a buffer of that type."""
    if data_type not in _WIDENED or x.op in _COMPARISONS:
        return x
    if x.op == "load" and x.value.data_type == data_type:
        return x
    if x.op in ("narrow", "quantize") and x.value == data_type:
        return x
    return Expression("narrow", x.data_type, (x,), data_type)


def unrounded(x: Expression) -> Expression:
    """`x` before a last rounding to float16."""
    return x.arguments[0] if x.op == "narrow" and x.value == "float16" else x


def exact_type(quantized_type: str) -> str:
    """A type that holds any sum or difference of two quantized values."""
    return "int64" if quantized_type in ("int32", "uint32") else "int32"


def codes_of(
    x: Expression, scale: Expression, zero_point: Expression, data_type: str
) -> Expression:
    """What `quantize` gives, in simpler operations and for any type of codes."""
    exact, (low, high) = exact_type(data_type), integer_range(data_type)
    reach = 2 * (high - low + 1)  # far enough to saturate, near enough that the sum cannot wrap
    steps = cast(clamp(apply("round_even", x / scale), -reach, reach), exact)
    return clamp(steps + cast(zero_point, exact), low, high)


def _quantize(part: Expression) -> Expression:
    x, scale, zero_point = part.arguments
    return cast(codes_of(x, scale, zero_point, part.value), part.data_type)


def silu(x: Expression) -> Expression:
    return x * apply("sigmoid", x)


def hard_swish(x: Expression) -> Expression:
    return x * clamp(x + 3, 0, 6) / 6


# Each written out in the other operations.
COMPOSITES: dict[str, Callable[[Expression], Expression]] = {
    "quantize": _quantize,
    "silu": lambda part: silu(*part.arguments),
    "hard_swish": lambda part: hard_swish(*part.arguments),
}
