"""Fourier transforms and the mel filter bank."""

import numpy as np

from nnapi._api.operand import MLOperand
from nnapi._errors import NotSupportedError
from nnapi._onnx.converters.fourier import real_signal, spectrum
from nnapi._onnx.converters.movement import cropped
from nnapi._onnx.converters.registry import Result, axis_in, converts
from nnapi._onnx.converters.shapes import merged
from nnapi._onnx.emitter import Emitter
from nnapi._onnx.tensor import check_limits
from nnapi._onnx.weights import type_name

MAX_DFT_LENGTH = 2**22  # its tables are worked out on the host


def _transformed(b: Emitter, x: MLOperand, length: int, inverse: bool, onesided: bool) -> MLOperand:
    """The transform along the last axis but one. The last holds the real and imaginary parts."""
    if inverse and not onesided:
        # ONNX's conformance data for it holds one FFT's rounding noise where the answer is 0.
        raise NotSupportedError("the inverse is supported only with onesided=1")
    if length > MAX_DFT_LENGTH:
        raise NotSupportedError(f"its length is {length:,}; the limit is {MAX_DFT_LENGTH:,}")
    if length < 1 or x.shape[-1] > 2:
        raise ValueError(f"{list(x.shape)} has no transform of length {length}")
    rows = merged(b, b.as_type(x, "float32"), 0, len(x.shape) - 2)
    if inverse:
        result = real_signal(b, cropped(b, rows, 1, 0, length // 2 + 1), length)
    else:
        result = spectrum(
            b, cropped(b, rows, 1, 0, length), length // 2 + 1 if onesided else length
        )
    return b.as_type(b.as_shape(result, [*x.shape[:-2], *result.shape[1:]]), x.data_type)


@converts("DFT")
def dft(
    b: Emitter,
    x: MLOperand,
    dft_length: int | None = None,
    axis: int | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
) -> Result:
    rank = len(x.shape)
    axis = axis_in(rank, (1 if b.node.opset < 20 else -2) if axis is None else axis)
    if dft_length is None:
        dft_length = 2 * (x.shape[axis] - 1) if inverse and onesided else x.shape[axis]
    swap = list(range(rank))
    swap[axis], swap[-2] = swap[-2], swap[axis]
    result = _transformed(b, b.permuted(x, swap), dft_length, bool(inverse), bool(onesided))
    return b.permuted(result, swap)


@converts("STFT")
def stft(
    b: Emitter,
    x: MLOperand,
    frame_step: int,
    window: MLOperand | None = None,
    frame_length: int | None = None,
    *,
    onesided: int = 1,
) -> Result:
    x = b.as_shape(x, [*x.shape, 1]) if len(x.shape) == 2 else x  # as PyTorch exports a real one
    length = frame_length or (window.shape[0] if window else x.shape[1])
    count = (x.shape[1] - length) // frame_step + 1
    places = b.positions(count, 0, 2, "int32") * frame_step + b.positions(length, 1, 2, "int32")
    frames = b.gather(x, places, axis=1)
    frames = frames * b.reshape(window, [length, 1]) if window else frames
    return _transformed(b, frames, length, False, bool(onesided))


@converts("MelWeightMatrix")
def mel_weight_matrix(
    b: Emitter,
    mel_bins: int,
    dft_length: int,
    sample_rate: int,
    lowest_hertz: float,
    highest_hertz: float,
    *,
    output_datatype: int = 1,
) -> Result:
    check_limits([dft_length // 2 + 1, mel_bins], "float64")
    mels = np.log1p(np.array([lowest_hertz, highest_hertz]) / 700)
    hertz = 700 * np.expm1(np.linspace(mels[0], mels[1], mel_bins + 2, endpoint=False))
    corners = (dft_length + 1) * hertz // sample_rate
    left, peak, right = corners[:-2], corners[1:-1], corners[2:]
    bins = np.arange(dft_length // 2 + 1)[:, None]
    slopes = np.where(bins < peak, (bins - left) / (peak - left), (right - bins) / (right - peak))
    return np.where(bins == peak, 1, slopes.clip(min=0)).astype(type_name(output_datatype))
