from functools import cache

import pytest

import nnapi
from support.decoders import decoder


@pytest.fixture(scope="session")
def load():
    """Loads each decoder once, so that tests share its graphs."""
    with nnapi.create_context("wasm", threads=1) as context:
        yield cache(lambda name: nnapi.load_onnx(decoder(name), context))
