"""Arrays from a file's tensors. Stated sizes are checked against the data before any is read."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from nnapi._errors import NotSupportedError, OperationError
from nnapi._graph.data_types import PACKED_TYPES, Array
from nnapi._onnx.inline_weights import INLINE
from nnapi._onnx.source import ModelSource
from nnapi._onnx.tensor import STORED_AS, Tensor, check_limits
from nnapi._util.rounding import ceil_div


def type_name(code: int) -> str:
    """NumPy's name for one of ONNX's element types."""
    if code == TensorProto.STRING:
        return "str"
    if code not in onnx.helper.get_all_tensor_dtypes():
        raise ValueError(f"{code} is not an ONNX element type")
    return onnx.helper.tensor_dtype_to_np_dtype(code).name


@contextmanager
def _blamed(tensor: TensorProto) -> Iterator[str]:
    """Gives the tensor's type, and names the tensor in what goes wrong."""
    try:
        if min(tensor.dims, default=0) < 0:
            raise ValueError(f"its shape is {list(tensor.dims)}")
        yield type_name(tensor.data_type)
    except (ValueError, TypeError) as error:
        raise OperationError(f"the tensor {tensor.name!r} is damaged: {error}") from None


class WeightReader:
    """Maps each external file once, however many tensors it holds."""

    def __init__(self, source: ModelSource | None = None, inline: Array | None = None) -> None:
        self._source = source
        self._files: dict[str, Array] = {}
        self._inline = inline  # the weights that were in the model's own file

    def initializer(self, tensor: TensorProto) -> Tensor:
        """4-bit weights stay packed."""
        with _blamed(tensor) as data_type:
            if data_type not in PACKED_TYPES:
                return Tensor.known(self.dense(tensor))
            if tensor.data_location == TensorProto.EXTERNAL:
                data = self._mapped(tensor, ceil_div(math.prod(tensor.dims), 2))
            elif tensor.int32_data:
                data = np.array(tensor.int32_data).astype(np.uint8)
            else:
                data = np.frombuffer(tensor.raw_data, np.uint8)
            return Tensor.packed(data, data_type, tensor.dims)

    def dense(self, tensor: TensorProto) -> Array:
        with _blamed(tensor) as data_type:
            dtype = np.dtype(data_type)
            if tensor.data_location != TensorProto.EXTERNAL:
                if dtype.kind not in "biuf":  # packed types are unpacked by stated size
                    check_limits(tensor.dims, data_type)
                return numpy_helper.to_array(tensor)
            if data_type in PACKED_TYPES:
                return self.initializer(tensor).unpacked()
            if data_type not in STORED_AS:
                raise NotSupportedError(
                    f"WebNN has no {data_type} tensors, such as {tensor.name!r}"
                )
            data = self._mapped(tensor, math.prod(tensor.dims) * dtype.itemsize)
            return np.require(data.view(dtype).reshape(tuple(tensor.dims)), requirements="A")

    def sparse(self, tensor: onnx.SparseTensorProto) -> Array:
        values, positions = self.dense(tensor.values), self.dense(tensor.indices)
        check_limits(tensor.dims, values.dtype.name)
        array = np.zeros(tuple(tensor.dims), values.dtype)
        if positions.ndim == 2:
            array[tuple(positions.T)] = values
        else:
            array.reshape(-1)[positions] = values
        return array

    def _mapped(self, tensor: TensorProto, size: int) -> Array:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        start, length = int(entries.get("offset", 0)), int(entries.get("length", size))
        if length != size:
            raise ValueError(f"its shape takes {size:,} bytes, but its length is {length:,}")
        location = entries.get("location", "")
        inline = self._inline if INLINE in entries else None
        contents = self._file(location) if inline is None else inline
        if not 0 <= start <= len(contents) - size:
            raise ValueError(f"it passes the end of {location!r}, which may be truncated")
        return contents[start : start + size]

    def _file(self, location: str) -> Array:
        if self._source is None or not location:
            raise ValueError("it names no file")
        if location not in self._files:
            path = self._source.weights_file(location)
            self._files[location] = np.asarray(np.memmap(path, np.uint8, mode="r"))
        return self._files[location]
