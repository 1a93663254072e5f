"""Turns a function that draws a graph into a case for each operator, type and parameter."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, TypeAlias

from nnapi import MLOperand
from nnapi._conform.case import GraphCase, Sketch
from nnapi._conform.generated.accuracy import expectations
from nnapi._conform.generated.samples import Sampler
from nnapi._graph.operators import OPERATORS

Outputs: TypeAlias = MLOperand | Sequence[MLOperand]
Drawing: TypeAlias = Callable[..., Outputs]  # takes a Sampler, and the parameters by name

FLOAT32 = ("float32",)
ONE_OF_EACH_WIDTH = ("uint8", "float16", "float32", "int64")


class Family:
    def __init__(self) -> None:
        self.cases: list[GraphCase] = []

    def add(
        self,
        *operators: str,
        types: Sequence[str] | None = None,
        also_variable: bool = False,
        **grid: Iterable[Any],
    ) -> Callable[[Drawing], Drawing]:
        """Add a case for each operator, type and combination of the parameters in `grid`.

        The types are those that the main operand allows, narrowed to `types` if that is given.
        `also_variable` repeats each case with inputs in the place of its constants.
        """

        def register(drawing: Drawing) -> Drawing:
            for operator, *values in itertools.product(operators, *grid.values()):
                parameters = dict(zip(grid, values, strict=True))
                for data_type in _data_types(operator, types):
                    case = _case(drawing, operator, data_type, parameters)
                    self.cases += [case, case.with_variable_operands()] if also_variable else [case]
            return drawing

        return register


def _data_types(operator: str, chosen: Sequence[str] | None) -> Sequence[str]:
    if operator not in OPERATORS:
        return chosen or ()
    allowed = OPERATORS[operator].main_operand.data_types
    return [name for name in chosen or allowed if name in allowed]


def _case(drawing: Drawing, operator: str, data_type: str, parameters: dict[str, Any]) -> GraphCase:
    words = [drawing.__name__.replace("_", " "), data_type]
    words += [f"{name}={value}" for name, value in parameters.items()]
    draw = partial(_draw, partial(drawing, **parameters), operator, data_type)
    return GraphCase(operator, f"own/{operator}: {', '.join(words)}", draw, expectations)


def _draw(drawing: Drawing, operator: str, data_type: str, sketch: Sketch) -> dict[str, MLOperand]:
    drawn = drawing(Sampler(sketch, operator, data_type))
    outputs = [drawn] if isinstance(drawn, MLOperand) else drawn
    return {f"output{index}": output for index, output in enumerate(outputs)}
