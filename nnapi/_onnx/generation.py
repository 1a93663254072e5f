"""Seeded steps of a decoder, for the tools that time and compare one without a tokenizer."""

import time
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np

from nnapi._graph.data_types import Array
from nnapi._onnx.carry import usual_carry
from nnapi._onnx.model import OnnxModel
from nnapi._onnx.signature import TensorSpec

PROMPT = TOKENS = 64
_VOCABULARY = 32  # the first tokens, which any model has
_TOKEN_INPUTS = {"input_ids", "attention_mask", "position_ids"}


def is_text_decoder(model: OnnxModel) -> bool:
    others = model.inputs.keys() - usual_carry(model.inputs, model.outputs).values()
    return len(others) < len(model.inputs) and "input_ids" in others and others <= _TOKEN_INPUTS


def token_steps(
    specs: Mapping[str, TensorSpec], prompt: int, seed: int = 0
) -> Iterator[dict[str, Array]]:
    """The inputs of a stream: a prompt, and then one token at a time without end."""
    random, start, end = np.random.default_rng(seed), 0, prompt
    while True:
        arrays = {
            "input_ids": random.integers(0, _VOCABULARY, end - start),
            "attention_mask": np.ones(end),
            "position_ids": np.arange(start, end),
        }
        yield {name: arrays[name][None].astype(it.data_type) for name, it in specs.items()}
        start, end = end, end + 1


def inputs_at(model: OnnxModel, step: int, prompt: int, seed: int) -> dict[str, Array]:
    """Every input of the model after that many steps, the cache included. Step 0 is the prompt."""
    if not is_text_decoder(model):
        raise TypeError("only a decoder that takes input_ids and a past* cache has steps")
    with model.stream() as stream:
        steps = token_steps(stream.inputs, prompt, seed)
        for inputs in islice(steps, step):
            stream.run(inputs, seed=seed)
        return stream._inputs_of_step(next(steps))


def timed_steps(
    run: Callable[[dict[str, Array]], Any], steps: Iterator[dict[str, Array]], count: int
) -> list[float]:
    """The seconds of each."""
    times = []
    for inputs in islice(steps, count):
        start = time.perf_counter()
        run(inputs)
        times.append(time.perf_counter() - start)
    return times
