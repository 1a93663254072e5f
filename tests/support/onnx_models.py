"""Small ONNX models for tests, and ONNX Runtime's answers for the untouched files."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

IR_VERSION = 10


def normal(*shape, dtype="float32"):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def integers(low, high, *shape, dtype="int64"):
    return np.random.default_rng(shape).integers(low, high, shape).astype(dtype)


def parse(text, opset=21, **weights):
    """A model from ONNX's text format. It and its functions may use the domain `local`."""
    header = f'<ir_version: {IR_VERSION}, opset_import: ["": {opset}, "local": 1]>'
    model = onnx.parser.parse_model(header + text)
    model.graph.initializer.extend(
        numpy_helper.from_array(it, name) for name, it in weights.items()
    )
    return model


def one_node(op, arguments, outputs=1, opset=21, **attributes):
    """A model of one node, and its inputs.

    An array is an input, None is left out, and anything else is an initializer: int64 or float32.
    """
    names = ["" if value is None else f"x{index}" for index, value in enumerate(arguments)]
    inputs, weights = {}, []
    for name, value in zip(names, arguments, strict=True):
        if isinstance(value, np.ndarray):
            inputs[name] = value
        elif value is not None:
            array = np.array(value)
            array = array.astype(np.float32) if array.dtype == np.float64 else array
            weights.append(numpy_helper.from_array(array, name))
    results = [f"y{index}" for index in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op, names, results, **attributes)],
        op,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in inputs.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in results],
        weights,
    )
    opsets = [helper.make_opsetid("", opset)]
    model = helper.make_model(graph, ir_version=IR_VERSION, opset_imports=opsets)
    for output, array in zip(model.graph.output, reference(model, inputs).values(), strict=True):
        output.type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    return model, inputs


def reference(model, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    session = onnxruntime.InferenceSession(source, options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def assert_same(actual, expected, rtol=1e-4, atol=1e-5):
    """Names, shapes, types and integers must match exactly."""
    assert list(actual) == list(expected)
    for name, array in expected.items():
        if array.dtype.name == "bfloat16":  # which NumPy cannot compare
            assert actual[name].dtype == array.dtype
            np.testing.assert_allclose(np.float32(actual[name]), np.float32(array), rtol, atol)
        elif array.dtype.kind == "f":
            np.testing.assert_allclose(actual[name], array, rtol, atol, err_msg=name, strict=True)
        else:
            np.testing.assert_array_equal(actual[name], array, err_msg=name, strict=True)
