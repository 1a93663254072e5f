"""Arrays from a file's tensors. Stated sizes are checked against the data before any is read."""

import math

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from nnapi._errors import NotSupportedError, OperationError
from nnapi._graph.data_types import Array
from nnapi._onnx.source import ModelSource
from nnapi._onnx.tensor import check_limits


def type_name(code: int) -> str:
    """NumPy's name for one of ONNX's element types."""
    if code == TensorProto.STRING:
        return "str"
    if code not in onnx.helper.get_all_tensor_dtypes():
        raise ValueError(f"{code} is not an ONNX element type")
    return onnx.helper.tensor_dtype_to_np_dtype(code).name


class WeightReader:
    """Maps each external file once, however many tensors it holds."""

    def __init__(self, source: ModelSource | None = None) -> None:
        self._source = source
        self._files: dict[str, Array] = {}

    def dense(self, tensor: TensorProto) -> Array:
        try:
            data_type = type_name(tensor.data_type)
            if min(tensor.dims, default=0) < 0:
                raise ValueError(f"its shape is {list(tensor.dims)}")
            if tensor.data_location == TensorProto.EXTERNAL:
                return self._mapped(tensor, np.dtype(data_type))
            if np.dtype(data_type).kind not in "biuf":  # packed types are unpacked by stated size
                check_limits(tensor.dims, data_type)
            return numpy_helper.to_array(tensor)
        except (ValueError, TypeError) as error:
            raise OperationError(f"the tensor {tensor.name!r} is damaged: {error}") from None

    def sparse(self, tensor: onnx.SparseTensorProto) -> Array:
        values, positions = self.dense(tensor.values), self.dense(tensor.indices)
        check_limits(tensor.dims, values.dtype.name)
        array = np.zeros(tuple(tensor.dims), values.dtype)
        if positions.ndim == 2:
            array[tuple(positions.T)] = values
        else:
            array.reshape(-1)[positions] = values
        return array

    def _mapped(self, tensor: TensorProto, dtype: np.dtype[np.generic]) -> Array:
        if dtype.kind not in "biuf":
            raise NotSupportedError(f"WebNN has no {dtype.name} tensors, such as {tensor.name!r}")
        entries = {entry.key: entry.value for entry in tensor.external_data}
        size = math.prod(tensor.dims) * dtype.itemsize
        start, length = int(entries.get("offset", 0)), int(entries.get("length", size))
        if length != size:
            raise ValueError(f"its shape takes {size:,} bytes, but its length is {length:,}")
        location = entries.get("location", "")
        contents = self._file(location)
        if not 0 <= start <= len(contents) - size:
            raise ValueError(f"it passes the end of {location!r}, which may be truncated")
        array = contents[start : start + size].view(dtype).reshape(tuple(tensor.dims))
        return np.require(array, requirements="A")

    def _file(self, location: str) -> Array:
        if self._source is None or not location:
            raise ValueError("it names no file")
        if location not in self._files:
            path = self._source.weights_file(location)
            self._files[location] = np.asarray(np.memmap(path, np.uint8, mode="r"))
        return self._files[location]
