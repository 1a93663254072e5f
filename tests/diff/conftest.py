import numpy as np
import pytest

import nnapi


@pytest.fixture(scope="session")
def build():
    """Makes a graph of a function from a builder and its inputs to the output."""

    def build(function, **inputs):
        builder = nnapi.MLGraphBuilder(context)
        operands = [builder.input(name, it.shape, it.dtype) for name, it in inputs.items()]
        return builder.build({"y": function(builder, *operands)})

    with nnapi.create_context("onnxruntime") as context:
        yield build


@pytest.fixture(scope="session")
def network(build):
    """Four blocks of conv0, relu0, conv1 and so on, over an input named x."""

    def layers(builder, x):
        random = np.random.default_rng(0)
        for block in range(4):
            weights = builder.constant(random.normal(0, 0.17, (8, 8, 3, 3)).astype("float32"))
            x = builder.conv2d(x, weights, padding=[1] * 4, label=f"conv{block}")
            x = builder.relu(x, label=f"relu{block}")
        return x

    return build(layers, x=np.zeros((1, 8, 20, 24), "float32"))


@pytest.fixture(scope="session")
def network_file(network, tmp_path_factory):
    path = tmp_path_factory.mktemp("network") / "network.onnx"
    network.save_onnx(path)
    return path
