import pytest

import nnapi
from support.polyfill import polyfill_on


@pytest.fixture(scope="module")
def real():
    """The context that runs the pages' graphs."""
    with nnapi.create_context("wasm", threads=1) as context:
        yield context


@pytest.fixture(scope="module")
def polyfill(real):
    with polyfill_on(real) as server:
        yield server
