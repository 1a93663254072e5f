import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from models import write_model

import nnapi

RANDOM = np.random.default_rng(0)
IMAGE = {"image": RANDOM.standard_normal((1, 3, 224, 224), np.float32)}
TOKENS = {
    "input_ids": RANDOM.integers(0, 30522, (2, 19)),
    "attention_mask": (np.arange(19) < [[19], [11]]).astype(np.int64),
    "token_type_ids": RANDOM.integers(0, 2, (2, 19)),
}
MODELS = {
    "resnet50-batch-norm": lambda folder: write_model("resnet50", folder, folded=False),
    "mobilenet": lambda folder: write_model("mobilenet_v2", folder),
    "mobilenet-batch-norm": lambda folder: write_model("mobilenet_v2", folder, folded=False),
    "minilm": lambda _: hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
}


@pytest.fixture(scope="session")
def references(tmp_path_factory):
    """For each model its file, its inputs, and ONNX Runtime's answer on the untouched file."""
    folder, found = tmp_path_factory.mktemp("models"), {}
    for name, fetch in MODELS.items():
        path, inputs = fetch(folder), TOKENS if name == "minilm" else IMAGE
        found[name] = path, inputs, onnxruntime.InferenceSession(path).run(None, inputs)[0]
    return found


@pytest.mark.parametrize("name", MODELS)
def test_a_model_agrees_with_onnx_runtime(context, references, name):
    path, inputs, expected = references[name]
    (actual,) = nnapi.load_onnx(path, context).run(inputs).values()
    assert actual.shape == expected.shape
    assert np.linalg.norm(actual - expected) <= 1e-4 * np.linalg.norm(expected)


def test_quantized_minilm_stays_close_to_onnx_runtime(backend_context):
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
    expected = onnxruntime.InferenceSession(path).run(None, TOKENS)[0]
    (actual,) = nnapi.load_onnx(path, backend_context).run(TOKENS).values()
    assert np.vdot(actual, expected) >= 0.99 * np.linalg.norm(actual) * np.linalg.norm(expected)
