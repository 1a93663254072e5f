"""Decoders whose cache is passed by hand through `model.run`, against ONNX Runtime."""

import numpy as np
import pytest

import nnapi
from nnapi._onnx import mirror
from support.decoders import DECODERS, Loop, assert_close, decoder, graphs_of, steps


@pytest.fixture(scope="module")
def on_gpu():
    """Gives a decoder's loop on WebGPU, and the same on ONNX Runtime."""
    with nnapi.create_context("webgpu") as context:
        yield lambda name: (Loop(name, nnapi.load_onnx(decoder(name), context)), Loop(name))


@pytest.fixture
def uploads(monkeypatch):
    """An item for each time that a whole cache goes to the device."""
    made, take = [], mirror.Mirror.take
    monkeypatch.setattr(mirror.Mirror, "take", lambda *it: made.append(take(*it)))
    monkeypatch.setattr(mirror, "_BYTES_FOR_ONE_THREAD", 1)  # so that several threads take part
    return made


def step_both(ours, reference, inputs):
    assert_close(ours.run(inputs), reference.run(inputs))
    assert_close(ours.cache, reference.cache)


@pytest.mark.parametrize("name", DECODERS)
def test_the_usual_loop_builds_nothing_for_each_token(load, name):
    model, counts = load(name), []
    loop, reference = Loop(name, model), Loop(name)
    for inputs in steps(model.inputs, [4, *[1] * 12]):
        assert_close(loop.run(inputs), reference.run(inputs))
        counts.append(len(graphs_of(model._runner) + graphs_of(model._loop.runner)))
    assert counts[3] == counts[-1]


def test_the_usual_loop_keeps_its_graph_over_many_prompts_of_one_length(load):
    model = load("llama-optimum")
    for _ in range(20):
        loop = Loop("llama-optimum", model)
        for inputs in steps(model.inputs, [4, 1, 1]):
            loop.run(inputs)
        assert model._loop._steady


def test_the_usual_loop_may_change_its_cache(backend_context):
    """As beam search and speculative decoding do. A failed step and another text come between."""
    model = nnapi.load_onnx(decoder("llama-optimum"), backend_context)
    ours, other, reference = (
        Loop("llama-optimum", model),
        Loop("llama-optimum", model),
        Loop("llama-optimum"),
    )
    edits = {3: lambda it: it[::-1], 4: np.negative, 6: lambda it: it[:, :, :-2]}
    tokens = steps(model.inputs, [4, *[1] * 5], rows=2)
    for step, inputs in enumerate([*tokens, *list(steps(model.inputs, [7, 1, 1, 1], rows=2))[1:]]):
        for loop in (ours, reference) if step in edits else ():
            loop.cache = {name: edits[step](it) for name, it in loop.cache.items()}
        if step == 5:
            with pytest.raises(TypeError, match="out of range"):
                ours.run(inputs | {"input_ids": [[99], [0]]})
        if step == 8:
            other.run(next(steps(model.inputs, [3])))
        step_both(ours, reference, inputs)


@pytest.mark.parametrize("name", DECODERS)
def test_a_gpu_is_sent_no_cache_that_it_has(on_gpu, uploads, name):
    ours, reference = on_gpu(name)
    kept, counts = [], [4, *([1] if "whisper" in name else [2]) * 6]
    for step, inputs in enumerate(steps(ours.names, counts)):
        if step == 3:  # equal arrays will do, as after a round trip through PyTorch
            ours.cache = {name: it.copy() for name, it in ours.cache.items()}
        step_both(ours, reference, inputs)
        kept.append((dict(ours.cache), dict(reference.cache)))
    assert len(uploads) == 1
    for actual, expected in kept:  # no later step wrote to them
        assert_close(actual, expected)
        assert all(it.flags.c_contiguous and it.flags.writeable for it in actual.values())


@pytest.mark.parametrize("tensor", [0, -1])
def test_a_gpu_is_sent_a_cache_that_was_changed_in_place(on_gpu, uploads, tensor):
    ours, reference = on_gpu("llama-optimum")
    for step, inputs in enumerate(steps(ours.names, [4, *[1] * 5], rows=2)):
        for loop in (ours, reference) if step == 3 else ():
            list(loop.cache.values())[tensor][tensor, tensor, tensor, tensor] = 9
        step_both(ours, reference, inputs)
    assert len(uploads) == 2


def test_a_short_row_of_a_batch_gets_its_new_keys_before_the_end(on_gpu, uploads):
    """GroupQueryAttention writes them after the row's own last token."""
    ours, reference = on_gpu("llama-genai-4bit")
    for step, inputs in enumerate(steps(ours.names, [6, 1, 1, 1, 1], rows=2)):
        inputs["attention_mask"][1, 4:6] = 0
        ours.run(inputs)
        reference.run(inputs)
        for name, expected in reference.cache.items():
            actual, length = ours.cache[name], 4 + step
            np.testing.assert_allclose(actual[0], expected[0], atol=1e-4)
            np.testing.assert_allclose(actual[1, :, :length], expected[1, :, :length], atol=1e-4)
    assert len(uploads) == 1


def test_a_cache_on_a_gpu_outgrows_its_graph(on_gpu, uploads):
    ours, reference = on_gpu("llama-dynamo")
    for inputs in steps(ours.names, [3, *[1] * 300]):
        step_both(ours, reference, inputs)
    assert len(uploads) == 2


def test_the_new_rows_of_all_layers_take_one_more_launch(on_gpu):
    ours, _ = on_gpu("llama-genai-4bit")
    with ours.model.stream() as stream:
        for inputs in steps(stream.inputs, [5, 1]):
            ours.run(inputs)
            stream.run(inputs)
        runners = (stream._runner, ours.model._loop.runner)
    entries = [entry for it in runners for entry in it.padded_root.entries]
    plain, with_rows = (len(it.compiled._executable().plan.launches) for it in entries)
    assert with_rows <= plain + 1
