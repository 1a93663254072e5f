import numpy as np
import pytest

from nnapi._conform.judge import Expected

NAN, INF = float("nan"), float("inf")
TINY = float(np.finfo(np.float32).smallest_subnormal)


def failure(data_type, actual, expected, metric, tolerance):
    values = np.array([expected], "float64" if "float" in data_type else data_type)
    return Expected(data_type, values, metric, tolerance).failure(np.array([actual], data_type))


@pytest.mark.parametrize(
    ("data_type", "actual", "expected", "distance"),
    [
        ("float32", 1 + 3 * 2**-23, 1, 3),
        ("float32", -TINY, TINY, 2),
        ("float32", INF, float(np.finfo(np.float32).max), 1),
        ("float16", 1 + 2**-10, 1.0001, 1),
        ("float16", -(2**-24), 2**-24, 32768),
        ("int8", -128, 127, 255),
        ("int64", 2**62 + 1, 2**62, 1),
        ("uint64", 2**64 - 3, 2**64 - 1, 2),
    ],
)
def test_distance_in_ulp(data_type, actual, expected, distance):
    assert failure(data_type, actual, expected, "ULP", distance) is None
    assert failure(data_type, actual, expected, "ULP", distance - 1)


@pytest.mark.parametrize("data_type", ["float32", "float16"])
@pytest.mark.parametrize("metric", ["ULP", "ATOL"])
def test_special_values(data_type, metric):
    for actual, expected in [(NAN, NAN), (INF, INF), (-0.0, 0.0), (INF, 1e300)]:
        assert failure(data_type, actual, expected, metric, 0) is None
    for actual, expected in [(NAN, 1), (1, NAN), (NAN, INF), (-INF, INF)]:
        assert failure(data_type, actual, expected, metric, 1000)


def test_absolute_distance_is_from_the_number_as_written():
    assert failure("float16", 2048, 2048.5, "ATOL", 0.4)
    assert failure("float16", 2048, 2048.5, "ATOL", 0.5) is None


def test_failure_names_the_worst_element():
    expected = Expected("float32", np.zeros((2, 2)), "ATOL", 0.5)
    message = expected.failure(np.array([[0.25, 1], [3, 0]], np.float32))
    assert message.startswith("2 of 4 elements are wrong; at [1, 0] expected 0.0, got 3.0")


def test_shape_and_type_must_match():
    expected = Expected("float32", np.zeros(1), "ULP", 0)
    assert expected.failure(np.zeros((), np.float32)) == "expected float32[1], got float32[]"
    assert expected.failure(np.zeros(1, np.float16)) == "expected float32[1], got float16[1]"
