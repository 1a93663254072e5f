"""One `MLContext` of a page: its builders, graphs and tensors, under the ids that the page chose.

A page's contexts share one real context, so that making many is cheap. An id that this one does
not know is another context's.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, cast

from nnapi._api.builder import MLGraphBuilder
from nnapi._api.context import MLContext
from nnapi._api.graph import MLGraph
from nnapi._api.operand import MLOperand
from nnapi._api.tensor import MLTensor
from nnapi._errors import InvalidStateError
from nnapi._graph.graph import Value
from nnapi._graph.validation import checked_value
from nnapi._serve.arguments import constant_bytes, number, operator_call
from nnapi._serve.quota import Quota
from nnapi._serve.recording import Recording
from nnapi.backends.browser._messages import Buffer, Message, bytes_of

T = TypeVar("T")

# Stands for another builder's operand, so that the builder words the refusal.
_FOREIGN_OPERAND = MLOperand(cast(MLGraphBuilder, None), Value((), "float32"))


@dataclass
class _Builder:
    id: int
    builder: MLGraphBuilder
    operands: list[MLOperand] = field(default_factory=list)

    def operand(self, reference: object) -> MLOperand:
        match reference:
            case [self.id, int(index)] if 0 <= index < len(self.operands):
                return self.operands[index]
        return _FOREIGN_OPERAND


class PageContext:
    def __init__(self, context: MLContext, quota: Quota, recording: Recording | None) -> None:
        self.context = context
        self._quota, self._recording = quota, recording
        self._objects: dict[int, _Builder | MLGraph | MLTensor] = {}
        self._unrecorded_inputs: dict[int, Path] = {}  # by graph

    def answer(self, call: Mapping[str, Any], data: Buffer) -> Message | None:
        match call:
            case {"method": "createBuilder", "id": int(id)}:
                self._quota.charge(id)
                self._objects[id] = _Builder(id, MLGraphBuilder(self.context))
            case {
                "method": "build",
                "builder": int(builder),
                "id": int(id),
                "outputs": dict(named),
            }:
                self._build(self._find(_Builder, builder, "builder"), id, named)
            case {"method": str(method), "builder": int(builder), "arguments": dict(given)}:
                return self._add(self._find(_Builder, builder, "builder"), method, given, data)
            case {"method": "createTensor", "id": int(id), "arguments": dict(given)}:
                self._create_tensor(id, given, data)
            case {"method": "writeTensor", "tensor": int(tensor)}:
                self.context.write_tensor(self._live_tensor(tensor), memoryview(data))
            case {"method": "readTensor", "tensor": int(tensor), "room": int() | None as room}:
                return self._read(self._live_tensor(tensor), room)
            case {"method": "dispatch", "graph": int(id), "inputs": dict(a), "outputs": dict(b)}:
                self._dispatch(id, a, b)
            case {"method": "destroy", "id": int(id)}:
                self._quota.refund(id)
                self._destroy(id)
            case {"method": "forget", "id": int(id)}:  # a builder may still hold a tensor
                self._quota.refund(id)
                self._objects.pop(id, None)
            case _:
                raise TypeError("the request is not a call of WebNN")
        return None

    def destroy(self) -> None:
        for id in self._objects:
            self._quota.refund(id)
            self._destroy(id)
        self._objects.clear()

    def _destroy(self, id: int) -> None:
        if isinstance(found := self._objects.get(id), MLGraph | MLTensor):
            found.destroy()

    def _find(self, kind: type[T], id: Any, what: str) -> T:
        if not isinstance(found := self._objects.get(id), kind):
            raise TypeError(f"the {what} belongs to another context")
        return found

    def _live_tensor(self, id: int) -> MLTensor:
        tensor = self._find(MLTensor, id, "tensor")
        if not tensor._is_alive:  # as browsers and their tests have it; not a TypeError
            raise InvalidStateError("the tensor was destroyed")
        return tensor

    def _add(self, to: _Builder, method: str, given: Mapping[str, Any], data: Buffer) -> Message:
        builder, shape, data_type = to.builder, given.get("shape", ()), str(given.get("dataType"))
        with self._quota.charging(to.id, len(data)):
            match method, given:
                case "input", {"name": name}:
                    made = builder.input(name, shape, data_type)
                case "constant", {"tensor": tensor}:
                    made = builder.constant(self._find(MLTensor, tensor, "tensor"))
                case "constant", {"value": value}:
                    made = builder.constant(number(value), data_type)
                case "constant", {"view": view}:
                    contents = constant_bytes(data, view, data_type)
                    made = builder.constant(contents, data_type, shape=shape)
                case _:
                    op, arguments = operator_call(method, given, to.operand)
                    made = getattr(builder, op)(**arguments)
        operands = [made] if isinstance(made, MLOperand) else made
        to.operands += operands
        return Message([{"dataType": it.data_type, "shape": it.shape} for it in operands])

    def _build(self, source: _Builder, id: int, outputs: Mapping[str, Any]) -> None:
        graph = source.builder.build({name: source.operand(it) for name, it in outputs.items()})
        self._objects[id] = graph
        source.operands.clear()
        self._quota.charge(id, self._quota.refund(source.id))
        if self._recording:
            self._unrecorded_inputs[id] = self._recording.save_graph(graph)

    def _create_tensor(self, id: int, given: Mapping[str, Any], data: Buffer) -> None:
        shape, data_type = given.get("shape", ()), str(given.get("dataType"))
        nbytes = checked_value(shape, data_type, self.context._max_tensor_bytes).nbytes
        with self._quota.charging(id, nbytes):
            if "view" in given:
                contents = constant_bytes(data, given["view"], data_type)
                tensor = self.context.create_constant_tensor(contents, data_type, shape=shape)
            else:
                access = {name: bool(given.get(name)) for name in ("readable", "writable")}
                tensor = self.context.create_tensor(shape, data_type, **access)
        self._objects[id] = tensor

    def _read(self, tensor: MLTensor, room: int | None) -> Message:
        value = tensor._value
        if room is not None and room < value.nbytes:
            raise TypeError(f"{value} takes {value.nbytes} bytes, and the buffer has {room}")
        return Message(None, [bytes_of(value.packed(self.context.read_tensor(tensor)))])

    def _dispatch(self, id: int, inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> None:
        graph = self._find(MLGraph, id, "graph")
        sources, targets = (
            {name: self._find(MLTensor, it, f"tensor for {name!r}") for name, it in named.items()}
            for named in (inputs, outputs)
        )
        self.context.dispatch(graph, sources, targets)
        if self._recording and (path := self._unrecorded_inputs.pop(id, None)):
            self._recording.save_inputs(path, sources)
