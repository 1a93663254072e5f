"""Streams of exported decoders, against ONNX Runtime with the cache passed by hand."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nnapi
from nnapi._onnx.stages import segment
from support.decoders import DECODERS, Loop, assert_close, decoder, graphs_of, steps


def follow(name, stream, counts, **options):
    reference = Loop(name)
    for inputs in steps(stream.inputs, counts, **options):
        assert_close(stream.run(inputs), reference.run(inputs))


@pytest.mark.parametrize("name", DECODERS)
def test_a_prompt_and_its_tokens_take_two_graphs(backend_context, name):
    with nnapi.load_onnx(decoder(name), backend_context).stream() as stream:
        follow(name, stream, [5, *[1] * 6])
        stream.reset()
        follow(name, stream, [5, 1, 1], seed=1)
        _, decoding = graphs_of(stream._runner)
    assert len(decoding.in_place) == (4 if backend_context.backend in ("wasm", "webgpu") else 0)


@pytest.mark.parametrize("name", DECODERS[:3])
def test_later_turns_and_prompts_of_other_lengths(load, name):
    for counts in ([4, 1, 3, 1, 5, 1], [6, 1, 1], [1, 1, 2]):
        follow(name, load(name).stream(), counts)


def test_the_turns_of_a_chat_share_a_graph_though_padded_tokens_are_costly(monkeypatch):
    monkeypatch.setattr(segment, "_ALLOWANCE", 0)
    monkeypatch.setattr(segment, "_ALLOWANCE_FOR_NODE", 2**8)
    with nnapi.load_onnx(decoder("llama-optimum"), nnapi.create_context("wasm")).stream() as stream:
        follow("llama-optimum", stream, [20, 1, 8, 1, 7, 1, 8, 1, 6, 1, 8, 1, 7])
        assert len(graphs_of(stream._runner)) == 3  # the first prompt, later ones, and tokens


@pytest.mark.parametrize("name", DECODERS[:2])
def test_rows_with_left_padding(load, name):
    stream, reference = load(name).stream(), Loop(name)
    for inputs in steps(stream.inputs, [6, 1, 1, 1], rows=3, left_padding=2):
        actual, expected = (it.run(inputs)["logits"][:, -4:] for it in (stream, reference))
        np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_rows_of_different_lengths_in_group_query_attention(load):
    """It takes each row's length from the mask, so a short prompt is padded on the right."""
    stream, reference = load("llama-genai-4bit").stream(), Loop("llama-genai-4bit")
    for inputs in steps(stream.inputs, [6, 1, 1, 1], rows=2):
        inputs["attention_mask"][1, 4:6] = 0
        actual, expected = (it.run(inputs)["logits"][:, :4] for it in (stream, reference))
        np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_a_cache_outgrows_its_graph(load):
    follow("llama-optimum", load("llama-optimum").stream(), [3, *[1] * 340])


@pytest.mark.parametrize("name", DECODERS[::2])
def test_a_failed_step_leaves_the_state_as_it_was(load, name):
    stream, reference = load(name).stream(capacity=8), Loop(name)
    *first, last = steps(stream.inputs, [4, 1, 1, 1])
    for inputs in first:
        assert_close(stream.run(inputs), reference.run(inputs))
    *_, too_long = steps(stream.inputs, [6, 3])
    with pytest.raises(ValueError, match="9 long, past the stream's capacity of 8"):
        stream.run(too_long)
    with pytest.raises(TypeError, match="index 99, out of range"):
        stream.run(last | {"input_ids": [[99]]})
    with pytest.raises(TypeError, match="missing input"):
        stream.run({})
    with pytest.raises(TypeError, match="does not take these inputs"):
        stream.run(last | {"input_ids": [[1], [2]]})
    if name == "llama-genai-4bit":  # which finds out only after the graph has run
        with pytest.raises(TypeError, match="index -1, out of range"):
            stream.run(last | {"attention_mask": 0 * last["attention_mask"]})
    assert_close(stream.run(last), reference.run(last))


def test_streams_on_threads_do_not_disturb_each_other(load):
    model = load("llama-genai-4bit")

    def converse(seed):
        follow("llama-genai-4bit", model.stream(), [4, *[1] * 20], seed=seed)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(converse, range(4)))


def test_memory_is_flat_over_steps_and_resets(load):
    model, sizes = load("llama-genai-4bit"), []
    stream = model.stream()
    for _ in range(30):
        for inputs in steps(stream.inputs, [4, *[1] * 5]):
            stream.run(inputs)
        stream.reset()
        sizes.append((model.context.info["memory_bytes"], len(graphs_of(stream._runner))))
    assert sizes[2] == sizes[-1]


def test_a_destroyed_stream_says_so(load):
    with load("llama-optimum").stream() as stream:
        assert list(stream.inputs) == ["input_ids", "attention_mask", "position_ids"]
        assert list(stream.outputs) == ["logits"]
    with pytest.raises(nnapi.InvalidStateError, match="the stream was destroyed"):
        stream.run(next(steps(stream.inputs, [1])))
