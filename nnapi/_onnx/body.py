"""An ONNX graph, branch or function as plain data that holds on to no protobuf message."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

from onnx.defs import OpSchema

from nnapi._errors import OperationError
from nnapi._onnx.tensor import Tensor


@dataclass(frozen=True, eq=False, slots=True)
class OnnxNode:
    op: str  # with its domain in front, unless that is ONNX's own
    label: str
    inputs: tuple[str, ...]  # "" for an optional one that is left out
    outputs: tuple[str, ...]  # "" for one that nothing uses
    attributes: Mapping[str, Any] = field(default_factory=dict)
    opset: int = 0
    schema: OpSchema | None = None
    serialized: bytes = b""  # the NodeProto, for ONNX's shape inference and function bodies
    function: "Body | None" = None  # what the node calls, if the model defines it
    is_fused: bool = False  # made by `fusion`, and no operator of ONNX's
    expansions: dict[Any, "Body"] = field(default_factory=dict)  # ONNX's, by input types

    @property
    def branches(self) -> list["Body"]:
        return [value for value in self.attributes.values() if isinstance(value, Body)]

    def reads(self) -> Iterator[str]:
        """The names that the node needs, with those that its branches capture."""
        yield from filter(None, self.inputs)
        for branch in self.branches:
            yield from branch.captures


@dataclass(frozen=True, eq=False, slots=True)
class Body:
    inputs: tuple[str, ...]
    constants: Mapping[str, Tensor]
    nodes: tuple[OnnxNode, ...]  # in an order that runs
    outputs: tuple[str, ...]
    captures: tuple[str, ...]  # names that must come from an enclosing graph
    # The shapes and types that the file gives for outputs, with 0 for a size that it leaves open.
    declared: Mapping[str, tuple[list[int], str]] = field(default_factory=dict)


def in_running_order(nodes: Sequence[OnnxNode]) -> list[OnnxNode]:
    """The file's own order if that runs, as it nearly always does."""
    positions: dict[str, int] = {}
    for position, node in enumerate(nodes):
        for name in filter(None, node.outputs):
            if positions.setdefault(name, position) != position:
                raise OperationError(f"two nodes write the tensor {name!r}")
    needs = {
        position: [positions[name] for name in node.reads() if name in positions]
        for position, node in enumerate(nodes)
    }
    if all(earlier < position for position in needs for earlier in needs[position]):
        return list(nodes)
    try:
        return [nodes[position] for position in TopologicalSorter(needs).static_order()]
    except CycleError as cycle:
        label = nodes[cycle.args[1][0]].label
        raise OperationError(f"the graph has a cycle through the node {label!r}") from None


def live_body(
    inputs: Sequence[str],
    constants: Mapping[str, Tensor],
    nodes: Sequence[OnnxNode],
    outputs: Sequence[str],
) -> Body:
    """The body of just those nodes and constants that the outputs depend on."""
    needed = dict.fromkeys(outputs)
    kept = []
    for node in reversed(nodes):
        used = tuple([name if name and name in needed else "" for name in node.outputs])
        if any(used):
            kept.append(node if used == node.outputs else replace(node, outputs=used))
            needed.update(dict.fromkeys(node.reads()))
    defined = {*inputs, *constants, *(name for node in kept for name in node.outputs if name)}
    return Body(
        tuple(inputs),
        {name: tensor for name, tensor in constants.items() if name in needed},
        tuple(reversed(kept)),
        tuple(outputs),
        tuple(name for name in needed if name not in defined),
    )
