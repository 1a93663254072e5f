"""What a diff found out about one node, one fault and one backend."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from nnapi._diff.evidence import Evidence
from nnapi._diff.measure import Difference
from nnapi._diff.trace import Trace
from nnapi._graph.graph import Node

FaultKind = Literal["node", "fused", "graph", "import", "reference"]
CauseKind = Literal["overflow", "quantizer", "comparison", "cancellation", "division", "rounding"]

_NONE = Difference()


@dataclass(frozen=True)
class NodeRecord:
    """One node on one backend."""

    backend: str
    position: int  # in the order that the graph's nodes run
    label: str
    op: str
    local: Difference = _NONE  # of the node alone, on the reference's inputs
    accumulated: Difference = _NONE  # with every node before it run by the backend too
    makes_non_finite: bool = False  # a NaN or an infinity, from finite inputs

    @classmethod
    def of(cls, backend: str, trace: Trace, node: Node, **found: Any) -> Self:
        return cls(backend, trace.positions[node], node.label, node.op, **found)

    @property
    def ok(self) -> bool:
        return not self.local.mismatches

    @property
    def name(self) -> str:
        """The label, or the operator and position of a node that has none."""
        return self.label or f"{self.op} #{self.position}"


@dataclass(frozen=True)
class Fault:
    """Nodes that a backend gets wrong although their inputs are right."""

    backend: str
    kind: FaultKind
    nodes: tuple[NodeRecord, ...]  # of a `reference` fault, on the backend that showed it up
    _evidence: Evidence = field(repr=False, compare=False)

    @property
    def difference(self) -> Difference:
        return self._evidence.difference


@dataclass(frozen=True)
class Finding:
    """The faults of one backend with the same operators, which one faulty kernel would explain."""

    backend: str
    kind: FaultKind
    ops: tuple[str, ...]
    faults: tuple[Fault, ...]

    @property
    def worst(self) -> Fault:
        return max(self.faults, key=lambda fault: fault.difference.tolerance)


@dataclass(frozen=True)
class Cause:
    """The node at which an error jumps, in a run with no fault."""

    kind: CauseKind
    node: NodeRecord
    before: float  # the error in its operands, over their largest magnitude
    after: float


@dataclass(frozen=True)
class BackendReport:
    name: str
    description: str
    seconds: float | None = None  # one run of the optimised graph
    outputs: Mapping[str, Difference] = field(default_factory=dict)  # of that run
    nodes: tuple[NodeRecord, ...] = field(default=(), repr=False)
    faults: tuple[Fault, ...] = ()
    error: str | None = None  # why the backend could not run the graph
    remark: str | None = None
    cause: Cause | None = None  # why the outputs differ, if they do with no fault
    not_compared: Mapping[int, str] = field(default_factory=dict)  # why, by a node's position
    _reference_faults: tuple[Fault, ...] = field(default=(), repr=False)

    @property
    def ok(self) -> bool:
        return not self.faults and self.error is None and self.cause is None

    @property
    def output_error(self) -> float | None:
        return max((output.scaled for output in self.outputs.values()), default=None)
