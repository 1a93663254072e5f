"""Finds layer normalization, GELU and log-softmax where they are written out as arithmetic."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

from nnapi._onnx.body import Node
from nnapi._onnx.tensor import Tensor

# A name binds any tensor, a number matches a scalar constant, and a tuple is a node: its operator
# and its inputs. A reduction must keep its axes, and binds "axes".
Pattern: TypeAlias = "str | float | tuple[Pattern, ...]"
Bindings: TypeAlias = Mapping[str, str | tuple[int, ...]]

FUSED_LAYER_NORM = "fused layer normalization"
FUSED_GELU = "fused GELU"
FUSED_LOG_SOFTMAX = "fused log-softmax"

_COMMUTATIVE = ("Add", "Mul")

_CENTRED: Pattern = ("Sub", "x", ("ReduceMean", "x"))
_DEVIATIONS: list[Pattern] = [
    ("Sqrt", ("Add", ("ReduceMean", square), "epsilon"))
    for square in (("Pow", _CENTRED, 2.0), ("Mul", _CENTRED, _CENTRED))
]
_NORMALIZED: list[Pattern] = [
    *(("Div", _CENTRED, deviation) for deviation in _DEVIATIONS),
    *(("Mul", _CENTRED, ("Reciprocal", deviation)) for deviation in _DEVIATIONS),
]
_LAYER_NORMS: list[Pattern] = [
    *(("Add", ("Mul", normalized, "scale"), "bias") for normalized in _NORMALIZED),
    *(("Mul", normalized, "scale") for normalized in _NORMALIZED),
    *_NORMALIZED,
]
_GELUS: list[Pattern] = [
    ("Mul", ("Mul", first, second), last)
    for scaled in (("Div", "x", math.sqrt(2)), ("Mul", "x", math.sqrt(0.5)))
    for gate in [("Add", ("Erf", scaled), 1.0)]
    for first, second, last in (("x", gate, 0.5), ("x", 0.5, gate), (gate, 0.5, "x"))
]
_SHIFTED: Pattern = ("Sub", "x", ("ReduceMax", "x"))
_LOG_SOFTMAX: Pattern = ("Sub", _SHIFTED, ("Log", ("ReduceSum", ("Exp", _SHIFTED))))


def fuse(nodes: Sequence[Node], constants: Mapping[str, Tensor]) -> list[Node]:
    """Replace the last node of each pattern. The others stay, in case something else uses them."""
    ops = {node.op for node in nodes}
    matcher = _Matcher(nodes, constants)
    if "Erf" in ops:
        nodes = [matcher.gelu(node) or node for node in nodes]
    if "ReduceMean" in ops and "Sqrt" in ops:
        nodes = [matcher.layer_norm(node) or node for node in nodes]
    if "ReduceMax" in ops and "Log" in ops:
        nodes = [matcher.log_softmax(node) or node for node in nodes]
    return list(nodes)


def _fused(op: str, last: Node, inputs: Sequence[str], **attributes: object) -> Node:
    return Node(op, last.label, tuple(inputs), last.outputs, attributes, is_fused=True)


class _Matcher:
    def __init__(self, nodes: Sequence[Node], constants: Mapping[str, Tensor]) -> None:
        self._producers = {name: node for node in nodes for name in node.outputs}
        self._constants = constants

    def gelu(self, node: Node) -> Node | None:
        for found in self._matches_of(_GELUS, node):
            return _fused(FUSED_GELU, node, [str(found["x"])])
        return None

    def log_softmax(self, node: Node) -> Node | None:
        for found in self._matches_of([_LOG_SOFTMAX], node):
            return _fused(FUSED_LOG_SOFTMAX, node, [str(found["x"])], axes=found["axes"])
        return None

    def layer_norm(self, node: Node) -> Node | None:
        for found in self._matches_of(_LAYER_NORMS, node):
            epsilon = self._scalar(str(found["epsilon"]))
            affine = [str(found[name]) for name in ("scale", "bias") if name in found]
            if epsilon is not None and all(name in self._constants for name in affine):
                inputs = [str(found["x"]), *affine]
                return _fused(FUSED_LAYER_NORM, node, inputs, axes=found["axes"], epsilon=epsilon)
        return None

    def _matches_of(self, patterns: Sequence[Pattern], node: Node) -> Iterator[Bindings]:
        if node.op in ("Add", "Sub", "Mul", "Div"):
            for pattern in patterns:
                yield from self._matches(pattern, node.outputs[0], {})

    def _matches(self, pattern: Pattern, name: str, found: Bindings) -> Iterator[Bindings]:
        if isinstance(pattern, str):
            if found.get(pattern, name) == name:
                yield {**found, pattern: name}
        elif not isinstance(pattern, tuple):
            value = self._scalar(name)
            tolerance = 1e-3 if value and self._constants[name].data_type == "float16" else 1e-6
            if value is not None and math.isclose(value, pattern, rel_tol=tolerance):
                yield found
        elif not (node := self._producers.get(name)) or node.op != pattern[0] or not node.schema:
            return
        elif node.op.startswith("Reduce"):
            axes = self._kept_axes(node)
            if axes and found.get("axes", axes) == axes:
                yield from self._matches(pattern[1], node.inputs[0], {**found, "axes": axes})
        elif not node.attributes:
            yield from self._each_matches(pattern[1:], node.inputs, found)
            if node.op in _COMMUTATIVE:
                yield from self._each_matches(pattern[1:], node.inputs[::-1], found)

    def _each_matches(
        self, patterns: Sequence[Pattern], names: Sequence[str], found: Bindings
    ) -> Iterator[Bindings]:
        for first in self._matches(patterns[0], names[0], found):
            if len(patterns) == 1:
                yield first
            else:
                yield from self._matches(patterns[1], names[1], first)

    def _scalar(self, name: str) -> float | None:
        """The value of a float constant without axes, which cannot change a result's rank."""
        tensor = self._constants.get(name)
        if tensor is None or tensor.array is None or tensor.rank or tensor.array.dtype.kind != "f":
            return None
        return float(tensor.array) if math.isfinite(tensor.array) else None

    def _kept_axes(self, node: Node) -> tuple[int, ...]:
        others = {"keepdims": 1, **node.attributes}
        axes = others.pop("axes", ())
        others.pop("noop_with_empty_axes", None)
        if others != {"keepdims": 1}:
            return ()
        given = self._constants.get(node.inputs[-1]) if len(node.inputs) > 1 else None
        return tuple(axes if given is None or given.array is None else given.array.ravel().tolist())
