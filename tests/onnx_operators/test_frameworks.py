"""Small seeded networks against their frameworks' outputs: see `exported/make_frameworks.py`."""

from pathlib import Path

import numpy as np
import pytest

import nnapi
from support.onnx_models import assert_same

FOLDER = Path(__file__).parent / "exported" / "frameworks"


def assert_runs_as_its_framework_did(name, context):
    model = nnapi.load_onnx(FOLDER / f"{name}.onnx", context)
    with np.load(FOLDER / f"{name}.npz") as arrays:
        outputs = model.run({it: arrays[it] for it in model.inputs})
        assert_same(outputs, {it: arrays[it] for it in model.outputs})


@pytest.mark.parametrize("name", ["cnn-dynamo", "cnn-script", "rnn-dynamo", "rnn-script"])
def test_pytorch(wasm, name):
    assert_runs_as_its_framework_did(name, wasm)


def test_torchvisions_detection_operators(wasm):
    assert_runs_as_its_framework_did("detector-script", wasm)


@pytest.mark.parametrize("name", ["cnn-keras", "rnn-keras"])
def test_keras(wasm, name):
    assert_runs_as_its_framework_did(name, wasm)


def test_a_scikit_learn_tree_is_refused(wasm):
    with pytest.raises(nnapi.NotSupportedError, match="TreeEnsembleRegressor"):
        nnapi.load_onnx(FOLDER / "tree-sklearn.onnx", wasm)
