"""The statement of an operator, which validation and `op_support_limits` both read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nnapi._graph.data_types import DATA_TYPES, FLOAT_TYPES, Shape, cast_number
from nnapi._graph.graph import Value
from nnapi._graph.limits import MAX_RANK
from nnapi._graph.operators.arguments import Converter


class Accepts(NamedTuple):
    """The data types and ranks of one operand."""

    data_types: tuple[str, ...] = DATA_TYPES
    min_rank: int = 0
    max_rank: int = MAX_RANK
    same_type_as: str | None = None

    def rank(self, rank: int) -> "Accepts":
        return self._replace(min_rank=rank, max_rank=rank)

    def at_least(self, rank: int) -> "Accepts":
        return self._replace(min_rank=rank)

    def like(self, operand: str) -> "Accepts":
        return self._replace(same_type_as=operand)


ANY = Accepts()
FLOATS = Accepts(FLOAT_TYPES)
SIGNED = Accepts((*FLOAT_TYPES, "int32", "int64", "int8"))
SUMMABLE = Accepts((*FLOAT_TYPES, "int32", "uint32", "int64", "uint64"))
BOOLEAN = Accepts(("uint8",))


@dataclass(frozen=True, slots=True)
class Call:
    """Operands and converted options. A rule writes the defaults it resolves into `options`."""

    inputs: Mapping[str, Value]
    options: dict[str, Any]

    @property
    def first(self) -> Value:
        return next(iter(self.inputs.values()))

    def result(self, shape: Sequence[int]) -> list[Value]:
        """One output, of the first operand's type."""
        return [Value(tuple(shape), self.first.data_type)]

    def cast_options(self, *names: str) -> None:
        for name in names:
            self.options[name] = cast_number(self.options[name], self.first.data_type)

    def axis(self) -> int:
        axis: int = self.options["axis"]
        require(axis < self.first.rank, f"axis {axis} is out of range for rank {self.first.rank}")
        return axis

    def axes(self, default: Sequence[int], name: str = "axes") -> Shape:
        if self.options[name] is None:
            self.options[name] = tuple(default)
        axes: Shape = self.options[name]
        rank = self.first.rank
        require(
            all(axis < rank for axis in axes) and len(set(axes)) == len(axes),
            f"{name} {list(axes)} must be distinct and below the rank, {rank}",
        )
        return axes

    def require_shapes(self, **shapes: Sequence[int]) -> None:
        """Check the shapes of those of the named operands that were given."""
        for name, shape in shapes.items():
            if name in self.inputs:
                matches = self.inputs[name].shape == tuple(shape)
                require(matches, f"{name} must have shape {list(shape)}")


Rule = Callable[[Call], list[Value]]


@dataclass(frozen=True, slots=True)
class Operator:
    operands: Mapping[str, Accepts]
    outputs: Mapping[str, Accepts]
    rule: Rule  # checks what the table cannot, and gives the outputs
    options: Mapping[str, Converter] = field(default_factory=dict)

    @property
    def main_operand(self) -> Accepts:
        """The one whose data type the operator is said to run in."""
        return self.operands.get("true_value") or next(iter(self.operands.values()))


def same_kind(accepts: Accepts, rule: Rule, **options: Converter) -> Operator:
    """An operator from one `input` to one `output` with the same limits."""
    return Operator({"input": accepts}, {"output": accepts}, rule, options)


def require(condition: bool, problem: str) -> None:
    if not condition:
        raise TypeError(problem)


def broadcast_shapes(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    result = [1] * rank
    for shape in shapes:
        for axis, size in enumerate(shape, rank - len(shape)):
            if result[axis] == 1:
                result[axis] = size
            elif size not in (1, result[axis]):
                listed = " and ".join(str(list(shape)) for shape in shapes)
                raise TypeError(f"shapes {listed} do not broadcast")
    return tuple(result)


def require_broadcasts_to(shape: Shape, target: Shape) -> None:
    fits = broadcast_shapes(shape, target) == target
    require(fits, f"shape {list(shape)} does not broadcast to {list(target)}")
