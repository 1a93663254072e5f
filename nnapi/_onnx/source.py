"""Where a model's files are: on this machine, or on the Hugging Face Hub."""

import errno
import os
import posixpath
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Self

import onnx
from google.protobuf.message import DecodeError

from nnapi._errors import OperationError

_HUB = "hf://"
_MAX_FILE_BYTES = 2**31 - 1  # protobuf's own limit


@dataclass(frozen=True)
class ModelSource:
    name: str  # what finds the model again, from any working directory
    path: Path

    @classmethod
    def find(cls, source: str | os.PathLike[str]) -> Self:
        if not isinstance(source, str | os.PathLike):
            raise TypeError(f"expected a path or an hf:// address, got {type(source).__name__}")
        if isinstance(source, str) and source.startswith(_HUB):
            return cls(source, _download(source))
        path = Path(source).absolute()
        if not path.exists():
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(source))
        return cls(str(path), path)

    def read(self) -> onnx.ModelProto:
        if not self.path.is_file():
            raise OperationError("it is not a file")
        if self.path.stat().st_size > _MAX_FILE_BYTES:
            raise OperationError("it is over 2 GiB, more than an ONNX file can hold")
        try:
            model = onnx.load_model_from_string(self.path.read_bytes())
        except DecodeError:
            raise OperationError("it is not an ONNX model, or it is truncated") from None
        if not model.graph.output:
            raise OperationError("it is not an ONNX model: it has no graph with outputs")
        return model

    def files(self) -> list[Path]:
        """The model, then any files of weights."""
        entries = (it for tensor in self.read().graph.initializer for it in tensor.external_data)
        locations = sorted({entry.value for entry in entries if entry.key == "location"})
        return [self.path, *map(self.weights_file, locations)]

    def weights_file(self, location: str) -> Path:
        """The file that an external tensor names, which must lie in the model's folder."""
        outside = OperationError(f"the weights file {location!r} is outside the model's folder")
        relative = PureWindowsPath(location)  # knows both separators, and drives
        if relative.anchor or ".." in relative.parts or "\0" in location:
            raise outside
        if self.name.startswith(_HUB):
            address = posixpath.join(posixpath.dirname(self.name), *relative.parts)
            return _download(address, self._commit())
        path = self.path.parent.joinpath(*relative.parts)
        if not path.is_file():
            raise FileNotFoundError(errno.ENOENT, "The model's weights file is missing", str(path))
        if not any(map(path.resolve().is_relative_to, self._folders())):
            raise outside
        return path

    def _commit(self) -> str:
        """That of a downloaded model, which names its snapshot. Weights must be of the same."""
        depth = self.name.removeprefix(_HUB).count("/") - 2
        return self.path.parents[depth].name

    def _folders(self) -> list[Path]:
        """A snapshot in the hub's cache holds links to its repository's blobs, or the cache's."""
        folder = self.path.parent.resolve()
        repositories = [it.parent for it in folder.parents if it.name == "snapshots"]
        return [folder, *(root / "blobs" for it in repositories for root in (it, it.parent))]


def _download(address: str, commit: str | None = None) -> Path:
    from huggingface_hub import errors, hf_hub_download

    parts = address.removeprefix(_HUB).split("/", 2)
    if len(parts) < 3 or not all(parts):
        raise TypeError(f"{address!r} is not of the form hf://OWNER/REPO/FILE")
    try:
        return Path(hf_hub_download("/".join(parts[:2]), parts[2], revision=commit))
    except errors.HFValidationError as error:
        raise TypeError(f"{address!r} is not a valid address: {error}") from None
    except (errors.RemoteEntryNotFoundError, errors.RepositoryNotFoundError) as error:
        raise FileNotFoundError(errno.ENOENT, "No such public file on the hub", address) from error
    except OSError as error:
        reason = str(error).strip().partition("\n")[0]
        raise OperationError(f"could not download {address!r}: {reason}") from error
