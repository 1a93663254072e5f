from operator import attrgetter

import pytest

from nnapi._conform.vectors import conformance_cases, validation_cases, variable_conformance_cases
from support.vectors import vectors_folder

FOLDER = vectors_folder()
AS_GIVEN = conformance_cases(FOLDER)


def test_no_case_is_left_out():
    assert len(AS_GIVEN) == 1729


@pytest.mark.parametrize(
    "case", [*AS_GIVEN, *variable_conformance_cases(FOLDER)], ids=attrgetter("name")
)
def test_conformance(context, case):
    assert case.failure(context) is None


def test_validation(context):
    cases = validation_cases(FOLDER)
    assert len(cases) == 5142
    applying = [case for case in cases if case.applies_to(context)]
    assert len(cases) - len(applying) in (0, 19)  # those that assume a limit of 2 GiB
    assert {case.name: reason for case in applying if (reason := case.failure(context))} == {}
