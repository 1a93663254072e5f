"""The random operators. The caller has already used their `seed`, to make the generator."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator
from onnx import TensorProto

from nnapi._graph.data_types import Array
from nnapi._onnx.tensor import check_limits
from nnapi._onnx.weights import type_name


def normal(
    generator: Generator,
    like: Array | None = None,
    *,
    dtype: int | None = None,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float = 0,
    shape: Sequence[int] = (),
) -> Array:
    shape, data_type = _described(like, shape, dtype)
    return np.asarray(generator.standard_normal(shape, np.float32) * scale + mean, data_type)


def uniform(
    generator: Generator,
    like: Array | None = None,
    *,
    dtype: int | None = None,
    high: float = 1.0,
    low: float = 0.0,
    seed: float = 0,
    shape: Sequence[int] = (),
) -> Array:
    shape, data_type = _described(like, shape, dtype)
    numbers = np.asarray(generator.random(shape, np.float32) * (high - low) + low, data_type)
    return np.where(numbers == high, np.array(low, data_type), numbers)  # rounding can reach it


def bernoulli(
    generator: Generator, chances: Array, *, dtype: int | None = None, seed: float = 0
) -> Array:
    shape, data_type = _described(chances, (), dtype)
    return np.asarray(generator.random(shape) < chances, data_type)


def multinomial(
    generator: Generator,
    logits: Array,
    *,
    dtype: int = TensorProto.INT32,
    sample_size: int = 1,
    seed: float = 0,
) -> Array:
    batch, _ = logits.shape
    check_limits([batch, sample_size], "float64")
    totals = np.exp(logits - logits.max(1, keepdims=True), dtype=np.float64).cumsum(1)
    draws = generator.random((batch, sample_size)) * totals[:, -1:]
    classes = [np.searchsorted(*pair, side="right") for pair in zip(totals, draws, strict=True)]
    return np.reshape(classes, draws.shape).astype(type_name(dtype))


def _described(
    like: Array | None, shape: Sequence[int], dtype: int | None
) -> tuple[Sequence[int], str]:
    if like is not None:
        return like.shape, type_name(dtype) if dtype else like.dtype.name
    check_limits(shape, "float32")
    return shape, type_name(dtype or TensorProto.FLOAT)


OPERATORS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("RandomNormal", "RandomNormalLike"), normal),
    **dict.fromkeys(("RandomUniform", "RandomUniformLike"), uniform),
    "Bernoulli": bernoulli,
    "Multinomial": multinomial,
}
