"""Our own cases reach everything that is supported, and notice a wrong result."""

import numpy as np

from nnapi._conform.case import Sketch
from nnapi._conform.generated import own_cases
from nnapi._graph.operators import OPERATORS
from support.oracle_backend import oracle_context


def test_every_operand_is_given_in_every_type():
    context, used = oracle_context(), set()
    for case in own_cases():
        sketch = Sketch(context, all_variable=False)
        for node in sketch.build(case.draw(sketch))._graph.nodes:
            used |= {(node.op, name.rstrip("0"), it.data_type) for name, it in node.inputs.items()}
    supported = {
        (op, name, data_type)
        for op, operator in OPERATORS.items()
        for name, accepts in operator.operands.items()
        for data_type in accepts.data_types
    }
    assert supported - used == set()


def test_names_are_distinct():
    names = [case.name for case in own_cases()]
    assert len(set(names)) == len(names)


def test_each_case_notices_one_wrong_element():
    def spoil(result):
        result = result.copy()
        if result.dtype.kind != "f":
            result.flat[-1] ^= 1
        elif (moderate := np.flatnonzero(np.abs(result) < 1000)).size:
            share = 0.05 if result.dtype == np.float16 else 0.002
            result.flat[moderate[-1]] += share * (1 + np.abs(result.flat[moderate]).max())
        else:
            result.flat[-1] = 0
        return result

    context = oracle_context(spoil)
    assert [case.name for case in own_cases() if not case.failure(context)] == []
