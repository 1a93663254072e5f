import pytest

import nnapi
from support.webgpu import plain_device


@pytest.fixture(scope="package")
def gpu():
    with nnapi.create_context("webgpu") as context:
        yield context


@pytest.fixture(scope="package")
def plain_gpu():
    """Under WebGPU's default limits, with no optional feature."""
    with nnapi.create_context(device=plain_device()) as context:
        yield context
