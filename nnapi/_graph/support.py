"""What a device accepts: the specification's `MLOpSupportLimits`, within the operator table."""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeAlias

from nnapi._graph.data_types import TENSOR_TYPES
from nnapi._graph.graph import Node, Value
from nnapi._graph.limits import MAX_TENSOR_BYTES
from nnapi._graph.operators import OPERATORS
from nnapi._graph.operators.definition import Accepts
from nnapi._graph.operators.idl import idl_name
from nnapi._graph.validation import rejection

LimitsSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]

REFUSAL = "the device's limits allow"  # in the message of each

_ROLES = ("input", "constant", "output")
_Key: TypeAlias = tuple[str, ...]  # one of the roles, or an operator and one of its tensors

_TABLE: dict[_Key, Accepts] = {(role,): Accepts(TENSOR_TYPES) for role in _ROLES} | {
    (op, name): accepts
    for op, operator in OPERATORS.items()
    for name, accepts in {**operator.operands, **operator.outputs}.items()
}


@dataclass(frozen=True)
class SupportLimits:
    """By default, all that the operator table allows. The checks raise `TypeError`."""

    max_tensor_bytes: int = MAX_TENSOR_BYTES
    preferred_input_layout: str = "nhwc"
    narrowed: Mapping[_Key, Accepts] = field(default_factory=dict)  # where they allow less

    def at_most(self, max_tensor_bytes: int) -> Self:
        return replace(self, max_tensor_bytes=min(self.max_tensor_bytes, max_tensor_bytes))

    def within(self, source: LimitsSource | None) -> Self:
        """These limits, narrowed by a device's `opSupportLimits()` or a JSON file of them."""
        if source is None:
            return self
        try:
            if isinstance(source, Mapping):
                return self._within(source)
            return self._within(json.loads(Path(source).read_bytes()))
        except (ValueError, RecursionError) as error:
            name = "limits" if isinstance(source, Mapping) else source
            raise ValueError(f"{name} is not a result of opSupportLimits(): {error}") from None

    def check_tensor(self, role: str, value: Value) -> Value:
        """The value, if it may be a graph's "input", "constant" or "output"."""
        if problem := self._problem((role,), value):
            raise TypeError(f"{value} is not supported: {problem}")
        return value

    def check_node(self, node: Node) -> Node:
        if not self.narrowed:
            return node
        outputs = list(OPERATORS[node.op].outputs)
        tensors = [(name.rstrip("0123456789"), value) for name, value in node.inputs.items()]
        tensors += [(outputs[index % len(outputs)], it) for index, it in enumerate(node.outputs)]
        for name, value in tensors:
            if problem := self._problem((node.op, name), value):
                raise rejection(node.op, node.label, f"{name} is {value}, and {problem}")
        return node

    def check_bindable(self, value: Value) -> Value:
        """The value, if it may be a graph's input or its output."""
        return self.check_tensor("input", value) if self._problem(("output",), value) else value

    def refusal_alone(self, node: Node) -> str | None:
        """Why the node cannot be a graph by itself, as the diff runs it."""
        try:
            self.check_node(node)
            for value in node.inputs.values():
                self.check_tensor("input" if value.constant is None else "constant", value)
            for value in node.outputs:
                self.check_tensor("output", value)
        except TypeError as error:
            return str(error)
        return None

    def as_dict(self, spell: Callable[[str], str] = str) -> dict[str, Any]:
        limits: dict[str, Any] = {
            spell("preferred_input_layout"): self.preferred_input_layout,
            spell("max_tensor_byte_length"): self.max_tensor_bytes,
        }
        for (*op, name), accepts in {**_TABLE, **self.narrowed}.items():
            parent = limits.setdefault(spell(op[0]), {}) if op else limits
            parent[spell(name)] = {
                spell("data_types"): list(accepts.data_types),
                spell("rank_range"): {"min": accepts.min_rank, "max": accepts.max_rank},
            }
        return limits

    def _problem(self, key: _Key, value: Value) -> str | None:
        if (accepts := self.narrowed.get(key)) is None:
            return None
        if value.data_type not in accepts.data_types:
            return f"{REFUSAL} {', '.join(accepts.data_types) or 'no data type'}"
        if not accepts.min_rank <= value.rank <= accepts.max_rank:
            return f"{REFUSAL} ranks {accepts.min_rank} to {accepts.max_rank}"
        return None

    def _within(self, device: object) -> Self:
        if not isinstance(device, Mapping) or not all(role in device for role in _ROLES):
            raise ValueError("it must have the members input, constant and output")
        narrowed = {}
        for key, widest in _TABLE.items():
            try:
                accepts = _narrow(self.narrowed.get(key, widest), _entry(device, key))
            except ValueError as error:
                raise ValueError(f"in {'.'.join(map(idl_name, key))}, {error}") from None
            if accepts != widest:
                narrowed[key] = accepts
        most = _member(device, "max_tensor_byte_length", int, self.max_tensor_bytes)
        layout = _member(device, "preferred_input_layout", str, self.preferred_input_layout)
        return replace(self.at_most(most), preferred_input_layout=layout, narrowed=narrowed)


def _member(parent: Mapping[str, Any], name: str, kind: type, default: Any) -> Any:
    """Under the specification's name, or the one that `op_support_limits()` gives it."""
    member = parent.get(idl_name(name), parent.get(name))
    if member is None:
        return default
    if not isinstance(member, kind):
        raise ValueError(f"{idl_name(name)} cannot be {member!r:.40}")
    return member


def _entry(device: Mapping[str, Any], key: _Key) -> Mapping[str, Any]:
    """An operator that the device does not list is refused. An operand it omits is not limited."""
    entry: Mapping[str, Any] = _member(device, key[0], Mapping, None)
    if entry is None:
        return {"dataTypes": []}
    if len(key) == 2:
        shared = _member(entry, "outputs", Mapping, {}) if key[1].startswith("output") else {}
        entry = _member(entry, key[1], Mapping, shared)  # earlier drafts had one for all outputs
    return entry


def _narrow(accepts: Accepts, entry: Mapping[str, Any]) -> Accepts:
    data_types = _member(entry, "data_types", list, accepts.data_types)
    ranks = _member(entry, "rank_range", Mapping, {})
    return accepts._replace(
        data_types=tuple(it for it in accepts.data_types if it in data_types),
        min_rank=max(accepts.min_rank, _member(ranks, "min", int, 0)),
        max_rank=min(accepts.max_rank, _member(ranks, "max", int, accepts.max_rank)),
    )
