"""Writing files, so that a reader never meets half of one and no input is lost."""

import itertools
import os
import uuid
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only if the block finishes."""
    if is_special(Path(path)):
        with Path(path).open("wb") as stream:  # which refuses a folder
            yield stream
        return
    target = Path(path).resolve()
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            yield file
        partial.replace(target)
    except OSError as error:
        if error.filename == str(partial):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        with suppress(FileNotFoundError, NotADirectoryError):
            partial.unlink()


def is_special(path: Path) -> bool:
    """Whether it is a device, a pipe or a folder, which no file may replace."""
    return path.exists() and not path.is_file()


def refuse_overwriting(
    outputs: Iterable[str | os.PathLike[str] | None],
    inputs: Iterable[str | os.PathLike[str] | None],
) -> None:
    """Raise if two outputs are one file, or if one is an input. None stands for no file."""
    paths = [Path(it) for it in outputs if it is not None and not is_special(Path(it))]
    for earlier, path in itertools.combinations(paths, 2):
        if earlier.resolve() == path.resolve():
            raise ValueError(f"{path} is named for two outputs")
    if existing := [path for path in paths if path.exists()]:
        for source, path in itertools.product(filter(None, inputs), existing):
            if Path(source).exists() and path.samefile(source):
                raise ValueError(f"{path} is an input, and would be overwritten")


@contextmanager
def npz_writer(path: str | os.PathLike[str]) -> Iterator[Callable[[str, NDArray[Any]], None]]:
    """A function that adds an array. `numpy.savez` wants all at once, and reserves some names."""
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:

        def add(name: str, array: NDArray[Any]) -> None:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)

        yield add
