"""Transforms of every kind of length, against NumPy's in float64."""

import numpy as np
import pytest

import nnapi
from support.onnx_models import normal

# Short; two factors; three; a prime; a small factor and a prime; two primes past any basis.
LENGTHS = [1, 2, 15, 512, 8000, 2**19, 1031, 6 * 521, 521 * 523]


def transformed(save, context, x, length, attributes):
    text = f"""g (float{list(x.shape)} x) => (float[?,?,?] y) <int64 n = {{{length}}}> {{
        y = DFT<{attributes}>(x, n)
    }}"""
    return nnapi.load_onnx(save(text), context).run({"x": x})["y"]


def as_complex(parts):
    return parts @ np.array([1, 1j])[: parts.shape[-1]]


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max() <= 3e-6 * np.abs(expected).max()


@pytest.mark.parametrize("length", LENGTHS)
def test_a_complex_signal(save, wasm, length):
    x = normal(2, length, 2)
    actual = transformed(save, wasm, x, length, "onesided=0")
    assert_close(as_complex(actual), np.fft.fft(as_complex(x)))


@pytest.mark.parametrize("length", LENGTHS)
def test_a_real_signal_that_is_cut_or_padded(save, wasm, length):
    x = normal(2, 2000, 1)
    actual = transformed(save, wasm, x, length, "onesided=1")
    assert_close(as_complex(actual), np.fft.rfft(x[..., 0].astype(float), length))


@pytest.mark.parametrize("length", [2, 15, 16, 1031, 2048])
def test_the_inverse_of_half_a_spectrum(save, backend_context, length):
    x = normal(2, length // 2 + 1, 2)
    actual = transformed(save, backend_context, x, length, "onesided=1, inverse=1")
    assert_close(actual, np.fft.irfft(as_complex(x), length)[..., None])
