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


class Verdict(NamedTuple):
    failure: str | None = None
    applies: bool = True


def try_case(case: Case, context: MLContext) -> Verdict:
    try:
        return (
            Verdict(case.failure(context)) if case.applies_to(context) else Verdict(applies=False)
        )
    except Exception as error:  # whatever a faulty backend raises is a result too
        return Verdict(f"{type(error).__name__}: {error}")


@dataclass
class Column:
    """The results of one backend."""

    description: str
    cases: Counter[str] = field(default_factory=Counter)  # by operator
    failures: list[Failure] = field(default_factory=list)
    not_applicable: list[str] = field(default_factory=list)  # counted neither as run nor as passed

    def add(self, case: Case, verdict: Verdict) -> None:
        self.cases[case.operator] += verdict.applies
        if not verdict.applies:
            self.not_applicable.append(case.name)
        elif verdict.failure:
            self.failures.append(Failure(case.operator, case.name, verdict.failure))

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

    @property
    def notes(self) -> list[str]:
        """What was left out, and why."""
        return [
            f"{name}: {len(column.not_applicable)} of the cases need other limits than the "
            "backend's, and do not apply"
            for name, column in self.columns.items()
            if column.not_applicable
        ] + [f"{name} was not tested: {reason}" for name, reason in self.unavailable.items()]

    def to_json(self) -> dict[str, Any]:
        def counts(column: Column, operator: str | None = None) -> dict[str, int]:
            return dict(zip(("passed", "cases"), column.score(operator), strict=True))

        backends = {
            name: {
                "description": column.description,
                **counts(column),
                "operators": {operator: counts(column, operator) for operator in self.operators},
                "failures": [failure._asdict() for failure in column.failures],
                "not_applicable": column.not_applicable,
            }
            for name, column in self.columns.items()
        }
        return {"ok": self.ok, "backends": backends, "unavailable": self.unavailable}
