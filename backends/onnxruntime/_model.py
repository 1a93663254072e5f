"""A translated graph as an ONNX model, with a name for every node and tensor."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import onnx
from onnx import helper, numpy_helper

from nnapi._graph.constant import Constant
from nnapi._graph.graph import Graph, Value
from nnapi._graph.limits import MAX_TENSOR_COUNT
from nnapi.backends.onnxruntime._export import Translated
from nnapi.backends.onnxruntime._export.draft import Symbol, element_type

_OPSET = 21
_IR_VERSION = 10
_LARGEST_INLINE_BYTES = 1024


class Weight(NamedTuple):
    """An initializer that has its name, type and shape, but no data yet."""

    initializer: onnx.TensorProto
    value: Value
    constant: Constant

    def refer_to(self, location: str, offset: int) -> None:
        self.initializer.data_location = onnx.TensorProto.EXTERNAL
        entries = {"location": location, "offset": offset, "length": self.value.nbytes}
        for key, entry in entries.items():
            self.initializer.external_data.add(key=key, value=str(entry))


class _UniqueNames:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._repeats: Counter[str] = Counter()

    def new(self, wish: str) -> str:
        name = wish
        while name in self._taken:
            self._repeats[wish] += 1
            name = f"{wish}_{self._repeats[wish]}"
        self._taken.add(name)
        return name


def build_model(
    translated: Translated, node_name: Callable[[int], str], graph: Graph | None = None
) -> tuple[onnx.ModelProto, list[Weight]]:
    """The model, and the large initializers that the caller has to fill in.

    `node_name` names a node by its index. A name that is used again gets a number after it.
    The `graph` that was translated gives the shapes of the inputs and outputs.
    """
    inputs, steps, outputs = translated
    model = onnx.ModelProto(ir_version=_IR_VERSION, producer_name="nnapi")
    model.opset_import.add(domain="", version=_OPSET)
    model.graph.name = "webnn"
    model.graph.input.extend(_declarations(inputs, graph.inputs if graph else {}))
    model.graph.output.extend(_declarations(outputs, graph.outputs if graph else {}))

    names = {tensor: name for name, tensor in (*inputs.items(), *outputs.items())}
    node_names, tensor_names = _UniqueNames(), _UniqueNames(names.values())
    weights = []

    def name_of(tensor: Symbol | None, wish: str) -> str:
        if tensor is None:
            return ""
        if tensor not in names:
            names[tensor] = tensor_names.new(wish)
            if tensor.constant:
                weights.extend(_add_initializer(model.graph, names[tensor], tensor.constant))
        return names[tensor]

    for step in steps:
        name = node_names.new(node_name(step.node_index))
        sources = _without_trailing_gaps([name_of(it, f"{name}_constant") for it in step.inputs])
        results = [name_of(tensor, f"{name}_output") for tensor in step.outputs]
        model.graph.node.append(
            helper.make_node(step.op, sources, results, name, **step.attributes)
        )
    return model, weights


def _declarations(
    tensors: Mapping[str, Symbol], values: Mapping[str, Value]
) -> list[onnx.ValueInfoProto]:
    shapes = {name: value.shape for name, value in values.items()}
    return [
        helper.make_tensor_value_info(name, element_type(tensor.data_type), shapes.get(name))
        for name, tensor in tensors.items()
    ]


def _add_initializer(graph: onnx.GraphProto, name: str, value: Value) -> list[Weight]:
    initializer = graph.initializer.add(
        name=name, data_type=element_type(value.data_type), dims=value.shape
    )
    assert value.constant is not None
    # ONNX's shape inference cannot read external data, so shapes, axes and split sizes stay inline.
    may_be_sizes = value.data_type == "int64" and value.size <= MAX_TENSOR_COUNT
    if value.data_type != "bool" and value.nbytes > _LARGEST_INLINE_BYTES and not may_be_sizes:
        return [Weight(initializer, value, value.constant)]
    initializer.raw_data = numpy_helper.tobytes_little_endian(value.constant.read())
    return []


def _without_trailing_gaps(names: list[str]) -> Sequence[str]:
    while not names[-1]:
        names.pop()
    return names
