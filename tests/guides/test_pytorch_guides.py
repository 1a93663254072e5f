"""The guides that need PyTorch. Without it they are skipped, except in CI."""

import os
import re
from importlib.util import find_spec

import numpy as np
import pytest

from support.browser import launched_chromium, opened, serving
from support.guides import follow

pytestmark = pytest.mark.skipif(
    not find_spec("torch") and not os.environ.get("CI"), reason="PyTorch is not installed"
)


def test_pytorch_to_web(tmp_path):
    printed = follow("pytorch-to-web", tmp_path)
    expected = np.float32(re.search(r"PyTorch: (.+)", printed)[1].split())
    with (
        serving(tmp_path / "site", isolated=False) as server,
        launched_chromium() as browser,
        opened(browser, server.url) as page,
    ):
        _backend, *scores = page.wait_for_selector("output:not(:empty)").text_content().split()
    np.testing.assert_allclose(np.float32(scores), expected, atol=1e-5)


def test_converter(tmp_path):
    assert follow("converter", tmp_path) == "ResNet-18 agrees\n"
