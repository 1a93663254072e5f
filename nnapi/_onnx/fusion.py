"""Finds normalizations, GELU and log-softmax where they are written out as arithmetic.

Written out, each step rounds to the tensor's type, and in float16 the square of 256 is infinite.
It also joins an integer product with the scales that make it a float again.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from onnx import TensorProto

from nnapi._onnx.body import OnnxNode
from nnapi._onnx.tensor import Tensor

# A name binds any tensor, a number matches a constant of that one value, a list matches as any of
# its members does, and a tuple is a node: its operator and its inputs. A reduction must keep its
# axes, and binds "axes".
Pattern: TypeAlias = "str | float | list[Pattern] | tuple[Pattern, ...]"
Bindings: TypeAlias = Mapping[str, Any]

# Each has the attribute `rank`, the least that the pattern's constants leave its result with.
FUSED_LAYER_NORM = "fused layer normalization"
FUSED_RMS_NORM = "fused RMS normalization"
FUSED_ROOT_MEAN_SQUARE = "fused root mean square"
FUSED_GELU = "fused GELU"
FUSED_LOG_SOFTMAX = "fused log-softmax"

# Their inputs are the two operands, their two scales in either order, their zero points and a bias.
FUSED_SCALED = {"MatMulInteger": "scaled MatMulInteger", "ConvInteger": "scaled ConvInteger"}

SPATIAL = "spatial"  # as `axes`: all after the first two

_COMMUTATIVE = ("Add", "Mul", "Max")


def _square(x: Pattern) -> Pattern:
    return [("Pow", x, 2.0), ("Mul", x, x)]


def _mean(x: Pattern) -> Pattern:
    return [("ReduceMean", x), ("GlobalAveragePool", x)]


def _root(variance: Pattern) -> Pattern:
    padded = ("Add", variance, "epsilon")
    return [("Sqrt", padded), ("Pow", padded, 0.5)]


def _inverse_root(variance: Pattern) -> Pattern:
    root = _root(variance)
    return [("Reciprocal", root), ("Div", 1.0, root), ("Pow", ("Add", variance, "epsilon"), -0.5)]


def _standardized(x: Pattern, variance: Pattern) -> Pattern:
    return [("Div", x, _root(variance)), ("Mul", x, _inverse_root(variance))]


def _layer_norm() -> Pattern:
    mean = _mean("x")
    centred = ("Sub", "x", mean)
    from_moments = ("Sub", _mean(_square("x")), _square(mean))
    variance: Pattern = [_mean(_square(centred)), from_moments, ("Max", from_moments, 0.0)]
    factor: Pattern = [("Mul", _inverse_root(variance), "scale"), _inverse_root(variance)]
    unbiased: Pattern = [
        ("Mul", _standardized(centred, variance), "scale"),
        ("Mul", centred, ("Mul", _inverse_root(variance), "scale")),
    ]
    # Keras writes `x * k + (bias - mean * k)`. Both `k` must be one tensor.
    shift: Pattern = [
        ("Sub", "bias", ("Mul", mean, "k")),
        ("Add", "bias", ("Mul", ("Neg", mean), "k")),
        ("Mul", ("Neg", mean), "k"),
    ]
    keras = ("Add", ("Mul", "x", (_NAMED, "k", factor)), shift)
    return [keras, ("Add", unbiased, "bias"), unbiased, _standardized(centred, variance)]


def _gelu() -> Pattern:
    gate: Pattern = (
        "Add",
        ("Erf", [("Div", "x", math.sqrt(2)), ("Mul", "x", math.sqrt(0.5))]),
        1.0,
    )
    orders: list[tuple[Pattern, ...]] = [("x", gate, 0.5), ("x", 0.5, gate), (gate, 0.5, "x")]
    return [("Mul", ("Mul", first, second), last) for first, second, last in orders]


_NAMED = "named"  # as an operator: a tensor that matches both a name and a pattern
_SHIFTED: Pattern = ("Sub", "x", ("ReduceMax", "x"))
_MEANS = {"ReduceMean", "GlobalAveragePool"}

# In order of preference: the operator, its pattern, and operators of which a match needs one.
_FUSIONS: list[tuple[str, Pattern, set[str]]] = [
    (FUSED_GELU, _gelu(), {"Erf"}),
    (FUSED_LAYER_NORM, _layer_norm(), _MEANS),
    (FUSED_RMS_NORM, _standardized("x", _mean(_square("x"))), _MEANS),
    (FUSED_ROOT_MEAN_SQUARE, _root(_mean(_square("x"))), _MEANS),  # whatever is done with it
    (FUSED_LOG_SOFTMAX, ("Sub", _SHIFTED, ("Log", ("ReduceSum", ("Exp", _SHIFTED)))), {"Log"}),
]


def fuse(nodes: Sequence[OnnxNode], constants: Mapping[str, Tensor]) -> list[OnnxNode]:
    """Replace the last node of each pattern. The others stay, in case something else uses them."""
    ops = {node.op for node in nodes}
    fusions = [(op, pattern) for op, pattern, needs in _FUSIONS if needs & ops]
    matcher = _Matcher(nodes, constants)
    if ops.intersection(FUSED_SCALED):
        nodes = [matcher.scaled_product(node) or node for node in nodes]
    return [next(matcher.replacements(node, fusions), node) for node in nodes]


class _Matcher:
    def __init__(self, nodes: Sequence[OnnxNode], constants: Mapping[str, Tensor]) -> None:
        self._producers = {name: node for node in nodes if node.schema for name in node.outputs}
        self._constants = constants

    def replacements(
        self, node: OnnxNode, fusions: Sequence[tuple[str, Pattern]]
    ) -> Iterator[OnnxNode]:
        if node.op not in ("Add", "Sub", "Mul", "Div", "Sqrt", "Pow") or not node.schema:
            return
        for op, pattern in fusions:
            for found in self._matches(pattern, node.outputs[0], {"rank": 0}):
                inputs = tuple(found.get(name, "") for name in ("x", "scale", "bias"))
                if all(name in self._constants for name in inputs[1:] if name):
                    settings = {it: found[it] for it in ("axes", "epsilon", "rank") if it in found}
                    yield OnnxNode(op, node.label, inputs, node.outputs, settings, is_fused=True)

    def scaled_product(self, node: OnnxNode) -> OnnxNode | None:
        """`float(integer product) * (one scale * the other)`, as dynamic quantization writes it.

        Its older releases add a bias to the product, as integers.
        """
        if node.op != "Mul" or not node.schema:
            return None
        for found in self._matches(("Mul", "wide", ("Mul", "a", "b")), node.outputs[0], {}):
            cast = self._producers.get(found["wide"])
            if not cast or cast.op != "Cast" or cast.attributes["to"] != TensorProto.FLOAT:
                continue
            for terms in self._matches(["sums", ("Add", "sums", "bias")], cast.inputs[0], {}):
                product = self._producers.get(terms["sums"])
                if product and product.op in FUSED_SCALED:
                    x, w, x_zero, w_zero = (*product.inputs, "", "")[:4]
                    inputs = (x, w, found["a"], found["b"], x_zero, w_zero, terms.get("bias", ""))
                    op, settings = FUSED_SCALED[product.op], product.attributes
                    return OnnxNode(
                        op, product.label, inputs, node.outputs, settings, is_fused=True
                    )
        return None

    def _matches(self, pattern: Pattern, name: str, found: Bindings) -> Iterator[Bindings]:
        if isinstance(pattern, list):
            for member in pattern:
                yield from self._matches(member, name, found)
        elif isinstance(pattern, tuple):
            yield from self._node_matches(pattern, name, found)
        elif isinstance(pattern, str) and pattern != "epsilon":
            if self._is_same(found.get(pattern, name), name):
                yield {pattern: name, **found}
        elif (value := self._number(name)) is not None:
            tensor = self._constants[name]
            found = {**found, "rank": max(found["rank"], tensor.rank)}
            tolerance = 1e-3 if tensor.data_type == "float16" else 1e-6
            if isinstance(pattern, str):
                yield {**found, "epsilon": value}
            # With more axes, an exponent could shift those of a later reduction.
            elif tensor.rank <= 1 and math.isclose(value, pattern, rel_tol=tolerance):
                yield found

    def _node_matches(
        self, pattern: tuple[Pattern, ...], name: str, found: Bindings
    ) -> Iterator[Bindings]:
        op, *arguments = pattern
        if op == _NAMED:
            yield from self._each_matches(arguments, [name, name], found)
        elif not (node := self._producers.get(name)) or node.op != op:
            return
        elif node.op.startswith(("Reduce", "Global")):
            axes = self._kept_axes(node)
            if axes and found.get("axes", axes) == axes:
                yield from self._matches(arguments[0], node.inputs[0], {**found, "axes": axes})
        elif not node.attributes and len(node.inputs) == len(arguments):
            yield from self._each_matches(arguments, node.inputs, found)
            if node.op in _COMMUTATIVE:
                yield from self._each_matches(arguments, node.inputs[::-1], found)

    def _each_matches(
        self, patterns: Sequence[Pattern], names: Sequence[str], found: Bindings
    ) -> Iterator[Bindings]:
        for first in self._matches(patterns[0], names[0], found):
            if len(patterns) == 1:
                yield first
            else:
                yield from self._matches(patterns[1], names[1], first)

    def _is_same(self, one: str, other: str) -> bool:
        """PyTorch casts a tensor anew for each use. A pattern's tensors all have one type, so it
        makes no difference which of the casts is read, or whether the tensor itself is."""
        return bool({one, self._before_cast(one)} & {other, self._before_cast(other)})

    def _before_cast(self, name: str) -> str:
        node = self._producers.get(name)
        return node.inputs[0] if node and node.op == "Cast" else name

    def _number(self, name: str) -> float | None:
        tensor = self._constants.get(name)
        if tensor is None or tensor.size != 1 or tensor.array is None:
            return None
        value = tensor.array.item()
        return value if tensor.array.dtype.kind in "fi" and math.isfinite(value) else None

    def _kept_axes(self, node: OnnxNode) -> tuple[int, ...] | str:
        if node.op == "GlobalAveragePool":
            return SPATIAL
        others = {"keepdims": 1, **node.attributes}
        axes = others.pop("axes", ())
        others.pop("noop_with_empty_axes", None)
        if others != {"keepdims": 1}:
            return ()
        given = self._constants.get(node.inputs[-1]) if len(node.inputs) > 1 else None
        return tuple(axes if given is None or given.array is None else given.array.ravel().tolist())
