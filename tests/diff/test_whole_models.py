"""Planted faults are named exactly, and sound backends raise no alarm, in full-sized networks."""

import models
import numpy as np
import onnx
import pytest
from onnxruntime.quantization import quantize_dynamic

import nnapi
from support.planted import Plant, bias, edge_tile, one_element, planted

IMAGE = {"image": np.random.default_rng(0).standard_normal((1, 3, 64, 64), np.float32)}
TOKENS = {"input_ids": np.random.default_rng(0).integers(0, 1000, (1, 19))}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="module")
def resnet(folder):
    return nnapi.load_onnx(models.write_model("resnet18", folder, folded=False, size=64)), IMAGE


@pytest.fixture(scope="module")
def minilm(folder):
    path = folder / "minilm.onnx"
    onnx.save(models.minilm(models.Network(True, 0), vocabulary=1000), path)
    return nnapi.load_onnx(path), TOKENS


@pytest.fixture(scope="module")
def mobilenet(folder):
    return models.write_model("mobilenet_v2", folder, size=64), IMAGE


@pytest.fixture(scope="module")
def quantized_minilm(folder, minilm):
    quantize_dynamic(minilm[0]._path, folder / "quantized.onnx")
    return folder / "quantized.onnx", TOKENS


@pytest.mark.parametrize("name", ["resnet", "minilm"])
def test_every_planted_fault_is_named_in_one_run_and_no_other_node(name, request):
    model, inputs = request.getfixturevalue(name)
    nodes = model.graph({name: it.shape for name, it in inputs.items()})._graph.nodes
    products = [node for node in nodes if node.op in ("conv2d", "matmul")]
    [after] = [node for node in nodes if products[9].outputs[0] in node.inputs.values()]
    plants = [
        Plant(products[1].label, one_element),
        Plant(products[4].label, edge_tile),
        Plant(products[9].label, bias, feeding=after.label),
        Plant(products[-1].label, bias),
    ]
    report = nnapi.diff(model, inputs, [planted(*plants)])

    assert [(fault.kind, fault.nodes[0].label) for fault in report.faults] == [
        ("fused" if plant.feeding else "node", plant.label) for plant in plants
    ]
    assert report.faults[0].difference.mismatches == 1
    assert report.faults[2].nodes[1].label == after.label
    assert report.first_divergence.label == plants[0].label
    assert not report.ok


@pytest.mark.parametrize("name", ["resnet", "minilm", "mobilenet", "quantized_minilm"])
def test_sound_backends_raise_no_alarm(name, request):
    report = nnapi.diff(*request.getfixturevalue(name), ["wasm"])
    assert report.ok or report.cause.kind == "quantizer", str(report)
    assert (report.first_divergence, report.first_non_finite, report.skipped) == (None, None, {})
    assert report.onnx_file.outputs
