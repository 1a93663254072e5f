"""Finding the images in a folder."""

import mimetypes
import os
from pathlib import Path

from nnapi._decoding.file import SIGNATURE_BYTES, format_of


def list_images(folder: Path) -> tuple[list[str], int]:
    """The sorted relative paths of the images at any depth, and a count of the other files.

    Hidden files and folders are passed over. Links are followed, but to each folder only once.
    """
    images, others = [], 0
    pending, seen = [""], {folder.resolve()}
    while pending:
        prefix = pending.pop()
        with os.scandir(folder / prefix) as entries:
            visible = sorted(entry.name for entry in entries if not entry.name.startswith("."))
        for name in visible:
            path = folder / prefix / name
            if path.is_dir():
                if (target := path.resolve()) not in seen:
                    seen.add(target)
                    pending.append(f"{prefix}{name}/")
            elif _should_decode(path):
                images.append(prefix + name)
            else:
                others += 1
    return sorted(images), others


def _should_decode(path: Path) -> bool:
    """Whether it is an image by content, or ought to be one by name, and so to be reported."""
    if path.exists() and not path.is_file():
        return False  # opening a pipe would wait for ever
    if (mimetypes.guess_type(f"file{path.suffix}")[0] or "").startswith("image/"):
        return True
    try:
        with path.open("rb") as file:
            return format_of(file.read(SIGNATURE_BYTES)) is not None
    except OSError:
        return True
