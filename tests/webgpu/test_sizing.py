"""The measured size of a GPU, and the variants of the backend."""

import sys

import platformdirs
import pytest

import nnapi
from nnapi.backends.webgpu import _sizing
from nnapi.backends.webgpu._kernels import tiles
from nnapi.backends.webgpu._limits import DEFAULT_LIMITS
from support.webgpu import backend_of


def test_the_size_is_measured_once_and_again_if_its_file_is_damaged(gpu, tmp_path, monkeypatch):
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda _: tmp_path)
    device = backend_of(gpu)._device
    size, submits = _sizing.remembered_size(device), device.submits
    assert _sizing.remembered_size(device) == size
    assert device.submits == submits
    (path,) = tmp_path.glob("*/*")
    path.write_bytes(b"\xff3")
    assert _sizing.remembered_size(device) == int(path.read_text())


def test_a_setting_takes_the_place_of_the_measurement(monkeypatch):
    monkeypatch.setenv(_sizing.SETTING, "20")
    with nnapi.create_context("webgpu") as context:
        assert context.info["processors"] == 20
    monkeypatch.setenv(_sizing.SETTING, "many")
    with pytest.raises(TypeError, match=_sizing.SETTING):
        nnapi.create_context("webgpu")


def test_a_small_gpu_gets_fewer_workgroups():
    product = tiles.Product(1, 128, 384, 1536)
    small, large = (
        tiles.choose_tiling(product, DEFAULT_LIMITS._replace(processors=size)).grid(product)
        for size in (8, 132)
    )
    assert small[3] < large[3]


def test_naming_dawn_without_its_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "wgpudawn", None)
    monkeypatch.delitem(sys.modules, "nnapi.backends.webgpu._dawn", raising=False)
    with pytest.raises(nnapi.NotSupportedError, match=r"pip install 'nnapi\[dawn\]'"):
        nnapi.create_context(variant="dawn")
