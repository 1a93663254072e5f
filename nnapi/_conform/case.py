"""A case that builds a graph through the public builder, runs it and judges the results."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Protocol, Self

from nnapi import MLContext, MLGraphBuilder, MLOperand
from nnapi._conform.judge import Expected
from nnapi._graph.data_types import Array
from nnapi._graph.graph import Graph


class Case(Protocol):
    @property
    def operator(self) -> str:
        """The row of the matrix."""

    @property
    def name(self) -> str: ...

    def applies_to(self, context: MLContext) -> bool:
        """Whether the context has the limits that the case assumes."""

    def failure(self, context: MLContext) -> str | None:
        """What the context gets wrong, if anything."""


class Sketch(MLGraphBuilder):
    """A builder that takes operands as arrays, and remembers those that it must feed."""

    def __init__(self, context: MLContext, *, all_variable: bool) -> None:
        super().__init__(context)
        self._all_variable = all_variable
        self.feeds: dict[str, Array] = {}

    def variable(self, array: Array, data_type: str = "") -> MLOperand:
        name = f"input{len(self.feeds)}"
        self.feeds[name] = array
        return self.input(name, array.shape, data_type or array.dtype)

    def weight(self, array: Array, data_type: str = "") -> MLOperand:
        """A constant, unless this run makes every operand variable."""
        if self._all_variable:
            return self.variable(array, data_type)
        return self.constant(array, data_type or array.dtype)


@dataclass(frozen=True)
class GraphCase:
    operator: str
    name: str
    draw: Callable[[Sketch], Mapping[str, MLOperand]]
    expect: Callable[[Graph, Mapping[str, Array]], Mapping[str, Expected]]
    all_variable: bool = False

    def with_variable_operands(self) -> Self:
        return replace(self, name=f"{self.name}, all operands variable", all_variable=True)

    def applies_to(self, context: MLContext) -> bool:
        return True

    def failure(self, context: MLContext) -> str | None:
        sketch = Sketch(context, all_variable=self.all_variable)
        with sketch.build(self.draw(sketch)) as graph:
            feeds = {name: sketch.feeds[name] for name in graph.inputs}
            results = context.compute(graph, feeds)
            expected = self.expect(graph._graph, feeds)
        failures = {name: expected[name].failure(results[name]) for name in expected}
        return "; ".join(f"{name}: {text}" for name, text in failures.items() if text) or None
