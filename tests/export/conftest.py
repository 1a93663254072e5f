import shutil

import pytest

import nnapi
from support.browser import chromium  # noqa: F401
from support.exports import encoder


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """The encoder for lengths of 4 and 16. Tests only read it."""
    folder = tmp_path_factory.mktemp("exported") / "encoder"
    nnapi.export(encoder(), folder, {"length": [4, 16]})
    return folder


@pytest.fixture
def copied(exported, tmp_path):
    return shutil.copytree(exported, tmp_path / "encoder")


@pytest.fixture(scope="session")
def wasm():
    with nnapi.create_context("wasm", threads=1) as context:
        yield context
