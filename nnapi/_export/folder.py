"""Writes an export's folder, whole or not at all, and touches no file that it did not write."""

import hashlib
import json
import os
import shutil
import uuid
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath

import numpy as np

from nnapi._util.rounding import ceil_div
from nnapi.backends.browser._wire import Json

MAX_PIECE_BYTES = 16_000_000  # static hosts refuse files from 20 MB up
RECORD = "nnapi-export.json"  # lists the files that an export wrote, for the next one
_RECORD_FORMAT = 1
_DATA = "data"


class FolderDraft:
    """The files of an export, in a hidden folder until they are all there."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.digests: dict[str, str] = {}  # in the order written

    def write(self, name: str, data: bytes | memoryview) -> None:
        path = self.root / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(data)
        self.digests[name] = hashlib.sha256(data).hexdigest()

    def store(self, name: str, data: bytes | bytearray, *, deflate: bool = False) -> Json:
        """Write data for download.js. Pieces are named by content, so no cache can mix exports."""
        stem, suffix = name.split(".")
        whole = memoryview(zlib.compress(data) if deflate else data)
        count = max(ceil_div(len(whole), MAX_PIECE_BYTES), 1)
        size = 4 * max(ceil_div(len(whole), 4 * count), 1)  # the page sums whole words
        pieces = []
        for start in range(0, len(whole), size):
            piece = whole[start : start + size]
            path = f"{_DATA}/{stem}-{hashlib.sha256(piece).hexdigest()[:16]}.{suffix}"
            self.write(path, piece)
            checksum = _checksum(piece)
            pieces.append({"name": path, "url": path, "bytes": len(piece), "checksum": checksum})
        return {"pieces": pieces, "isDeflated": deflate}


def _checksum(data: memoryview) -> int:
    """The sum of 32-bit words, each scrambled with its position. Any one changed word shows.

    Unlike a CRC it has no chain from word to word, so JavaScript computes it several times as fast.
    """
    words = np.frombuffer(bytes(data) + bytes(4 - len(data) % 4), "<u4")
    mixed = (words ^ (words >> 16) ^ np.arange(words.size, dtype=np.uint32)) * np.uint32(0x9E3779B1)
    return int((mixed ^ (mixed >> 15)).sum(dtype=np.uint32))


@contextmanager
def drafting(folder: Path) -> Iterator[FolderDraft]:
    """The draft's files take the place of the folder's last export only if the block finishes."""
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is not a folder")
    old = _read_record(folder)
    home = next(path for path in (folder, *folder.parents) if path.exists())
    scratch = home / f".{uuid.uuid4().hex}.partial"
    try:
        scratch.mkdir()
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(folder)) from None
    try:
        draft = FolderDraft(scratch / "new")
        draft.root.mkdir()
        yield draft
        record = {"format": _RECORD_FORMAT, "files": draft.digests}
        draft.write(RECORD, json.dumps(record, indent=2).encode())
        if home == folder:
            _merge(draft, folder, old, scratch)
        else:
            folder.parent.mkdir(parents=True, exist_ok=True)
            draft.root.rename(folder)
    finally:
        shutil.rmtree(scratch)


def _read_record(folder: Path) -> dict[str, str]:
    """The digest of each file of the folder's last export."""
    path = folder / RECORD
    if not path.exists():
        return {}
    try:
        record = json.loads(path.read_bytes())
        if record["format"] != _RECORD_FORMAT:
            raise FileExistsError(f"{folder} holds an export from a later version of nnapi")
        files = {name: record["files"][name] for name in record["files"] if _is_inside(name)}
    except (ValueError, LookupError, TypeError):
        raise FileExistsError(f"{path} is damaged; delete it, or use another folder") from None
    return files | {RECORD: _digest(path)}


def _is_inside(name: str) -> bool:
    return not Path(name).anchor and ".." not in Path(name).parts


def _digest(path: Path) -> str:
    """Empty for what is no plain file, and so was not written here."""
    if path.is_symlink() or not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _merge(draft: FolderDraft, folder: Path, old: dict[str, str], scratch: Path) -> None:
    """Files move in the order written, so model.js changes only when all it names is there."""
    present = {
        name: _digest(folder / name)
        for name in draft.digests | old
        if os.path.lexists(folder / name)
    }
    changing = [name for name, digest in draft.digests.items() if present.get(name) != digest]
    for name in changing:
        is_damaged_piece = name in old and PurePosixPath(name).parent.name == _DATA
        if name in present and present[name] != old.get(name) and not is_damaged_piece:
            how = "was changed after it was exported" if name in old else "is not from an export"
            raise FileExistsError(f"{folder / name} {how}; move it, or use another folder")
    with ExitStack() as undo:
        for number, name in enumerate(changing):
            path = folder / name
            if name in present:
                backup = shutil.copy2(path, scratch / str(number))
                undo.callback(os.replace, backup, path)
            else:
                undo.callback(_remove, folder, name)
            path.parent.mkdir(exist_ok=True)
            (draft.root / name).replace(path)
        undo.pop_all()
    for name, digest in old.items():
        if name not in draft.digests and present.get(name) == digest:
            _remove(folder, name)


def _remove(folder: Path, name: str) -> None:
    """A file, and its subfolder if that is then empty."""
    path = folder / name
    with suppress(OSError):
        path.unlink(missing_ok=True)
        if path.parent != folder:
            path.parent.rmdir()
