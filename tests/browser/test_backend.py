import os
import queue
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import nnapi
from nnapi.backends import backend_names
from support.browser import launched_chromium
from support.processes import python

WEIGHTS = np.arange(6, dtype=np.float32).reshape(3, 2) - 2
X = np.array([[1, 2, 3], [-4, 0, 1]], np.float32)
Y = np.maximum(X @ WEIGHTS, 0)


def layer(context, weights=WEIGHTS):
    builder = nnapi.MLGraphBuilder(context)
    product = builder.matmul(builder.input("x", X.shape), builder.constant(weights), label="dense")
    return builder.build({"y": builder.relu(product)})


def chromium_of(folder):
    """The processes that have their profile there."""
    listed = subprocess.check_output(["ps", "-eww", "-o", "pid=,args="], text=True).splitlines()
    return [int(line.split()[0]) for line in listed if f"{folder}/nnapi-chromium" in line]


@pytest.fixture
def profiles(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    return tmp_path


def assert_nothing_is_left(folder):
    deadline = time.monotonic() + 60
    while (chromium_of(folder) or any(folder.iterdir())) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert (chromium_of(folder), list(folder.iterdir())) == ([], [])


@pytest.mark.parametrize("variant", ["wasm", "webgpu"])
def test_graphs_tensors_and_profiles(variant, profiles):
    with nnapi.create_context("browser", variant=variant) as context:
        assert context.info["description"].startswith(f"{variant} in ")
        assert chromium_of(profiles)
        shared = context.create_constant_tensor(WEIGHTS)
        first, graph = layer(context, shared), layer(context, shared)
        first.destroy()
        np.testing.assert_array_equal(context.compute(graph, {"x": X})["y"], Y)

        x = context.create_tensor(X.shape, writable=True)
        y = context.create_tensor(Y.shape, readable=True)
        assert not context.read_tensor(y).any()
        context.write_tensor(x, X)
        context.dispatch(graph, {"x": x}, {"y": y})
        np.testing.assert_array_equal(context.read_tensor(y), Y)

        steps = context._profile(graph, {"x": X})
        assert "dense" in {node.label for step in steps for node in step.nodes}
    assert_nothing_is_left(profiles)


def test_a_dead_browser_is_a_lost_context(profiles):
    with nnapi.create_context("browser", variant="wasm", threads=1) as context:
        graph = layer(context)
        os.killpg(os.getpgid(chromium_of(profiles)[0]), signal.SIGKILL)
        with pytest.raises(nnapi.MLError, match="the browser ended"):
            context.compute(graph, {"x": X})
        assert "the browser ended" in context.lost.result(0).message
    assert_nothing_is_left(profiles)


def test_chromium_ends_with_a_process_that_is_killed():
    source = "import nnapi, os; c = nnapi.create_context('browser'); os.kill(os.getpid(), 9)"
    # Chromium makes a socket there, and pytest's folders can be too long for a socket's path.
    with tempfile.TemporaryDirectory() as folder:
        done = python("-c", source, env=os.environ | {"TMPDIR": folder})
        assert done.returncode == -signal.SIGKILL, done.stderr
        assert_nothing_is_left(Path(folder))


def test_another_browser_opens_the_address_and_then_closes_the_tab(monkeypatch):
    printed, opened = queue.Queue(), []
    with launched_chromium() as browser:
        monkeypatch.setenv("NNAPI_BROWSER", "manual")
        monkeypatch.setattr(sys, "stderr", SimpleNamespace(write=printed.put, flush=lambda: None))
        opener = threading.Thread(
            target=lambda: opened.append(nnapi.create_context("browser", variant="wasm"))
        )
        opener.start()
        page = browser.new_page()
        page.goto(re.search(r"http\S+", printed.get(timeout=60))[0])
        page.get_by_text("nnapi is using this tab").wait_for()
        opener.join()
        with opened[0] as context:
            graph = layer(context)
            np.testing.assert_array_equal(context.compute(graph, {"x": X})["y"], Y)
            page.close()
            with pytest.raises(nnapi.MLError, match="tab was closed"):
                context.compute(graph, {"x": X})


def test_it_runs_only_when_named():
    assert "browser" not in backend_names()
    with pytest.raises(TypeError, match=r"choose from .*browser"):
        nnapi.create_context("chrome")
    with pytest.raises(TypeError, match="choose from webgpu, wasm, webnn"):
        nnapi.create_context("browser", variant="webgl")


@pytest.mark.parametrize(
    ("program", "message"), [("absent", "neither a program"), ("false", "exited as it started")]
)
def test_a_browser_that_does_not_start_is_explained(program, message, monkeypatch, profiles):
    monkeypatch.setenv("NNAPI_BROWSER", program)
    with pytest.raises(nnapi.NotSupportedError, match=message):
        nnapi.create_context("browser")
    assert_nothing_is_left(profiles)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "aiohttp", None)
    for name in ("_backend", "_page", "_server"):
        monkeypatch.delitem(sys.modules, f"nnapi.backends.browser.{name}", raising=False)
    with pytest.raises(nnapi.NotSupportedError, match=r"pip install 'nnapi\[browser\]'"):
        nnapi.create_context("browser")
