import signal

import pytest
from hypothesis import HealthCheck, settings

from nnapi._api.backend_choice import context_for

CONFIGURATIONS = (
    "onnxruntime",
    "webgpu",
    "wasm-scalar",
    "wasm-simd",
    "wasm-simd-threads",
    "wasm-relaxed-simd-threads",
)
ONLY_WHEN_NAMED = ("browser-wasm", "browser-webgpu", "webgpu-dawn")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

# A shell's background jobs ignore SIGINT, and the tests of Ctrl-C would then never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption(
        "--configuration",
        action="append",
        choices=(*CONFIGURATIONS, *ONLY_WHEN_NAMED),
        help="run the tests that take a context on this configuration only (repeatable)",
    )


def pytest_generate_tests(metafunc):
    chosen = metafunc.config.getoption("--configuration") or CONFIGURATIONS
    if "configuration" in metafunc.fixturenames:
        metafunc.parametrize("configuration", chosen, scope="session")
    if "backend" in metafunc.fixturenames:
        backends = dict.fromkeys(name.partition("-")[0] for name in chosen)
        metafunc.parametrize("backend", backends, scope="session")


@pytest.fixture(scope="session")
def context(configuration):
    """A context for each backend and each WASM binary."""
    with context_for(configuration.replace("-", ":", 1)) as context:
        yield context


@pytest.fixture(scope="session")
def backend_context(backend):
    """A context for each backend, with the best WASM binary."""
    with context_for(backend) as context:
        yield context
