import pytest

from support.operator_cases import CASES, check


@pytest.mark.parametrize(("op", "arguments", "options"), CASES)
def test_an_operator_agrees_with_onnx_runtime(backend_context, op, arguments, options):
    check(backend_context, op, arguments, options)
