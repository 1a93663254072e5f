"""The diff on published models: no false alarm, and the right layers named."""

import numpy as np
import pytest
import quantized
from onnxruntime.quantization import quantize_dynamic

import nnapi
from support.real_models import session_for

TOKENS = quantized.tokens(2, 16)


@pytest.mark.parametrize("form", ["float32", "float16", "4bit-accuracy4", "qdq", "optimised"])
def test_no_node_of_minilm_is_blamed(folder, form):
    report = nnapi.diff(quantized.minilm(form, folder), TOKENS, ["wasm"])
    assert report.ok or (form == "qdq" and report.cause.kind == "quantizer"), str(report)
    assert report.verdict != "fault" and not report.skipped


def test_int8_minilm_differs_because_of_a_quantizer(folder):
    path = quantized.minilm("int8", folder)
    report = nnapi.diff(path, TOKENS, ["wasm"], max_output_error=0.001)
    assert (report.verdict, report.faults) == ("differ", []), str(report)
    assert report.cause.kind == "quantizer" and "QuantizeLinear" in report.cause.node.label
    assert "Softmax" not in str(report)


def test_excluding_the_layers_of_int8_minilm_that_are_named_gains_what_was_said(folder, tmp_path):
    source = quantized.minilm("float32", folder)
    found = nnapi.diff(quantized.minilm("dynamic", folder), TOKENS, baseline=source).baseline
    assert found.matched == found.tensors and 0 < len(found.nodes_to_exclude) <= 8
    assert found.worst[0].label == found.nodes_to_exclude[0]
    quantize_dynamic(source, tmp_path / "a.onnx", nodes_to_exclude=list(found.nodes_to_exclude))
    actual, expected = (
        session_for(it)(TOKENS)["last_hidden_state"] for it in (tmp_path / "a.onnx", source)
    )
    snr = 10 * np.log10(np.sum(expected**2) / np.sum((actual - expected) ** 2))
    assert snr == pytest.approx(found.restored_snr, abs=1) and snr > found.snr + 2
