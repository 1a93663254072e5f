"""Streams of an export, in JavaScript."""

import numpy as np
import pytest

import nnapi
from support.browser import in_node
from support.decoders import DECODERS, Loop, assert_close, decoder, steps
from support.exports import LOAD, small_dims
from support.onnx_models import normal, parse

FOLLOW = f"""{LOAD}
    const model = await load({{ threads: 1 }});
    const [stream, other] = [model.stream(), model.stream()];
    const outputs = [], errors = [];
    await other.run(inputs[0]);
    await stream.run(inputs[0]);
    stream.reset();
    for (const each of inputs) {{
        const wrong = {{ ...each.input_ids, data: each.input_ids.data.map(() => 99n) }};
        errors.push(await rejection(stream.run({{ ...each, input_ids: wrong }})));
        outputs.push(await stream.run(each).catch((error) => error.message));
    }}
    const rows = {{ ...inputs[0].input_ids, shape: [5, 1] }};
    errors.push(await rejection(stream.run({{ ...inputs[0], input_ids: rows }})));
    stream.destroy();
    errors.push(await rejection(stream.run(inputs[0])));
    return {{ outputs, errors, other: await other.run(inputs[1]) }};"""


@pytest.mark.parametrize("name", DECODERS)
def test_a_decoder(wasm, tmp_path, name):
    model = nnapi.load_onnx(decoder(name), wasm)
    nnapi.export(model, tmp_path / "out", small_dims(model, capacity=12, new=8))
    inputs = list(steps(model.stream().inputs, [5, 1, 1, 4, 1, 1]))
    result, reference = in_node(tmp_path / "out", FOLLOW, inputs=inputs), Loop(name)
    *outputs, too_long = result["outputs"]
    for each, actual in zip(inputs, outputs, strict=False):
        assert_close(actual, reference.run(each))
    assert_close(result["other"], outputs[1])
    assert "13 long, past the stream's capacity of 12" in too_long
    assert "index 99, out of range" in result["errors"][1]
    assert 'not exported for a step of "input_ids" [5,1]' in result["errors"][-2]
    assert result["errors"][-1] == "InvalidStateError: the stream was destroyed"


def test_an_encoder_decoder_needs_the_encoders_length(tmp_path):
    with pytest.raises(TypeError, match="--dim encoder_sequence_length=SIZE"):
        nnapi.export(decoder("whisper-merged"), tmp_path / "out")


def test_recurrent_state(tmp_path):
    model = parse(
        """g (float[4] x, float[4] h) => (float[4] y, float[4] next) {
            next = Add(h, x)
            y = Neg(next)
        }"""
    )
    nnapi.export(model, tmp_path / "out")
    body = f"""{LOAD}
        const stream = (await load()).stream({{ carry: {{ next: "h" }} }});
        return Promise.all(xs.map((x) => stream.run({{ x }})));"""
    outputs = in_node(tmp_path / "out", body, xs=list(normal(3, 4)))
    np.testing.assert_allclose([it["y"] for it in outputs], -normal(3, 4).cumsum(0), atol=1e-6)
