"""The test files of a checkout, as their `// META:` comments describe them."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from nnapi._graph.operators import OPERATORS

HARNESS = "resources/testharness.js"

_META = re.compile(r"^//\s*META:\s*(\w+)=(.*?)\s*$", re.MULTILINE)
_ALIASES = {"resources/WebIDLParser.js": "resources/webidl2/lib/webidl2.js"}  # as WPT's server has
_SCOPES = {"window": "window", "worker": "worker", "dedicatedworker": "worker"}
_OPERATORS = {op.replace("_", ""): op for op in OPERATORS}


class WptFile(NamedTuple):
    """One variant of a file, in one kind of global scope."""

    path: str  # within the checkout, like each of the scripts
    query: str
    scope: str
    scripts: tuple[str, ...]

    @property
    def name(self) -> str:
        return f"wpt/{self.path}{self.query}{' in a worker' * (self.scope == 'worker')}"

    @property
    def operator(self) -> str:
        """The row of the matrix: the operator that it tests, or else its own name."""
        stem = posixpath.basename(self.path).split(".")[0]
        chosen = re.search(r"\bop=(\w+)", self.query)
        return _OPERATORS.get((chosen[1] if chosen else stem).replace("_", "").lower(), stem)


def find_files(checkout: Path) -> list[WptFile]:
    if not (checkout / HARNESS).is_file():
        raise ValueError(f"{checkout} is not a checkout of web-platform-tests: it lacks {HARNESS}")
    paths = sorted(
        it for kind in ("any", "window") for it in checkout.glob(f"webnn/**/*.{kind}.js")
    )
    if not paths:
        raise ValueError(f"{checkout / 'webnn'} has no tests")
    return [file for path in paths for file in _variants(checkout, path)]


def _variants(checkout: Path, source: Path) -> Iterator[WptFile]:
    path = source.relative_to(checkout).as_posix()
    comments = _META.findall(source.read_text("utf-8-sig", errors="replace"))

    def meta(key: str) -> list[str]:
        return [value for name, value in comments if name == key]

    folder = f"/{posixpath.dirname(path)}"
    scripts = [posixpath.normpath(posixpath.join(folder, it)).lstrip("/") for it in meta("script")]
    scripts = [_ALIASES.get(it, it) for it in scripts]
    default = "window,worker" if path.endswith(".any.js") else "window"
    names = map(str.strip, (",".join(meta("global")) or default).split(","))
    scopes = dict.fromkeys(_SCOPES[name] for name in names if name in _SCOPES)
    # The variants for kinds of device would repeat each other: here the backend is the device.
    queries = [it for it in meta("variant") if not re.search(r"\b(gpu|npu)\b", it)]
    for query in queries or meta("variant")[:1] or [""]:
        for scope in scopes:
            yield WptFile(path, query, scope, tuple(scripts))
