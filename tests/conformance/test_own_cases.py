from operator import attrgetter

import pytest

from nnapi._conform.generated import own_cases


@pytest.mark.parametrize("case", own_cases(), ids=attrgetter("name"))
def test_own_case(context, case):
    assert case.failure(context) is None
