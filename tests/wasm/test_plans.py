"""Plans as data, their agreement with the C sources, and checked mode."""

import re
from pathlib import Path

import numpy as np
import pytest

import nnapi
from nnapi._compiler.program import Softmax
from nnapi.backends.wasm import _abi, _kernels
from support.graphs import shared_tensor
from support.wasm import Case

SOURCES = Path(__file__).parents[2] / "wasm" / "src"
C_CODE = re.sub(r"//.*", "", "".join(path.read_text() for path in SOURCES.iterdir()))


def test_structs_have_the_fields_of_their_twins_in_c():
    in_c = {
        name: tuple(re.findall(r"(\w+)(?:\[\w+\])?[,;]", fields))
        for fields, name in re.findall(r"typedef struct \{([^}]*)\} (\w+);", C_CODE)
    }
    structs = {
        name: value._fields
        for name, value in vars(_abi).items()
        if hasattr(value, "_fields") and value.__module__ == _abi.__name__
    }
    assert structs == {name: in_c.get(name) for name in structs}


def test_constants_have_their_values_in_c():
    in_c = {name: int(value) for name, value in re.findall(r"([A-Z_]+) = (\d+)\s*[,}]", C_CODE)}
    constants = {name: value for name, value in vars(_abi).items() if name.isupper()}
    assert constants == {name: in_c.get(name) for name in constants}


@pytest.fixture
def checked():
    with nnapi.create_context("wasm", threads=2, checked=True) as context:
        yield context


def test_checked_mode_runs_on_arrays_and_on_tensors(checked):
    case = Case(checked)
    x = case.random(7, 7)
    case.check(case.builder.relu(x @ x) @ x)
    source, result = shared_tensor(checked, (7, 7)), shared_tensor(checked, (7, 7))
    checked.write_tensor(source, case.inputs["x0"])
    checked.dispatch(case.graph, {"x0": source}, {"y": result})
    np.testing.assert_array_equal(checked.read_tensor(result), case.expected())


def test_checked_mode_accepts_tensors_of_odd_sizes(checked):
    case = Case(checked)
    case.check(case.random(13, data_type="int8") + case.random(13, data_type="int8"))


@pytest.mark.parametrize(("shift", "side"), [(1, "after"), (-1, "before")])
@pytest.mark.parametrize("is_output", [True, False])
def test_checked_mode_names_the_step_that_overruns(checked, monkeypatch, shift, side, is_output):
    def encode_off_by_one(step):
        kernel, (job,) = _kernels.axes.encode_softmax(step)
        arguments = job.arguments._replace(output=step.output._replace(offset=shift))
        return kernel, [job._replace(arguments=arguments)]

    monkeypatch.setitem(_kernels._ENCODERS, Softmax, encode_off_by_one)
    case = Case(checked)
    y = case.builder.softmax(case.random(3, 5), 1, label="scores")
    message = rf"step 0 \(kernel softmax, for softmax 'scores'\) wrote {side} a tensor of 60 bytes"
    with pytest.raises(nnapi.OperationError, match=message):
        case.compute(y if is_output else y + 1)
