"""A status line on the terminal, for work that turns out to be long."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from nnapi._util.text import printable

_SECONDS_UNSEEN = 2.0
_SECONDS_A_FRAME = 0.1

_activities: list[str] = []  # of the main thread, outermost first


@contextmanager
def status(activity: str, *, shown: bool = True) -> Iterator[None]:
    """If the block is slow, show a spinner, the innermost activity and the time taken so far.

    A caller that draws its own progress bar passes `shown=False`, which silences inner blocks too.
    """
    if not _owns_terminal():
        yield
        return
    finished, drawing = threading.Event(), None
    if shown and not _activities:
        drawing = threading.Thread(target=_draw, args=(finished,), name="nnapi status", daemon=True)
    _activities.append(activity)
    try:
        if drawing:
            drawing.start()
        yield
    finally:
        finished.set()
        _activities.pop()
        if drawing and drawing.is_alive():
            drawing.join()  # so that the line is erased before the caller prints


def is_wanted() -> bool:
    return os.environ.get("NNAPI_PROGRESS") != "0"


def _owns_terminal() -> bool:
    """Worker threads and processes stay silent, or several would draw on one line."""
    main, multiprocessing = threading.main_thread(), sys.modules.get("multiprocessing")
    if threading.current_thread() is not main or not main.is_alive() or not is_wanted():
        return False
    with suppress(AttributeError, ValueError):  # standard error may be None, or closed
        return sys.stderr.isatty() and not (multiprocessing and multiprocessing.parent_process())
    return False


def _draw(finished: threading.Event) -> None:
    start = time.monotonic()
    if finished.wait(_SECONDS_UNSEEN):
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    console = Console(stderr=True)
    if not console.is_interactive:
        return
    console.line()  # rich erases the line that the cursor is on, which may hold the program's text
    spinner = Spinner("line")
    with Live(
        spinner,
        console=console,
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as live:
        while not finished.wait(_SECONDS_A_FRAME):
            for activity in _activities[-1:]:  # none, if the block has just ended
                seconds = time.monotonic() - start
                spinner.update(text=Text(f"{printable(activity)} ({seconds:.0f} s)"))
            live.refresh()
