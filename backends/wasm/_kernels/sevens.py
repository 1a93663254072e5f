"""Whether 8-bit weights suit byte_product.c, judged from a sample. It is exact for any."""

import functools
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from nnapi._compiler.quantized import Quantized
from nnapi._graph.data_types import Array
from nnapi._util.rounding import ceil_div
from nnapi.backends.wasm import _abi, _tuning

_SAMPLED_CODES = 1 << 15


class Sevens(NamedTuple):
    """128 consecutive codes that hold nearly all the weights."""

    lowest: int
    suits_groups: bool  # of byte_groups.h


def find_sevens(b: Quantized) -> Sevens | None:
    found = _found_for(b.codes.constant_key)
    if not found:
        sample = b.codes.array()[:: ceil_div(b.codes.size, _SAMPLED_CODES)]
        found.append(_sevens_of(sample.astype(np.intp)))
    return found[0]


@functools.lru_cache(4096)
def _found_for(key: Hashable) -> list[Sevens | None]:
    """By key alone, so that the cache keeps no weights alive."""
    return []


def _sevens_of(columns: Array) -> Sevens | None:
    below = np.cumsum([0, *np.bincount(columns.ravel() + 128, minlength=256)])
    inside = below[128:] - below[:-128]
    if inside.max() < (1 - _tuning.MOST_OUTLIERS) * columns.size:
        return None
    best = np.flatnonzero(inside == inside.max()) - 128
    lowest = int(best[np.abs(best + _abi.MIDDLE_SEVEN - columns.mean()).argmin()])
    return Sevens(lowest, _suits_groups(columns - lowest))


def _suits_groups(sevens: Array) -> bool:
    if sevens.shape[1] % (4 * _abi.GROUP_WORDS):
        return False
    distances = np.abs(sevens - _abi.MIDDLE_SEVEN).reshape(-1, _abi.GROUP_WORDS, 2, 2)
    is_heavy = distances.sum((1, 3)) > _abi.MOST_GROUP_WEIGHT
    return bool(is_heavy.mean() <= _tuning.MOST_HEAVY_HALVES)
