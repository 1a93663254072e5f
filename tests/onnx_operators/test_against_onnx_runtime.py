"""`tests/large` runs these cases on the other backends."""

import pytest

from support.operator_cases import CASES, check


@pytest.mark.parametrize(("op", "arguments", "options"), CASES)
def test_an_operator_agrees_with_onnx_runtime(wasm, op, arguments, options):
    check(wasm, op, arguments, options)
