"""Follows a page of docs/guides as a reader would.

A block of code starts with a comment that names its file, and is saved under that name. Each line
of an `sh` block is run, and must exit with 0 unless its comment says otherwise. A `text` block is
an excerpt of what the command before it printed. `console` blocks install or download something,
and are not run.
"""

import os
import re
import shlex
from pathlib import Path

from support.processes import python

GUIDES = Path(__file__).parents[2] / "docs" / "guides"
_NOT_FILES = ("sh", "text", "console")


def text_of(guide):
    return (GUIDES / f"{guide}.md").read_text("utf-8")


def blocks_of(guide):
    return re.findall(r"^```(\w+)\n(.*?)^```", text_of(guide), re.M | re.S)


def saved_files(guide):
    sources = [block for language, block in blocks_of(guide) if language not in _NOT_FILES]
    return {re.match(r"(?:#|<!--) (\S+)", block)[1]: block for block in sources}


def follow(guide, folder):
    """Everything that the guide's commands print."""
    for name, source in saved_files(guide).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(source, "utf-8")
    printed = []
    for language, block in blocks_of(guide):
        if language == "sh":
            printed += [run(line, folder) for line in block.splitlines()]
        elif language == "text":
            assert_shown(block, printed[-1])
    return "".join(printed)


def run(line, folder):
    program, *arguments = shlex.split(line, comments=True)
    status = re.search(r"# exits with (\d)", line)
    start = {"python": [], "nnapi": ["-m", "nnapi"]}[program]
    search_path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    done = python(*start, *arguments, cwd=folder, env={**os.environ, "PYTHONPATH": search_path})
    assert done.returncode == (int(status[1]) if status else 0), done.stdout + done.stderr
    return done.stdout


def assert_shown(excerpt, printed):
    """Each line was printed, up to its spacing and its numbers, which vary between machines."""

    def outline(text):
        masked = re.sub(r"(?<!\w)-?\d[\d.,e+/-]*", "N", text)
        return [line.split() for line in masked.splitlines() if line.strip(". ")]

    assert [line for line in outline(excerpt) if line not in outline(printed)] == [], printed
