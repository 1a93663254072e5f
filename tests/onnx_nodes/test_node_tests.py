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
    r"(DequantizePacked|ImageDecoder|TfIdfVectorizer) \(.*\): no WebNN equivalent",
    r"AveragePool .* is ambiguous",
    r"BitCast .* cannot read the bits",
    r"Cast(Like)? .* no cast to u?int4",
    r"DFT .* only with onesided=1",
    r"Dropout .* in training mode",
    r"Scan .* opset 8",
)
# These expect one particular sample of a distribution, or need the precision of float64.
UNMATCHABLE = r"test_bernoulli.*|test_log1p_near_negative_one_float64"


def node_tests():
    with warnings.catch_warnings(action="ignore"):  # of the overflows that the cases provoke
        cases = load_model_tests(kind="node")
    return [
        case
        for case in cases
        if not re.fullmatch(UNMATCHABLE, case.name)
        and all(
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


def outcome(case, context):
    try:
        model = nnapi.load_onnx(case.model, context)
        for inputs, outputs in case.data_sets:
            actual, expected = model.run(named(model.inputs, inputs)), named(model.outputs, outputs)
            is_short = any(it.dtype.name == "bfloat16" for it in expected.values())
            rtol = 2**-6 if is_short else case.rtol  # as in ONNX's own runner
            assert_same(actual, expected, rtol, case.atol)
    except nnapi.NotSupportedError as error:
        return "refused" if re.search("|".join(REFUSALS), str(error)) else str(error)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return "passed"


@pytest.mark.filterwarnings("ignore:.*float64, which is computed in float32")
def test_each_case_passes_or_is_refused(backend_context, capsys):
    outcomes = {case.name: outcome(case, backend_context) for case in CASES}
    passed = sum(result == "passed" for result in outcomes.values())
    with capsys.disabled():
        print(f"\n{backend_context.backend}: {passed} of {len(CASES)} node tests pass")
    assert {name: it for name, it in outcomes.items() if it not in ("passed", "refused")} == {}
    assert passed >= 1950
