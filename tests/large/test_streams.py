"""Streams in narrow types, and in a page."""

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.transformers.onnx_model import OnnxModel

import nnapi
from support.browser import chromium, in_page, opened, serving  # noqa: F401
from support.decoders import Loop, assert_close, decoder, steps
from support.exports import LOAD
from support.real_models import distance


def in_float16(model, path):
    converted = OnnxModel(model)
    converted.convert_float_to_float16(keep_io_types=False, use_symbolic_shape_infer=False)
    onnx.save(converted.model, path)


def in_int8(model, path):
    quantize_dynamic(model, path)


@pytest.mark.parametrize(("convert", "tolerance"), [(in_float16, 0.01), (in_int8, 0.05)])
def test_a_narrow_decoder(backend_context, tmp_path, convert, tolerance):
    path = tmp_path / "model.onnx"
    convert(onnx.load_from_string(decoder("llama-optimum")), path)
    stream, reference = (
        nnapi.load_onnx(path, backend_context).stream(),
        Loop("llama-optimum", source=path),
    )
    errors = [
        distance(stream.run(inputs)["logits"], reference.run(inputs)["logits"])
        for inputs in steps(stream.inputs, [5, 1, 1, 3, 1, 1])
    ]
    assert np.max(errors) < tolerance
    assert len(stream._runner.padded_root.entries) == 2


@pytest.mark.parametrize("runner", ["wasm", "webgpu"])
def test_a_stream_in_a_page(chromium, tmp_path, runner):  # noqa: F811
    name, folder = "llama-genai-4bit", tmp_path / "out"
    nnapi.export(decoder(name), folder, {"capacity": 16, "sequence_length": 4})
    inputs, reference = list(steps(["input_ids", "attention_mask"], [3, 1, 1, 2, 1])), Loop(name)
    body = f"""{LOAD}
        const stream = (await load({{ backend }})).stream();
        return Promise.all(inputs.map((each) => stream.run(each)));"""
    with serving(folder) as server, opened(chromium, f"{server.url}/blank.html") as page:
        outputs = in_page(page, body, inputs=inputs, backend=runner)
    for each, actual in zip(inputs, outputs, strict=True):
        assert_close(actual, reference.run(each))
