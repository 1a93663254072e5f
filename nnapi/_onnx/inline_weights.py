"""Reads a model's file, and puts its large initializers straight into one array.

Otherwise each weight is copied three times: into the file's bytes, into protobuf's message and out
of it again. That is most of the time and memory of a load. So this walks the three levels of the
wire format that lead to an initializer's `raw_data`, and gives every other field to protobuf.
"""

from collections.abc import Iterator
from io import SEEK_END, BufferedIOBase
from typing import NamedTuple

import numpy as np
from google.protobuf.message import DecodeError, Message
from onnx import GraphProto, ModelProto, TensorProto

from nnapi._graph.data_types import Array

# Such an initializer becomes an external tensor that has this entry in place of a `location`.
INLINE = "inline"

_LARGE = 1 << 14  # bytes
_ALIGNMENT = 64
_TYPES = {
    getattr(TensorProto, name) for name in ("FLOAT", "FLOAT16", "INT8", "UINT8", "INT4", "UINT4")
}
_VARINT, _DELIMITED = 0, 2  # of protobuf's wire types
_FIXED_SIZES = {1: 8, 5: 4}


class ModelFile(NamedTuple):
    proto: ModelProto
    inline_weights: Array  # bytes


def read_model(file: BufferedIOBase) -> ModelFile:
    """Raises `DecodeError` as protobuf does."""
    size = file.seek(0, SEEK_END)
    model, weights, used = ModelProto(), np.empty(size + size // _LARGE * _ALIGNMENT, np.uint8), 0
    for graph in _merge_except(file, range(size), model, ModelProto.GRAPH_FIELD_NUMBER):
        for span in _merge_except(file, graph, model.graph, GraphProto.INITIALIZER_FIELD_NUMBER):
            tensor = model.graph.initializer.add()
            if len(span) < _LARGE:
                tensor.MergeFromString(_read(file, span))
                continue
            raw_data = list(_merge_except(file, span, tensor, TensorProto.RAW_DATA_FIELD_NUMBER))
            for data in raw_data[-1:]:  # of a field that is repeated, the last counts
                if len(data) < _LARGE or tensor.data_type not in _TYPES or tensor.data_location:
                    tensor.raw_data = _read(file, data)
                    continue
                file.seek(data.start)
                if file.readinto(weights[used : used + len(data)].data) != len(data):
                    raise DecodeError
                tensor.data_location = TensorProto.EXTERNAL
                del tensor.external_data[:]
                for key, value in {INLINE: "", "offset": used, "length": len(data)}.items():
                    tensor.external_data.add(key=key, value=str(value))
                used += len(data) + -len(data) % _ALIGNMENT
    weights.flags.writeable = False
    return ModelFile(model, weights[:used])  # the pages of the rest were never touched


def _merge_except(
    file: BufferedIOBase, span: range, message: Message, number: int
) -> Iterator[range]:
    """Merge the fields in that part of the file, but give the place of each with this number."""
    merged = position = span.start
    while position < span.stop:
        start = file.seek(position)
        field, kind = divmod(_varint(file), 8)
        if not field or kind not in (_VARINT, _DELIMITED, *_FIXED_SIZES):
            raise DecodeError
        length = _FIXED_SIZES.get(kind) or _varint(file)
        contents = file.tell()
        position = contents if kind == _VARINT else contents + length
        if position > span.stop:
            raise DecodeError
        if (field, kind) == (number, _DELIMITED):
            message.MergeFromString(_read(file, range(merged, start)))
            merged = position
            yield range(contents, position)
    message.MergeFromString(_read(file, range(merged, span.stop)))


def _varint(file: BufferedIOBase) -> int:
    value = 0
    for shift in range(0, 70, 7):
        if not (byte := file.read(1)):
            break
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    raise DecodeError


def _read(file: BufferedIOBase, span: range) -> bytes:
    file.seek(span.start)
    return file.read(len(span))
