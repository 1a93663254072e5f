"""A machine with two WebGPU adapters: Mesa's software driver, and the SwiftShader in Chromium."""

import os
from pathlib import Path

import pytest


def list_two_adapters(monkeypatch):
    """For the processes started from here on."""
    drivers = [
        *Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"),
        *Path("/usr/lib/chromium").glob("vk_swiftshader_icd.json"),
    ]
    if len(drivers) < 2:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("it needs Mesa and Chromium")
    for name in ("VK_DRIVER_FILES", "VK_ICD_FILENAMES"):
        monkeypatch.setenv(name, os.pathsep.join(map(str, drivers)))
    monkeypatch.delenv("NNAPI_ADAPTER", raising=False)
