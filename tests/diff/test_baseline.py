"""A narrow model against its source, as ONNX Runtime's own tools make it."""

import json
from functools import partial

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, matmul_nbits_quantizer
from onnxruntime.transformers.float16 import convert_float_to_float16

import nnapi
from nnapi._api.backend_choice import context_for
from nnapi._cli import main

HEADER = '<ir_version: 8, opset_import: ["": 17]>'
SAMPLES = [
    {"x": np.random.default_rng(it).standard_normal((16, 64), np.float32)} for it in range(3)
]


def perceptron(path, outlier=1.0, gains=(1, 1, 1, 1)):
    """Four layers. The third has weights of that size in a row whose input is always 0."""
    steps = "".join(
        f"product{n} = MatMul({'x' if n == 0 else f'active{n - 1}'}, w{n})\n"
        f"{'y' if n == 3 else f'active{n}'} = {'Neg' if n == 3 else 'Abs'}(product{n})\n"
        for n in range(4)
    )
    header = f"{HEADER} m (float[n, 64] x) => (float[n, 64] y)"
    model = onnx.parser.parse_model(f"{header} {{ {steps} }}")
    weights = np.random.default_rng(0).normal(0, 1 / 8, (4, 64, 64)) * np.reshape(gains, (4, 1, 1))
    weights[1, :, 5] = 0
    weights[2, 5] *= outlier
    model.graph.initializer.extend(
        numpy_helper.from_array(it.astype("float32"), f"w{n}") for n, it in enumerate(weights)
    )
    for node in model.graph.node:
        node.name = f"/{node.output[0]}"
    onnx.save(model, path)
    return path


class Reader(quantization.CalibrationDataReader):
    def __init__(self):
        self.samples = iter(SAMPLES)

    def get_next(self):
        return next(self.samples, None)


def static(source, target, form, **options):
    quantization.quantize_static(source, target, Reader(), form, ["MatMul"], **options)


def blocks(source, target, **options):
    quantizer = matmul_nbits_quantizer.MatMulNBitsQuantizer(
        onnx.load(source), block_size=32, **options
    )
    quantizer.process()
    onnx.save(quantizer.model.model, target)


TOOLS = {
    "dynamic": quantization.quantize_dynamic,
    "qdq": partial(static, form=QuantFormat.QDQ),
    "qoperator": partial(static, form=QuantFormat.QOperator),
    "4bit": blocks,
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return perceptron(tmp_path_factory.mktemp("baseline") / "float32.onnx", outlier=30)


def snr_by_onnx_runtime(path, source):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.x64quantprecision", "1")
    sessions = (onnxruntime.InferenceSession(it, options) for it in (path, source))
    actual, expected = (np.stack([it.run(None, x)[0] for x in SAMPLES]) for it in sessions)
    return 10 * np.log10(np.sum(expected**2) / np.sum((actual - expected) ** 2))


@pytest.mark.parametrize("tool", TOOLS)
def test_the_layer_with_outliers_is_first_and_excluding_it_gains_what_was_said(
    source, tmp_path, tool
):
    TOOLS[tool](source, narrow := tmp_path / "narrow.onnx")
    found = nnapi.diff(narrow, SAMPLES, baseline=source).baseline
    worst, second = found.worst[:2]
    assert (worst.label, worst.op, found.nodes_to_exclude) == (
        "/product2",
        "matmul",
        ("/product2",),
    )
    assert (found.matched, found.tensors, len(found.worst)) == (8, 8, 8)
    assert worst.harm < second.harm and worst.local < second.local and worst.weights < 40
    assert worst.accumulated <= worst.local + 0.5 and 0.5 < worst.cosine < 1
    assert found.snr == pytest.approx(snr_by_onnx_runtime(narrow, source), abs=0.3)

    TOOLS[tool](
        source, better := tmp_path / "better.onnx", nodes_to_exclude=list(found.nodes_to_exclude)
    )
    assert found.restored_snr == pytest.approx(snr_by_onnx_runtime(better, source), abs=0.3)
    assert found.restored_snr > found.snr + 3


def test_inputs_beyond_the_calibration_are_clipped(source, tmp_path):
    TOOLS["qdq"](source, narrow := tmp_path / "narrow.onnx")
    x = SAMPLES[0]["x"].copy()
    x[:4] = 100
    layers = {it.label: it for it in nnapi.diff(narrow, {"x": x}, baseline=source).baseline.worst}
    assert layers["/product0"].clipped == 0.25 and layers["/active0"].clipped == 0


@pytest.mark.parametrize("keeps_types", [True, False])
def test_the_layers_that_overflow_in_float16_are_those_that_were_forecast(tmp_path, keeps_types):
    source = perceptron(tmp_path / "a.onnx", gains=(300, 300, 0.01, 1))
    narrow = convert_float_to_float16(onnx.load(source), keep_io_types=keeps_types)
    forecast = nnapi.diff(source, SAMPLES, [], float16=True).float16
    assert [it.label for it in forecast] == ["/product1", "/active1"]
    report = nnapi.diff(narrow, SAMPLES, baseline=source)
    assert (report.verdict, report.baseline.worst[0].label) == ("differ", "/product1")
    assert report.baseline.nodes_to_exclude == ("/product1", "/active1", "/product2")
    assert report.baseline.restored_snr > 50


def test_the_command_takes_a_folder_and_prints_a_list(source, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("nnapi._cli.diff.isolated_context", context_for)
    TOOLS["dynamic"](source, narrow := tmp_path / "narrow.onnx")
    for number, sample in enumerate(SAMPLES):
        np.savez(tmp_path / f"{number}.npz", x=sample["x"][number:])
    words = ["diff", str(narrow), f"--baseline={source}", f"--input={tmp_path}"]
    capsys.readouterr()
    assert main([*words, f"--html={tmp_path / 'a.html'}"]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert "/product2 does the most harm" in lines[0]
    assert 'nodes_to_exclude = ["/product2"]' in lines
    assert any("8 of the 8 tensors" in it and "3 sets of inputs" in it for it in lines)
    assert "Layers against the baseline" in (tmp_path / "a.html").read_text()
    assert main([*words, "--json", "--backend=wasm", "--max-output-error=0.9"]) == 0
    document = json.loads(capsys.readouterr().out)
    assert (
        document["baseline"]["worst"][0]["label"] == "/product2" and len(document["samples"]) == 3
    )


def test_models_that_do_not_correspond_are_refused(source):
    text = f"{HEADER} m (float[n, 32] x) => (float[n, 32] z) {{ z = Neg(x) }}"
    with pytest.raises(nnapi.OperationError) as refusal:
        nnapi.diff(onnx.parser.parse_model(text), baseline=source)
    assert str(refusal.value).split(": ")[1].split("; ") == [
        "the input 'x' is float32['n', 32] in the model and float32['n', 64] in the baseline",
        "only the model has the output 'z'",
        "only the baseline has the output 'y'",
    ]
