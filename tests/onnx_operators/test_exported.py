"""Small seeded transformers as real exporters wrote them: see `exported/make.py`."""

from pathlib import Path

import numpy as np
import pytest

import nnapi
from support.onnx_models import reference
from support.real_models import decode_alike, distance

FOLDER = Path(__file__).parent / "exported"


@pytest.mark.parametrize("name", ["t5-float16.onnx", "llama-float16.onnx"])
def test_a_float16_transformer(backend_context, name):
    inputs = {
        "input_ids": np.arange(12).reshape(2, 6) * 5 % 32,
        "attention_mask": (np.arange(6) < [[6], [4]]).astype(np.int64),
    }
    [actual] = nnapi.load_onnx(FOLDER / name, backend_context).run(inputs).values()
    [expected] = reference(FOLDER / name, inputs).values()
    assert distance(actual, expected) < 5e-3


def test_a_4_bit_decoder_with_its_cache(backend_context):
    path, prompt = FOLDER / "llama-genai-4bit.onnx", [3, 14, 15, 9]
    decode_alike(path, backend_context, prompt, heads=2, head_size=16, tolerance=0.05)
