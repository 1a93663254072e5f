"""A graph as an ONNX model for other programs, under the graph's own names and labels."""

import hashlib
import os
from pathlib import Path

import onnx
from onnx.numpy_helper import tobytes_little_endian

from nnapi._errors import NotSupportedError
from nnapi._graph.graph import Graph
from nnapi._util.files import atomic_write
from nnapi.backends.onnxruntime._export import translate
from nnapi.backends.onnxruntime._model import Weight, build_model

_LARGEST_FILE_BYTES = 2**31 - 2**24  # protobuf's limit, less room for its own framing
_PAGE_BYTES = 4096  # weights that start on a page can be mapped


def to_model(graph: Graph) -> onnx.ModelProto:
    """The model with all its weights inside."""
    model, weights = _labelled_model(graph)
    _embed(weights)
    return model


def save_onnx(graph: Graph, path: str | os.PathLike[str]) -> None:
    """Weights that do not fit in the file go into a second one beside it."""
    model, weights = _labelled_model(graph)
    with atomic_write(path) as file:
        if model.ByteSize() + sum(it.value.nbytes for it in weights) <= _LARGEST_FILE_BYTES:
            _embed(weights)
        else:
            _write_beside(Path(path).resolve(), weights)
        file.write(model.SerializeToString())


def _labelled_model(graph: Graph) -> tuple[onnx.ModelProto, list[Weight]]:
    for name in graph.inputs.keys() & graph.outputs.keys():
        raise NotSupportedError(f"in ONNX, {name!r} cannot name both an input and an output")
    for name in (*graph.inputs, *graph.outputs):
        if _encodable(name) != name:
            raise NotSupportedError(f"names in ONNX are UTF-8, which cannot hold {name!r}")
    names = [_encodable(node.label) or node.op for node in graph.nodes]
    return build_model(translate(graph), names.__getitem__, graph)


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _embed(weights: list[Weight]) -> None:
    for weight in weights:
        weight.initializer.raw_data = tobytes_little_endian(weight.constant.read())


def _write_beside(path: Path, weights: list[Weight]) -> None:
    """The file is named by a hash of its contents, so an older model never reads newer weights."""
    digest = hashlib.sha256()
    for weight in weights:
        digest.update(weight.value.nbytes.to_bytes(8))
        digest.update(weight.constant.read().data)
    location = f"{path.name}.{digest.hexdigest()[:12]}.data"
    with atomic_write(path.with_name(location)) as file:
        for weight in weights:
            file.write(bytes(-file.tell() % _PAGE_BYTES))
            weight.refer_to(location, file.tell())
            file.write(tobytes_little_endian(weight.constant.read()))
