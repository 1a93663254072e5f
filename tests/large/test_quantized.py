"""Quantized, optimised and float16 files from the real tools, against ONNX Runtime.

Those that need PyTorch to make are read from the folder `NNAPI_MODELS`: see docs/quantized.md.
"""

import numpy as np
import pytest
import quantized

import nnapi
from support.operator_cases import CASES, check
from support.real_models import decode_alike, distance, exported, session_for

EXACT, FLOAT16 = 1e-4, 5e-3


def first_outputs(path, context, inputs):
    actual, expected = nnapi.load_onnx(path, context).run(inputs), session_for(path)(inputs)
    name = next(iter(expected))
    return actual[name], expected[name]


@pytest.mark.parametrize(("op", "arguments", "options"), CASES)
def test_an_operator_agrees_with_onnx_runtime(backend_context, op, arguments, options):
    check(backend_context, op, arguments, options)


@pytest.mark.parametrize(
    ("form", "tolerance"),
    [
        *((form, EXACT) for form in ("float32", "4bit", "8bit", "optimised")),
        *((form, FLOAT16) for form in ("float16", "optimised-float16")),
    ],
)
def test_minilm_with_float_activations(backend_context, folder, form, tolerance):
    path = quantized.minilm(form, folder)
    assert distance(*first_outputs(path, backend_context, quantized.tokens(2, 6))) < tolerance


def assert_within_quantization_noise(path, original, context, inputs):
    """One activation that rounds the other way changes many in the next layer, so two right
    answers can lie far apart. Both must be as near the float32 model, and nearer each other."""
    actual, expected = first_outputs(path, context, inputs)
    [truth] = session_for(original)(inputs).values()
    noise = distance(expected, truth)
    assert distance(actual, truth) < 1.2 * noise
    assert distance(actual, expected) < 0.8 * noise


@pytest.mark.parametrize("form", ["int8", "dynamic", "qdq", "qoperator", "4bit-accuracy4"])
def test_minilm_with_quantized_activations(backend_context, folder, form):
    paths = (quantized.minilm(it, folder) for it in (form, "float32"))
    assert_within_quantization_noise(*paths, backend_context, quantized.tokens(2, 6))


@pytest.mark.parametrize("form", quantized.MOBILENET_FORMS)
def test_int8_mobilenet(backend_context, folder, form):
    paths = (quantized.mobilenet(it, folder) for it in (form, "float32"))
    image = np.random.default_rng(1).standard_normal((1, 3, 224, 224), np.float32)
    assert_within_quantization_noise(*paths, backend_context, {"image": image})


@pytest.mark.parametrize(
    ("name", "tolerance"), [("smollm2-optimum", EXACT), ("smollm2-genai-int4", 0.1)]
)
def test_smollm2(wasm, folder, name, tolerance):
    path, prompt = exported(folder, f"{name}/model.onnx"), [504, 3575, 282, 4649, 314]
    decode_alike(path, wasm, prompt, heads=3, head_size=64, tolerance=tolerance)


def test_whisper(wasm, folder):
    encoder, decoder = (
        exported(folder, f"whisper-tiny-optimum/{part}_model.onnx")
        for part in ("encoder", "decoder")
    )
    features = np.random.default_rng(0).uniform(-1, 1, (1, 80, 3000)).astype(np.float32)
    actual, states = first_outputs(encoder, wasm, {"input_features": features})
    assert distance(actual, states) < EXACT
    inputs = {"input_ids": np.array([[50258, 50259, 50359]]), "encoder_hidden_states": states}
    assert distance(*first_outputs(decoder, wasm, inputs)) < EXACT


T5_INPUTS = {
    "input_ids": np.array([[13959, 1566, 12, 2968, 10, 37, 629, 19, 1627, 5, 1]]),
    "attention_mask": np.ones((1, 11), np.int64),
}


def test_t5_encoder_exported_in_float16(backend_context, folder):
    path = exported(folder, "t5-small-float16/encoder_model.onnx")
    assert distance(*first_outputs(path, backend_context, T5_INPUTS)) < FLOAT16


def test_t5_encoder_converted_to_float16(backend_context, folder):
    """The converter turns the model's casts to float32 into float16 too."""
    path = folder / "t5-small-encoder-converted-float16.onnx"
    if not path.exists():
        quantized.float16(exported(folder, "t5-small/encoder_model.onnx"), path)
    assert distance(*first_outputs(path, backend_context, T5_INPUTS)) < FLOAT16


def test_float16_t5_decoder(wasm, folder):
    encoder, decoder = (
        exported(folder, f"t5-small-float16/{part}_model.onnx") for part in ("encoder", "decoder")
    )
    [states] = session_for(encoder)(T5_INPUTS).values()
    inputs = {"input_ids": np.array([[0, 644, 4598]]), "encoder_hidden_states": states}
    inputs["encoder_attention_mask"] = T5_INPUTS["attention_mask"]
    assert distance(*first_outputs(decoder, wasm, inputs)) < FLOAT16
