import numpy as np
import onnx
import pytest

import nnapi
from nnapi.backends.onnxruntime import _session

SIDE = 128
CODES = np.random.default_rng(0).integers(0, 16, (SIDE, SIDE)).astype(np.uint8)


def widened(builder, constant):
    return builder.cast(constant, "float32")


def dequantized(builder, constant):
    scale = builder.constant(np.ones((SIDE // 32, SIDE), np.float32))
    zero = builder.constant(np.zeros(scale.shape, np.uint8), constant.data_type)
    return builder.dequantize_linear(constant, scale, zero)


FORMS = {"float16": widened, "uint8": dequantized, "uint4": dequantized}


def product(context, weights, rows):
    builder = nnapi.MLGraphBuilder(context)
    matrix = FORMS[weights.data_type](builder, builder.constant(weights))
    return builder.build({"y": builder.input("x", [rows, SIDE]) @ matrix})


def constant(context, data_type):
    codes = CODES.astype(np.float16) if data_type == "float16" else CODES
    return context.create_constant_tensor(codes, data_type)


@pytest.mark.parametrize("data_type", FORMS)
def test_graphs_share_the_weights_that_were_widened_for_the_first(data_type, monkeypatch):
    sessions, start = [], _session.Session.__init__

    def record(session, model, weights, settings):
        sessions.append((onnx.load_from_string(model).graph, weights, settings))
        start(session, model, weights, settings)

    monkeypatch.setattr(_session.Session, "__init__", record)
    with nnapi.create_context("onnxruntime", threads=1) as context:
        weights = constant(context, data_type)
        graphs = [product(context, weights, rows) for rows in (1, 2, 3)]
        for rows, graph in enumerate(graphs, 1):
            x = np.ones((rows, SIDE), np.float32)
            np.testing.assert_array_equal(context.compute(graph, {"x": x})["y"], x @ CODES)
    _, *kept = sessions
    assert [[node.op_type for node in graph.node] for graph, *_ in kept] == [["MatMul"]] * 3
    assert len({id(array) for _, held, _ in kept for array in held.values()}) == 1
    assert [bool(settings.repeated_bytes) for *_, settings in kept] == [False, True, True]


@pytest.mark.parametrize(("data_type", "bits"), [("float16", 16), ("uint8", 8), ("uint4", 4)])
def test_saved_weights_stay_narrow(data_type, bits, tmp_path):
    path, x = tmp_path / "model.onnx", np.ones((1, SIDE), np.float32)
    with nnapi.create_context("onnxruntime", threads=1) as context:
        product(context, constant(context, data_type), 1).save_onnx(path)
        onnx.checker.check_model(path, full_check=True)
        assert path.stat().st_size < CODES.size * bits / 8 + 3500
        np.testing.assert_array_equal(nnapi.load_onnx(path, context).run({"x": x})["y"], x @ CODES)
