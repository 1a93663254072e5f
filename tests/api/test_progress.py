import io
import sys
import threading

import onnx
import pytest

import nnapi
from nnapi._cli.terminal import progress_bar
from nnapi._util import progress


class Stream(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.isatty = lambda: is_terminal
        self.has_status = threading.Event()

    def write(self, text):
        if "compiling" in text:
            self.has_status.set()
        return super().write(text)


@pytest.fixture
def build(monkeypatch):
    """Builds a graph, with a step in the middle. Gives what standard error was sent."""
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NNAPI_PROGRESS", raising=False)

    def build(meanwhile, *, is_terminal=True):
        stream = Stream(is_terminal)
        monkeypatch.setattr(sys, "stderr", stream)
        with nnapi.create_context("wasm", threads=1) as context:
            backend = context._timeline.backend
            compile = backend.compile
            monkeypatch.setattr(backend, "compile", lambda it: (meanwhile(stream), compile(it))[1])
            builder = nnapi.MLGraphBuilder(context)
            builder.build({"y": abs(builder.input("x", [1])) + 1})
        return stream.getvalue()

    return build


def is_drawing():
    return any(thread.name == "nnapi status" for thread in threading.enumerate())


def test_a_long_build_shows_a_line_and_erases_it(build, monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_UNSEEN", 0)
    shown = build(lambda stream: stream.has_status.wait(60))
    assert "compiling 2 nodes for wasm" in shown
    assert shown.startswith("\n")  # the line that the program was writing is kept
    assert shown.endswith("\x1b[2K")
    assert not is_drawing()


def test_converting_and_exporting_a_model_are_announced(monkeypatch, tmp_path):
    class Log(list):
        def append(self, activity):
            seen.append(activity)
            super().append(activity)

    seen = []
    monkeypatch.setattr(progress, "_activities", Log())
    monkeypatch.setattr(progress, "_owns_terminal", lambda: True)
    text = '<ir_version: 8, opset_import: ["": 17]> m (float[1] x) => (float[1] y) { y = Neg(x) }'
    nnapi.export(onnx.parser.parse_model(text), tmp_path)
    assert seen[:2] == ["converting the model to WebNN", "compiling and writing the export"]


def test_a_short_build_shows_nothing(build, monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_UNSEEN", 600)
    assert build(lambda stream: None) == ""


def test_nothing_is_drawn_to_a_file_under_a_bar_or_when_switched_off(build, monkeypatch):
    drawing = []

    def note(stream):
        drawing.append(is_drawing())

    build(note)
    with progress_bar(shown=False):
        build(note)
    build(note, is_terminal=False)
    monkeypatch.setenv("NNAPI_PROGRESS", "0")
    build(note)
    assert drawing == [True, False, False, False]
