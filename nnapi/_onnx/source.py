"""Where a model is: in files on this machine, on the Hugging Face Hub, or in memory."""

import errno
import io
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Protocol, TypeAlias, TypeVar

import onnx
from google.protobuf.message import DecodeError, EncodeError, Message

from nnapi._api.timeline import finalizer
from nnapi._errors import OperationError
from nnapi._onnx.hub import SCHEME, HubFile
from nnapi._onnx.inline_weights import ModelFile, read_model

M = TypeVar("M", bound=Message)

_MAX_FILE_BYTES = 2**31 - 1  # protobuf's own limit


class ExportedProgram(Protocol):
    """What `torch.onnx.export` returns."""

    @property
    def model_proto(self) -> onnx.ModelProto: ...


Source: TypeAlias = (
    str | os.PathLike[str] | bytes | bytearray | memoryview | onnx.ModelProto | ExportedProgram
)


class ModelSource:
    """A model in a file. Its weights may be in other files beside it."""

    def __init__(self, name: str, path: Path) -> None:
        self.name = name  # for messages
        self.path = path

    @staticmethod
    def find(source: Source) -> "ModelSource":
        if isinstance(source, str) and source.startswith(SCHEME):
            return _HubSource(source)
        if not isinstance(source, str | os.PathLike):
            return _MemorySource(_serialized(source))
        path = Path(source).absolute()
        if not path.exists():
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(source))
        return ModelSource(str(path), path)

    @property
    def portable(self) -> str | bytes:
        """What `find` takes to give the same model in another process or working directory."""
        return self.name

    def read(self) -> ModelFile:
        try:
            with self._open() as file:
                model = read_model(file)
        except DecodeError:
            raise OperationError("it is not an ONNX model, or it is truncated") from None
        if not model.proto.graph.output:
            raise OperationError("it is not an ONNX model: it has no graph with outputs")
        return model

    def files(self, *, nested: bool = True) -> list[Path]:
        """The model, the files of its initializers, then those of weights `nested` elsewhere."""
        model = self.read().proto
        locations = _locations(model.graph.initializer)
        if nested:
            locations += [
                it for it in _locations(messages_in(model, onnx.TensorProto)) if it not in locations
            ]
        return [self.path, *map(self.weights_file, locations)]

    def weights_file(self, location: str) -> Path:
        """The file that an external tensor names, which must lie in the model's folder."""
        path = self.path.parent.joinpath(*_parts(location))
        if not path.is_file():
            raise FileNotFoundError(errno.ENOENT, "The model's weights file is missing", str(path))
        if not any(map(path.resolve().is_relative_to, self._folders())):
            raise _outside(location)
        return path

    def _open(self) -> io.BufferedIOBase:
        if not self.path.is_file():
            raise OperationError("it is not a file")
        if self.path.stat().st_size > _MAX_FILE_BYTES:
            raise OperationError("it is over 2 GiB, more than an ONNX file can hold")
        return self.path.open("rb")

    def _folders(self) -> list[Path]:
        """A snapshot in the hub's cache holds links to its repository's blobs, or the cache's."""
        folder = self.path.parent.resolve()
        repositories = [it.parent for it in folder.parents if it.name == "snapshots"]
        return [folder, *(root / "blobs" for it in repositories for root in (it, it.parent))]


class _HubSource(ModelSource):
    def __init__(self, address: str) -> None:
        self._file = HubFile.download(address)
        super().__init__(address, self._file.path)

    @property
    def portable(self) -> str:
        return self._file.uri.to_uri()

    def weights_file(self, location: str) -> Path:
        return self._file.beside(_parts(location))


class _MemorySource(ModelSource):
    def __init__(self, contents: bytes) -> None:
        self.name = "<in memory>"
        self._bytes = contents

    @cached_property
    def path(self) -> Path:  # type: ignore[override]
        """A copy, for the tools that need a file. It lasts as long as the source."""
        folder = tempfile.mkdtemp(prefix="nnapi-")
        finalizer(self, lambda: shutil.rmtree(folder, ignore_errors=True)).atexit = True
        path = Path(folder, "model.onnx")
        path.write_bytes(self._bytes)
        return path

    @property
    def portable(self) -> bytes:
        return self._bytes

    def weights_file(self, location: str) -> Path:
        raise OperationError(f"its weights are in the file {location!r}, so load it by its path")

    def _open(self) -> io.BufferedIOBase:
        return io.BytesIO(self._bytes)


def _serialized(source: object) -> bytes:
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    model = getattr(source, "model_proto", source)
    if not isinstance(model, onnx.ModelProto):
        raise TypeError(
            "expected a path, an hf:// address, bytes, an onnx.ModelProto or the result of "
            f"torch.onnx.export(dynamo=True), got {type(source).__name__}"
        )
    try:
        return bytes(model.SerializeToString())
    except (EncodeError, ValueError):
        raise OperationError("the model is over 2 GiB; save it, and load it by its path") from None


def _outside(location: str) -> OperationError:
    return OperationError(f"the weights file {location!r} is outside the model's folder")


def _parts(location: str) -> tuple[str, ...]:
    relative = PureWindowsPath(location)  # knows both separators, and drives
    if relative.anchor or ".." in relative.parts or "\0" in location:
        raise _outside(location)
    return relative.parts


def _locations(tensors: Iterable[onnx.TensorProto]) -> list[str]:
    entries = (entry for tensor in tensors for entry in tensor.external_data)
    return sorted({entry.value for entry in entries if entry.key == "location"})


def messages_in(message: Message, kind: type[M]) -> Iterator[M]:
    """At any depth: in branches, attributes, functions and sparse tensors."""
    if isinstance(message, kind):
        yield message
    if not isinstance(message, onnx.TensorProto):  # listing its fields would copy its data
        for field, contents in message.ListFields():
            if field.message_type and field.name != "training_info":
                for part in [contents] if isinstance(contents, Message) else contents:
                    yield from messages_in(part, kind)
