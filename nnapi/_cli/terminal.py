"""What the commands print. Text from models and files is never read as markup or control codes."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table
from rich.text import Text

from nnapi._util.progress import is_wanted, status
from nnapi._util.text import printable, strict_json

_UNWRAPPED_WIDTH = 10_000


class _Console(Console):
    def __init__(self, *, stderr: bool = False) -> None:
        super().__init__(stderr=stderr, markup=False, emoji=False, highlight=False)

    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # rich would exit with 1, which means that results differ


def say(text: object = "", style: str = "", *, stderr: bool = False) -> None:
    _Console(stderr=stderr).print(styled(text, style), soft_wrap=True)


def styled(text: object, style: str = "") -> Text:
    return Text(printable(text), style)


def score(passed: int, count: int) -> Text:
    """A coloured cell for `print_table`."""
    return styled(f"{passed}/{count}", "green" if passed == count else "bold red")


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A header that starts with `>` aligns its column right. No cell is broken to fit."""
    table = Table(box=None, pad_edge=False)
    for header in headers:
        justify: Any = "right" if header.startswith(">") else "left"
        table.add_column(printable(header.removeprefix(">")), justify=justify)
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else styled(cell) for cell in row))
    console = _Console()
    options = console.options.update_width(_UNWRAPPED_WIDTH)
    for segments in console.render_lines(table, options, pad=False):
        line = Text.assemble(*((it.text, it.style or "") for it in segments))
        line.rstrip()
        console.print(line, soft_wrap=True)


def print_json(document: object) -> None:
    print(strict_json(document, indent=2), flush=True)


def announce(activity: str) -> None:
    """A line on standard error, shown only on a terminal."""
    if _Console(stderr=True).is_terminal and is_wanted():
        say(f"{activity}...", "dim", stderr=True)


@contextmanager
def progress_bar(*, shown: bool = True) -> Iterator[Progress]:
    """A bar on standard error that leaves no trace, shown only on a terminal."""
    console = _Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    shown = shown and console.is_terminal and is_wanted()
    bar = Progress(*columns, console=console, transient=True, disable=not shown)
    with status("", shown=False), bar:
        yield bar
