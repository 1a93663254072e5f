"""The base class of the operator methods. A subclass decides where their calls are recorded."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any

from numpy.typing import DTypeLike

from nnapi._api.operand import MLOperand
from nnapi._graph.operators import NODE_OPERATORS


class BuilderCore(ABC):
    @abstractmethod
    def constant(
        self, value: Any, data_type: DTypeLike | None = None, *, shape: Iterable[int] | None = None
    ) -> MLOperand: ...

    @abstractmethod
    def _add_node(
        self, op: str, label: str, operands: Mapping[str, Any], options: Mapping[str, Any]
    ) -> list[MLOperand]:
        """Validate a call, whose arguments are as the caller gave them, and record it."""

    def _record_all(
        self, op: str, label: str, required: Mapping[str, object], /, **others: object
    ) -> list[MLOperand]:
        """Add a node. `others` holds its options and its optional operands."""
        takes = NODE_OPERATORS[op].operands
        given = {name: it for name, it in others.items() if name in takes and it is not None}
        return self._add_node(op, label, {**required, **given}, others)

    def _record(
        self, op: str, label: str, required: Mapping[str, object], /, **others: object
    ) -> MLOperand:
        return self._record_all(op, label, required, **others)[0]
