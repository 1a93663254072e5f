"""From image files to a model's results: decoding, preprocessing on the backend, and batches."""

from nnapi._decoding.decode import decode, decode_crop, decode_random_crop, decode_slice, peek_shape
from nnapi.image._batch import decode_batch
from nnapi.image._model import ImageModel
from nnapi.image._preprocess import preprocess

__all__ = [
    "ImageModel",
    "decode",
    "decode_batch",
    "decode_crop",
    "decode_random_crop",
    "decode_slice",
    "peek_shape",
    "preprocess",
]
