"""Running a program as a user would: in a fresh interpreter."""

import subprocess
import sys
import textwrap


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def script(source, *arguments):
    """What the source prints. It must succeed and print nothing to standard error."""
    done = python("-c", textwrap.dedent(source), *arguments)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout
