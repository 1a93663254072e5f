"""What the commands print. Text from models and files is never read as markup or control codes."""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table
from rich.text import Text

from nnapi._text import printable

_UNWRAPPED_WIDTH = 10_000


def _console(*, stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _UNWRAPPED_WIDTH
    return console


def say(text: object = "", style: str = "", *, stderr: bool = False) -> None:
    _console(stderr=stderr).print(Text(printable(text), style), soft_wrap=True)


def styled(text: object, style: str) -> Text:
    """A coloured cell for `print_table`."""
    return Text(printable(text), style)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A header that starts with `>` aligns its column right."""
    table = Table(box=None, pad_edge=False)
    for header in headers:
        justify: Any = "right" if header.startswith(">") else "left"
        table.add_column(printable(header.removeprefix(">")), justify=justify, overflow="fold")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else styled(cell, "") for cell in row))
    _console().print(table)


def print_json(document: object) -> None:
    """Strict JSON, with NaN and the infinities as the strings that JavaScript gives them."""
    print(json.dumps(_strict(document), indent=2, allow_nan=False))


def _strict(item: object) -> object:
    if isinstance(item, dict):
        return {key: _strict(value) for key, value in item.items()}
    if isinstance(item, list | tuple):
        return [_strict(element) for element in item]
    if isinstance(item, float) and not math.isfinite(item):
        return json.dumps(item)
    return item


def progress_bar() -> Progress:
    """A bar on standard error that leaves no trace, shown only on a terminal."""
    console = _console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
