import pytest

import nnapi
from nnapi.backends.wasm._detection import VARIANTS
from support.wasm import Case


@pytest.fixture(scope="package", params=VARIANTS)
def wasm_context(request):
    """Each binary, on a number of threads that divides little evenly."""
    with nnapi.create_context("wasm", variant=request.param, threads=3) as context:
        yield context


@pytest.fixture
def case(wasm_context):
    return Case(wasm_context)


@pytest.fixture(autouse=True)
def no_forced_variant(monkeypatch):
    monkeypatch.delenv("NNAPI_WASM_VARIANT", raising=False)
