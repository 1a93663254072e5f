"""How each backend fares on the cases of each operator."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nnapi import MLContext
from nnapi._conform.case import Case


class Failure(NamedTuple):
    operator: str
    case: str
    reason: str


@dataclass
class Column:
    """The results of one backend."""

    description: str
    cases: Counter[str] = field(default_factory=Counter)  # by operator
    failures: list[Failure] = field(default_factory=list)

    def run(self, case: Case, context: MLContext) -> None:
        self.cases[case.operator] += 1
        try:
            reason = case.failure(context)
        except Exception as error:  # whatever a faulty backend raises is a result too
            reason = f"{type(error).__name__}: {error}"
        if reason:
            self.failures.append(Failure(case.operator, case.name, reason))

    def score(self, operator: str | None = None) -> tuple[int, int]:
        """Cases passed and cases run, for one operator or for all."""
        count = self.cases[operator] if operator else self.cases.total()
        return count - sum(operator in (None, it.operator) for it in self.failures), count


@dataclass
class Matrix:
    columns: dict[str, Column] = field(default_factory=dict)
    unavailable: dict[str, str] = field(default_factory=dict)  # the reason for each backend

    @property
    def ok(self) -> bool:
        return not any(column.failures for column in self.columns.values())

    @property
    def operators(self) -> list[str]:
        return sorted({name for column in self.columns.values() for name in column.cases})

    def to_json(self) -> dict[str, Any]:
        def counts(column: Column, operator: str | None = None) -> dict[str, int]:
            return dict(zip(("passed", "cases"), column.score(operator), strict=True))

        backends = {
            name: {
                "description": column.description,
                **counts(column),
                "operators": {operator: counts(column, operator) for operator in self.operators},
                "failures": [failure._asdict() for failure in column.failures],
            }
            for name, column in self.columns.items()
        }
        return {"ok": self.ok, "backends": backends, "unavailable": self.unavailable}
