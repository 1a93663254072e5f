"""Pairs the tensors of a narrow model with its source's, and cuts both into layers at the pairs."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from nnapi._diff.subject import Subject
from nnapi._diff.tolerance.site import PRODUCTS
from nnapi._diff.trace import Piece, Trace
from nnapi._graph.data_types import FLOAT_TYPES
from nnapi._graph.graph import Node, Value
from nnapi._graph.operators import movement

# What ONNX Runtime's quantizers and the float16 converters add to a tensor's name.
_RENAMED = re.compile(
    r"(_quantized|_dequantized|_(De)?[qQ]uantizeLinear(_Input|_Output)?(_\d+)?|_cast_to_\w+|_fp16)+$"
)


@dataclass(frozen=True, eq=False)
class Pair:
    """A tensor of the baseline, and the nodes of each model that compute it from earlier ones."""

    name: str
    wide: Piece
    narrow: Piece
    main: Node  # of the wide piece: its last product, if it has one
    is_narrowed: bool  # a tool made it narrow, and so can be told not to

    @property
    def tensor(self) -> Value:
        return self.wide.outputs[0]


class Matching:
    """Finds, by name, the narrow model's counterpart of each tensor of the baseline.

    The narrow model is the quantized or float16 one, and the wide one is its baseline. What
    quantizing, dequantizing and casting make of a tensor are called its forms.
    """

    def __init__(self, subjects: tuple[Subject, Subject], narrow: Trace, wide: Trace) -> None:
        self.narrow, self.wide = narrow, wide
        self.sources: dict[Value, Value] = {}  # the baseline's value for each that a layer may read
        self.pairs: dict[Value, Pair] = {}  # by the baseline's value, in its order
        self._handed_on: dict[Value, Value] = {}  # the baseline's, for a layer's quantized result
        ours, theirs = _names(subjects[0], narrow), _names(subjects[1], wide)
        for name, value in theirs.items():
            if value not in wide.producers and name in ours:
                self.sources[self._origin(ours[name])] = value
        results = set(wide.graph.outputs.values())
        named = {
            value: name
            for name, value in reversed(theirs.items())
            if value in wide.producers and (value.data_type in FLOAT_TYPES or value in results)
        }
        self.tensors = len(named)
        found = self._counterparts(ours, theirs)
        for value in (it for it in wide.producers if it in named and it in found):
            self._add(named[value], value, found[value])

    def source(self, value: Value) -> Value | None:
        """The baseline's value for one that a narrow layer reads."""
        return self.sources.get(value) or self._handed_on.get(value)

    def _counterparts(self, ours: dict[str, Value], theirs: dict[str, Value]) -> dict[Value, Value]:
        """A tensor's own name is tried before the names of its casts, which exporters renumber."""
        found: dict[Value, Value] = {}
        taken = set(self.sources)
        for name, value in sorted(ours.items(), key=lambda it: self._origin(it[1]) is not it[1]):
            origin, wide = (
                self._origin(value),
                theirs.get(name) or theirs.get(_RENAMED.sub("", name)),
            )
            if wide is None or wide in found or origin in taken or origin.shape != wide.shape:
                continue
            is_alike = (origin.data_type in FLOAT_TYPES) == (wide.data_type in FLOAT_TYPES)
            if is_alike and origin in self.narrow.producers:
                found[wide] = origin
                taken.add(origin)
        return found

    def _add(self, name: str, tensor: Value, origin: Value) -> None:
        """Add a layer. A quantized one includes the quantizers of its input and its output.

        Excluding the layer from quantization removes both, so both count as its error.
        """
        narrow, maker = self.narrow, self.narrow.producers[origin]
        result = self._requantized(origin)
        whole = narrow.piece_for(result, self.sources.__contains__)
        products = [it for it in whole.nodes if it.op in PRODUCTS]
        is_quantized = result is not origin or any(
            self._is_dequantized(it) for node in products for it in node.inputs.values()
        )
        piece = (
            whole
            if is_quantized
            else narrow.piece_for(result, lambda it: self.source(it) is not None)
        )
        wide = self.wide.piece_for(tensor, self.pairs.__contains__)
        main = next(
            (it for it in reversed(wide.nodes) if it.op in (*PRODUCTS, "gather")), wide.nodes[-1]
        )
        has_narrow_weights = any(
            self._is_dequantized(it) and it not in narrow.variable
            for node in piece.nodes
            for it in (*node.inputs.values(), *node.outputs)
        )
        is_narrowed = (
            is_quantized or has_narrow_weights or maker.op == "dequantize_linear"
        ) or any(it.outputs[0].data_type == "float16" for it in piece.nodes)
        self.pairs[tensor] = Pair(name, wide, piece, main, is_narrowed)
        self.sources[origin] = tensor
        if result is not origin:
            self._handed_on.update(dict.fromkeys(self._dequantized(origin), tensor))
        widened = (
            it for it in self._readers(origin, "cast") if it.outputs[0].data_type == "float32"
        )
        self.sources.update((it.outputs[0], tensor) for it in widened)

    def _origin(self, value: Value) -> Value:
        """The float tensor of which the value is a form."""
        node = self.narrow.producers.get(value)
        if node is None or node.op not in ("quantize_linear", "dequantize_linear", "cast"):
            return value
        source = node.inputs["input"]
        if node.op == "cast" and value.data_type not in FLOAT_TYPES:
            return value
        origin = self._origin(source)
        return origin if origin.data_type in FLOAT_TYPES else value

    def _requantized(self, origin: Value) -> Value:
        """The value after the quantizer that ends its node, if that is a quantized one."""
        node, readers = self.narrow.producers[origin], self.narrow.readers[origin]
        if not all(it and it.op == "quantize_linear" for it in readers):
            return origin
        result = next(self._dequantized(origin), origin)
        floats = [it for it in node.inputs.values() if it.data_type in FLOAT_TYPES]
        # A node with one operand may merely lie between two that are quantized.
        is_quantized = len(floats) > 1 and all(map(self._is_dequantized, floats))
        is_one_node = any(it and it.label == node.label for it in readers)  # as QLinearConv is
        return (
            result if is_quantized or is_one_node or None in self.narrow.readers[result] else origin
        )

    def _dequantized(self, origin: Value) -> Iterator[Value]:
        for quantizer in self._readers(origin, "quantize_linear"):
            for node in self._readers(quantizer.outputs[0], "dequantize_linear"):
                yield node.outputs[0]

    def _readers(self, value: Value, op: str) -> Iterable[Node]:
        readers = filter(None, self.narrow.readers[value])
        return [it for it in readers if it.op == op and it.inputs["input"] is value]

    def _is_dequantized(self, value: Value) -> bool:
        while (node := self.narrow.producers.get(value)) and node.op in movement.OPERATORS:
            value = next(iter(node.inputs.values()))
        return node is not None and node.op == "dequantize_linear"


def _names(subject: Subject, trace: Trace) -> dict[str, Value]:
    """The values that depend on an input. A graph that was built by hand has labels for names."""
    graph = subject.graph
    labelled = defaultdict(list)
    for node in graph.nodes if subject.model is None else ():
        labelled[node.label].append(node.outputs[0])
    pairs = [*subject.tensors, *((name, it[-1]) for name, it in labelled.items() if name)]
    pairs += [] if subject.stages else [*graph.inputs.items(), *graph.outputs.items()]
    names: dict[str, Value] = {}
    for name, value in pairs:
        if value in trace.variable:
            names.setdefault(
                name if name not in names or names[name] is value else f"{name}, handed on", value
            )
    return names
