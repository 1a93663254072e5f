import os
from pathlib import Path

import pytest

import nnapi


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """Where made models are kept."""
    return Path(os.environ.get("NNAPI_MODELS") or tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="module")
def wasm():
    with nnapi.create_context("wasm") as context:
        yield context
