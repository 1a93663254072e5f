"""Reading a file with its large initializers apart agrees with protobuf's own parser."""

import io

import numpy as np
import pytest
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper, numpy_helper

from nnapi._onnx.inline_weights import read_model
from nnapi._onnx.weights import WeightReader

RANDOM = np.random.default_rng(0)
ARRAYS = {
    "odd": RANDOM.integers(0, 255, 20_001, np.uint8),
    "floats": RANDOM.standard_normal((70, 90), np.float32),
    "doubles": RANDOM.standard_normal(3000),
    "small": np.arange(3),
    "listed": np.arange(5000, dtype=np.float32),
}
TENSORS = [numpy_helper.from_array(it, name) for name, it in ARRAYS.items() if name != "listed"]
TENSORS.append(helper.make_tensor("listed", TensorProto.FLOAT, [5000], ARRAYS["listed"]))
OUTPUT = helper.make_empty_tensor_value_info("y")
MODEL = helper.make_model(
    helper.make_graph([helper.make_node("Neg", ["floats"], ["y"])], "g", [], [OUTPUT], TENSORS)
)
CONTENTS = MODEL.SerializeToString()


def test_weights_are_aligned_and_all_else_is_as_protobuf_reads_it():
    proto, weights = read_model(io.BytesIO(CONTENTS))
    reader, apart = WeightReader(None, weights), []
    for tensor, original in zip(proto.graph.initializer, TENSORS, strict=True):
        array = reader.dense(tensor)
        np.testing.assert_array_equal(array, ARRAYS[tensor.name], strict=True)
        if np.shares_memory(array, weights):
            apart.append(tensor.name)
            tensor.CopyFrom(original)
    assert apart == ["odd", "floats"]
    assert proto == MODEL


@pytest.mark.parametrize(
    "contents",
    [CONTENTS[:30_000], CONTENTS[:-1], b"\0" * 100, b"\xff" * 100, b"<html>", b"\x3a\x02\x2a\x05"],
    ids=["in weights", "at the end", "zeros", "endless number", "text", "past its parent"],
)
def test_a_damaged_file_is_refused(contents):
    with pytest.raises(DecodeError):
        read_model(io.BytesIO(contents))
