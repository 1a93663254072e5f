"""Voices and detectors against ONNX Runtime.

The detectors need PyTorch to make, with benchmarks/export_detectors.py. They are read from the
folder `detectors` in `NNAPI_MODELS`.
"""

import wave

import numpy as np
import pytest
import speak
import staged
from huggingface_hub import hf_hub_download

import nnapi
from support.processes import python
from support.real_models import distance, exported, session_for


def test_piper_with_its_noise_off(wasm):
    path, random = hf_hub_download(*staged.ON_THE_HUB["piper"]), np.random.default_rng(0)
    model, reference = nnapi.load_onnx(path, wasm), session_for(path)
    for length in (8, 12, 10):  # an exact graph, and then padded ones
        inputs = staged.piper_inputs(random, (length, length + 1))
        assert distance(model.run(inputs)["output"], reference(inputs)["output"]) < 1e-3


def test_the_example_writes_speech(tmp_path):
    done = python(speak.__file__, tmp_path / "hello.wav", "hɛloʊ", "--backend=wasm", "--seed=0")
    assert done.returncode == 0, done.stderr
    with wave.open(str(tmp_path / "hello.wav")) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16)
        assert 0.2 < len(samples) / file.getframerate() < 2
    assert samples.std() > 300


@pytest.mark.parametrize("name", staged.DETECTORS)
def test_a_detector_finds_the_same_objects(wasm, folder, name):
    path = exported(folder, f"detectors/{name}.onnx")
    model, reference, random = (
        nnapi.load_onnx(path, wasm),
        session_for(path),
        np.random.default_rng(0),
    )
    for _ in range(3):
        inputs = staged.detector_inputs(random)
        actual, expected = (
            np.column_stack(list(run(inputs).values())) for run in (model.run, reference)
        )
        # Each row is a box, a label and a score. Those with all but equal scores may change places.
        assert actual.shape == expected.shape
        assert np.abs(actual[:, None] - expected).max(axis=2).min(axis=0).max() < 0.05
