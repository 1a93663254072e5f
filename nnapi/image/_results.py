"""The results of a folder as JSON Lines, in a file that a later run can carry on.

Every line starts with the format's version and a digest of the run's settings. That is how a file
is known to be this run's own before anything in it is changed.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any, TextIO

from filelock import FileLock, Timeout

from nnapi._util.files import atomic_write, is_special
from nnapi._util.text import strict_json
from nnapi.image._model import ImageModel

_VERSION = 1


def run_digests(
    images: ImageModel, folder: Path, labels: list[str] | None, top: int | None
) -> tuple[str, str]:
    """Hashes of every setting that affects the results, by which a run resumes only its own file.

    Changing what is hashed makes every unfinished file impossible to resume. The second hash is
    release 0.1's, which left out the weight files that only subgraphs and `Constant` nodes use.
    Lines that bear it are still accepted.
    """
    recipe, source = images._recipe, images._model._source
    files = [_file_digest(path) for path in source.files()]
    settings = {
        "images": folder.resolve().as_posix(),
        "labels": labels,
        "top": top,
        "color": images._output_type,
        "size": recipe.size,
        "layout": recipe.layout,
        "resize": recipe.resize,
        "interpolation": recipe.interpolation,
        "scale": recipe.scale,
        "mean": recipe.mean,
        "std": recipe.std,
    }
    earlier = files[: len(source.files(nested=False))]
    return _digest({**settings, "model": files}), _digest({**settings, "model": earlier})


def _digest(settings: Mapping[str, Any]) -> str:
    canonical = json.dumps(settings, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()[:16]


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def result_line(digest: str, file: str, fields: Mapping[str, Any]) -> str:
    """ASCII, whatever the names are, and ending in a newline."""
    record = {"nnapi": _VERSION, "run": digest, "file": file, **fields}
    return strict_json(record) + "\n"


@contextmanager
def appending(path: Path, *digests: str) -> Iterator[tuple[TextIO, set[str]]]:
    """The file, which no other run may write meanwhile, and the images that are done."""
    with ExitStack() as stack:
        done = set()
        if not is_special(path):
            path.open("a").close()  # a bad path is refused here; the lock would make its folders
            stack.enter_context(_sole_writer(path))
            done = _resume(path, digests)
        yield stack.enter_context(path.open("a", encoding="ascii", newline="\n")), done


def _sole_writer(path: Path) -> AbstractContextManager[object]:
    """The lock is on a second file, since resuming may replace the first."""
    target = path.resolve()
    try:
        return FileLock(target.with_name(f".{target.name}.lock")).acquire(blocking=False)
    except Timeout:
        raise ValueError(f"{path} is being written by another run") from None


def _resume(path: Path, digests: Sequence[str]) -> set[str]:
    """The files that are done. Failures and a half-written last line are taken out."""
    done, kept_bytes = set(), 0
    for file, line in _finished(path, digests):
        done.add(file)
        kept_bytes += len(line)
    with path.open("rb") as old:
        old.seek(max(kept_bytes - 1, 0))
        is_clean = old.read(2) == (b"\n" if done else b"")
    if not is_clean:
        with atomic_write(path) as new:
            new.writelines(line for _, line in _finished(path, digests))
    return done


def _finished(path: Path, digests: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    starts = [result_line(it, "", {}).removesuffix('"}\n').encode() for it in digests]
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                record = json.loads(line)
            except ValueError:
                # A power cut can leave zeros in place of the bytes that were not yet on the disk.
                written = line.rstrip(b"\0") if number > 1 else line
                is_own = any(it.startswith(written[: len(it)]) for it in starts)
                if (is_own and not line.endswith(b"\n")) or not line.strip():
                    continue
                record = None
            if problem := _problem(record, digests):
                raise ValueError(
                    f"{path}: line {number} {problem}; the file is left as it is, "
                    "so choose another or remove it"
                )
            if "error" not in record:
                yield record["file"], line.removesuffix(b"\n") + b"\n"


def _problem(record: object, digests: Sequence[str]) -> str | None:
    if (
        not isinstance(record, dict)
        or "nnapi" not in record
        or not isinstance(record.get("file"), str)
    ):
        return "is not a result of nnapi run"
    if record["nnapi"] != _VERSION:
        return "was written by a later release of nnapi"
    if record.get("run") not in digests:
        return "comes from another model, folder, labels or options"
    return None
