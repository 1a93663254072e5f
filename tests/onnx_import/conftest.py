import itertools

import onnx
import pytest

import nnapi
from support.onnx_models import assert_same, parse, reference


@pytest.fixture(scope="session")
def wasm():
    """One backend is enough for what the importer alone decides."""
    with nnapi.create_context("wasm", threads=1) as context:
        yield context


@pytest.fixture
def save(tmp_path):
    """Writes a model, given as a message or as text with its weights, and gives the path."""
    numbers = itertools.count()

    def save(model, **options):
        path = tmp_path / f"model{next(numbers)}.onnx"
        onnx.save(parse(model, **options) if isinstance(model, str) else model, path)
        return path

    return save


@pytest.fixture
def load(save, wasm):
    return lambda model, **options: nnapi.load_onnx(save(model, **options), wasm)


@pytest.fixture
def agrees():
    """Checks a loaded model against ONNX Runtime on its untouched file."""

    def agrees(model, **inputs):
        assert_same(model.run(inputs), reference(model._path, inputs))

    return agrees


@pytest.fixture
def builds(monkeypatch):
    """The graphs that are compiled from now on."""
    graphs, compile_ = [], nnapi.MLGraph.__init__

    def noting(self, context, graph):
        graphs.append(graph)
        compile_(self, context, graph)

    monkeypatch.setattr(nnapi.MLGraph, "__init__", noting)
    return graphs
