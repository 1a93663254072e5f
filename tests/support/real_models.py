"""Whole models against ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest

import nnapi


def distance(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    exact = expected.astype(float)
    return np.linalg.norm(actual - exact) / np.linalg.norm(exact)


def session_for(path):
    """A function from inputs to outputs. Without VNNI, the default 8-bit products saturate."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(path, options)
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(None, inputs), strict=True))


def decode_alike(path, context, prompt, *, heads, head_size, tolerance):
    """A prompt and then one token, with each side keeping its own cache."""
    model = nnapi.load_onnx(path, context)
    empty = np.zeros((1, heads, 0, head_size), np.float32)
    runs = (model.run, session_for(path))
    caches = [{name: empty for name in model.inputs if name.startswith("past")} for _ in runs]
    tokens, start = np.array([prompt]), 0
    for _ in range(2):
        end = start + tokens.shape[1]
        inputs = {"input_ids": tokens, "attention_mask": np.ones((1, end), np.int64)}
        if "position_ids" in model.inputs:
            inputs["position_ids"] = np.arange(start, end)[None]
        actual, expected = results = [
            run(inputs | it) for run, it in zip(runs, caches, strict=True)
        ]
        assert distance(actual["logits"], expected["logits"]) < tolerance
        caches = [
            {name: outputs[name.replace("past_key_values", "present")] for name in caches[0]}
            for outputs in results
        ]
        tokens, start = expected["logits"][:, -1:].argmax(-1), end


def exported(folder, name):
    if not (folder / name).exists():
        pytest.skip(f"{name} takes PyTorch to make, and is not in NNAPI_MODELS")
    return folder / name
