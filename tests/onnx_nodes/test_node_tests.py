"""ONNX's own node tests, at their own tolerances: each passes, or is refused for a known reason."""

import re
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests

import nnapi
from nnapi._onnx.tensor import STORED_AS
from support.onnx_models import assert_same

TYPES = {onnx.helper.np_dtype_to_tensor_dtype(np.dtype(name)) for name in STORED_AS}

# What a refusal may say. The same cases are refused on every backend, since the importer decides.
REFUSALS = (
    r"an operator of another domain",
    r"(Bernoulli|DequantizePacked|ImageDecoder|Loop|NonMaxSuppression|NonZero|RandomUniformLike"
    r"|TfIdfVectorizer|Unique) \(.*\): no WebNN equivalent",
    r"WebNN has no float64 tensors",
    r"AveragePool .* is ambiguous",
    r"BitCast .* cannot read the bits",
    r"Compress .* decides the size of its output",
    r"DFT .* only with onesided=1",
    r"Dropout .* in training mode",
    r"Scan .* opset 8",
)


def node_tests():
    with warnings.catch_warnings(action="ignore"):  # of the overflows that the cases provoke
        cases = load_model_tests(kind="node")
    return [
        case
        for case in cases
        if all(
            value.type.tensor_type.elem_type in TYPES
            for value in (*case.model.graph.input, *case.model.graph.output)
        )
    ]


CASES = node_tests()


def named(names, values):
    arrays = [
        onnx.numpy_helper.to_array(it) if isinstance(it, onnx.TensorProto) else np.asarray(it)
        for it in values
    ]
    return dict(zip(names, arrays, strict=True))


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nodes")
    paths = {case.name: folder / f"{case.name}.onnx" for case in CASES}
    for case in CASES:
        onnx.save(case.model, paths[case.name])
    return paths


def outcome(case, path, context):
    try:
        model = nnapi.load_onnx(path, context)
        for inputs, outputs in case.data_sets:
            actual = model.run(named(model.inputs, inputs))
            assert_same(actual, named(model.outputs, outputs), case.rtol, case.atol)
    except nnapi.NotSupportedError as error:
        return "refused" if re.search("|".join(REFUSALS), str(error)) else str(error)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return "passed"


def test_each_case_passes_or_is_refused(backend_context, paths, capsys):
    outcomes = {case.name: outcome(case, paths[case.name], backend_context) for case in CASES}
    passed = sum(result == "passed" for result in outcomes.values())
    with capsys.disabled():
        print(f"\n{backend_context.backend}: {passed} of {len(CASES)} node tests pass")
    assert {name: it for name, it in outcomes.items() if it not in ("passed", "refused")} == {}
    assert passed >= 1700
