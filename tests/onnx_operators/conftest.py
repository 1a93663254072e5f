import pytest

import nnapi


@pytest.fixture(scope="session")
def wasm():
    """One backend is enough for what the importer alone decides."""
    with nnapi.create_context("wasm", threads=1) as context:
        yield context
