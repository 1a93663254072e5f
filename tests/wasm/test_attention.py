"""Attention, across its chunks of keys and tiles of rows, packed and in place."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.wasm import Case

LOWEST = np.finfo(np.float32).min


def attend(case, q, k, v, mask=None, zeroes_nan=False):
    builder, group = case.builder, q.shape[1] // k.shape[1]

    def repeated(x):
        batch, heads, *rest = x.shape
        apart = builder.reshape(x, [batch, heads, 1, *rest])
        spread = builder.expand(apart, [batch, heads, group, *rest])
        return builder.reshape(spread, [batch, heads * group, *rest])

    scores = q @ builder.transpose(repeated(k), permutation=[0, 1, 3, 2]) * 0.25
    weights = builder.softmax(scores if mask is None else scores + mask, 3)
    if zeroes_nan:
        zero = case.given(np.float32(0), constant=True)
        weights = builder.where(builder.is_nan(weights), zero, weights)
    return weights @ repeated(v)


@settings(max_examples=16)
@given(
    heads=st.sampled_from([(1, 1), (2, 2), (6, 2)]),
    queries=st.sampled_from([1, 3, 13, 47]),
    past=st.sampled_from([1, 8, 250, 530]),
    widths=st.sampled_from([(2, 3), (7, 41), (32, 32), (256, 256)]),
    masking=st.sampled_from(["", "causal", "keys", "all"]),
)
def test_attention(wasm_context, heads, queries, past, widths, masking):
    case, keys, mask = Case(wasm_context), past + queries, None
    q = case.builder.transpose(
        case.normal(2, queries, heads[0], widths[0]), permutation=[0, 2, 1, 3]
    )
    k, v = (case.normal(2, heads[1], keys, width) for width in widths)
    if masking == "causal":
        mask = case.given(np.triu(np.full((queries, keys), -np.inf, np.float32), past + 1), True)
    elif masking:
        shape = (2, 1, 1, keys) if masking == "keys" else (heads[0], queries, keys)
        mask = case.given(np.float32([0, 1.5, LOWEST])[case.integers(0, 3, shape) % keys])
    case.check(attend(case, q, k, v, mask), "attention", atol=3e-5)


@pytest.mark.parametrize("zeroes_nan", [False, True])
@pytest.mark.parametrize("queries", [5, 15])
def test_rows_that_are_masked_for_a_whole_chunk_or_altogether(case, queries, zeroes_nan):
    mask = np.zeros((queries, 300), np.float32)
    mask[0, :280] = mask[1] = -np.inf
    mask[2] = LOWEST
    mask[3, 270] = 200  # far above all that came before
    mask[4, 7] = np.nan
    q, k, v = case.normal(1, 1, queries, 8), case.normal(1, 1, 300, 8), case.normal(1, 1, 300, 8)
    case.check(attend(case, q, k, v, case.given(mask), zeroes_nan), "attention", atol=1e-6)
