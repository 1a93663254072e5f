"""Listing adapters, and choosing one."""

import json
import os
from types import SimpleNamespace

import pytest

import nnapi
from nnapi.backends import BackendOptions
from nnapi.backends.webgpu import has_hardware_adapter
from nnapi.backends.webgpu._adapters import choose_adapter
from support.adapters import list_two_adapters
from support.photos import write_colour_model
from support.processes import python, script
from support.webgpu import backend_of

MACHINE = [
    SimpleNamespace(info={"device": name, "adapter_type": kind})
    for name, kind in [
        ("NVIDIA RTX 4090 D", "DiscreteGPU"),
        ("NVIDIA RTX 4090", "DiscreteGPU"),
        ("NVIDIA H100", "DiscreteGPU"),
        ("NVIDIA H100", "DiscreteGPU"),
        ("Intel Iris", "IntegratedGPU"),
        ("llvmpipe", "CPU"),
    ]
]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, 0),
        ({"power_preference": "high-performance"}, 0),
        ({"power_preference": "low-power"}, 4),
        ({"accelerated": False}, 5),
        ({"adapter": 3}, 3),
        ({"adapter": 0, "power_preference": "low-power"}, 0),
        ({"adapter": "iris"}, 4),
        ({"adapter": "h100"}, 2),
        ({"adapter": "nvidia rtx 4090"}, 1),
    ],
)
def test_the_choice_of_adapter(options, expected):
    assert choose_adapter(MACHINE, BackendOptions(**options)) is MACHINE[expected]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"adapter": 6}, "(?s)there is no adapter 6.*5: llvmpipe"),
        ({"adapter": -1}, "there is no adapter -1"),
        ({"adapter": "Radeon"}, "there is no adapter 'Radeon'"),
        ({"adapter": "nvidia"}, "(?s)more than one adapter matches 'nvidia'.*2: NVIDIA H100"),
        ({"adapter": 4, "accelerated": False}, "rules out the adapter Intel Iris"),
    ],
)
def test_an_adapter_that_cannot_be_chosen(options, message):
    with pytest.raises(TypeError, match=message):
        choose_adapter(MACHINE, BackendOptions(**options))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"adapter": True}, "an index or part of a name"),
        ({"adapter": " "}, "an index or part of a name"),
        ({"adapter": "99"}, "no adapter 99;"),
        ({"adapter": "9999"}, "no adapter '9999';"),
        ({"adapter": 0, "backend": "wasm"}, "adapter= is for the webgpu backend"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(TypeError, match=message):
        nnapi.create_context(**options)


def test_the_environment_chooses_only_where_no_argument_does(gpu, monkeypatch):
    monkeypatch.setenv("NNAPI_ADAPTER", "no such card")
    with pytest.raises(TypeError, match="no such card"):
        nnapi.create_context()
    assert nnapi.create_context(adapter=0).info["adapter_index"] == 0
    assert nnapi.create_context(device=backend_of(gpu).device).backend == "webgpu"
    assert nnapi.create_context("wasm").backend == "wasm"
    assert nnapi.create_context(accelerated=False).backend == "wasm"


def test_each_of_two_adapters_can_be_chosen_and_a_pickle_keeps_the_choice(tmp_path, monkeypatch):
    list_two_adapters(monkeypatch)
    monkeypatch.setenv("NNAPI_ADAPTER", "1")
    source = """
import os, pickle, sys, numpy, nnapi
contexts = [nnapi.create_context(adapter=it) for it in ("swift", "LLVM", 0, None)]
pickles = [pickle.dumps(nnapi.load_onnx(sys.argv[1], context)) for context in contexts]
os.environ["NNAPI_ADAPTER"] = "0"
for model in map(pickle.loads, pickles):
    (result,) = model.run(dict.fromkeys(model.inputs, numpy.ones((1, 3, 2, 2), "f"))).values()
    assert (result == 1).all()
    print(model.context.info["adapter"])
"""
    chosen = script(source, write_colour_model(tmp_path / "model.onnx", (1, 3, 2, 2))).splitlines()
    found = json.loads(python("-m", "nnapi", "info", "--json").stdout)
    assert [name[:8] for name in chosen[:2]] == ["SwiftSha", "llvmpipe"]
    assert [adapter["adapter"] for adapter in found["adapters"]] == chosen[2:]
    assert found["backends"]["webgpu"]["adapter"] == chosen[3] != chosen[2]


def test_accelerated_means_hardware(gpu):
    is_hardware = gpu.info["adapter_type"] != "CPU"
    assert gpu.accelerated == is_hardware == has_hardware_adapter(BackendOptions())
    assert not has_hardware_adapter(BackendOptions(accelerated=False))


def test_with_no_adapter_the_error_says_what_to_install(tmp_path):
    source = """
import nnapi
from nnapi.backends import BackendOptions, webgpu
print(webgpu.has_hardware_adapter(BackendOptions()))
try:
    nnapi.create_context("webgpu")
except nnapi.NotSupportedError as error:
    print(error)
"""
    missing = str(tmp_path / "none.json")
    environment = os.environ | {"VK_DRIVER_FILES": missing, "VK_ICD_FILENAMES": missing}
    done = python("-c", source, env=environment)
    assert done.stderr == ""
    assert done.stdout.startswith("False\nno WebGPU adapter")
    assert "mesa-vulkan-drivers" in done.stdout
