"""The fast Fourier transform, of any length, from products with the bases of short ones.

Operands are float32 `[rows, length, parts]`. The parts are the real one and, if it is there, the
imaginary one.
"""

import math

import numpy as np

from nnapi._api.operand import MLOperand
from nnapi._graph.data_types import Array
from nnapi._onnx.converters.movement import cropped
from nnapi._onnx.converters.shapes import merged
from nnapi._onnx.emitter import Emitter

_LONGEST_BASIS = 512


def spectrum(b: Emitter, x: MLOperand, kept: int | None = None) -> MLOperand:
    """The first `kept` frequencies, or all."""
    length = x.shape[1]
    kept = kept or length
    if length <= _LONGEST_BASIS:
        return _by_basis(b, x, kept)
    factors = [n for n in range(2, _LONGEST_BASIS + 1) if length % n == 0]
    if not factors:
        return _by_convolution(b, x, kept)
    factor = min(factors, key=lambda n: abs(n - math.isqrt(length)))
    return b.part(_by_factors(b, x, factor), 1, 0, kept)


def real_signal(b: Emitter, half: MLOperand, length: int) -> MLOperand:
    """The inverse, from the first `length // 2 + 1` frequencies."""
    # Each frequency stands for its mirror image too, unless it is its own.
    counts = np.where(2 * np.arange(half.shape[1]) % length == 0, 1, 2)
    conjugate = half * b.constant(np.outer(counts, [1, -1])[:, : half.shape[2]], "float32")
    return b.part(spectrum(b, cropped(b, conjugate, 1, 0, length)), 2, 0, 1) / length


def _roots(powers: Array, order: int) -> Array:
    """Powers of the root of unity, rounded so that their zeros are exact."""
    roots: Array = np.exp(-2j * np.pi * (powers % order / order))
    return roots.round(14)


def _times(b: Emitter, x: MLOperand, factors: Array) -> MLOperand:
    """The product with complex constants, which broadcast against all but the parts."""
    real, imaginary = factors.real[..., None], factors.imag[..., None]
    if x.shape[-1] == 1:
        return x * b.constant(np.concatenate([real, imaginary], -1), "float32")
    crossed = _swapped(b, x) * b.constant(imaginary * [-1, 1], "float32")
    return x * b.constant(real, "float32") + crossed


def _swapped(b: Emitter, x: MLOperand) -> MLOperand:
    return b.reverse(x, axes=[len(x.shape) - 1])


def _by_basis(b: Emitter, x: MLOperand, kept: int) -> MLOperand:
    rows, length, parts = x.shape
    responses = _roots(np.outer(range(length), range(kept)), length)[:, None] * [[1], [1j]][:parts]
    basis = np.stack([responses.real, responses.imag], -1).reshape(length * parts, 2 * kept)
    return b.reshape(merged(b, x, 1, 3) @ b.constant(basis, "float32"), [rows, kept, 2])


def _by_factors(b: Emitter, x: MLOperand, factor: int) -> MLOperand:
    """Cooley and Tukey's method: the signal as a table, transformed down and then across."""
    rows, length, parts = x.shape
    rest = length // factor

    def transposed(table: MLOperand) -> MLOperand:
        return b.permuted(table, [0, 2, 1, 3])

    def along_columns(table: MLOperand) -> MLOperand:
        columns = transposed(table)
        return b.reshape(spectrum(b, merged(b, columns, 0, 2)), [*columns.shape[:3], 2])

    table = along_columns(b.reshape(x, [rows, factor, rest, parts]))
    table = _times(b, table, _roots(np.outer(range(rest), range(factor)), length))
    return merged(b, transposed(along_columns(table)), 1, 3)


def _by_convolution(b: Emitter, x: MLOperand, kept: int) -> MLOperand:
    """Bluestein's method: a convolution with a chirp, done at a length that has small factors."""
    length = x.shape[1]
    padded = 1 << (length + kept - 2).bit_length()
    chirp = _roots(np.arange(length) ** 2, 2 * length)
    lags = np.arange(1 - length, kept)
    kernel = np.zeros(padded, complex)
    kernel[lags] = chirp[np.abs(lags)].conj()
    signal = spectrum(b, cropped(b, _times(b, x, chirp), 1, 0, padded))
    product = _times(b, signal, np.fft.fft(kernel, norm="forward"))
    # With the parts swapped before and after, a transform is its own inverse.
    convolved = _swapped(b, spectrum(b, _swapped(b, product), kept))
    return _times(b, convolved, chirp[:kept])
