"""Random graphs that look enough like networks to be fused, and enough unlike them to surprise."""

import numpy as np

from nnapi._diff.tolerance.site import PRODUCTS
from nnapi._diff.trace import Trace
from nnapi._fuzz.draft import GraphDraft, Unsuitable
from nnapi._fuzz.motifs import MOTIFS
from nnapi._fuzz.recipes import RECIPES
from nnapi._graph.data_types import DATA_TYPES, FLOAT_TYPES
from nnapi._graph.graph import Value
from nnapi._graph.operators import OPERATORS
from nnapi._graph.operators.definition import Accepts

_MOST_NODES = 14
_EPILOGUES = ("add", "add", "mul", "sub", "div", "batch_normalization", "relu", "clamp", "gelu")
_FAVOURITES = (*["conv2d"] * 2, "matmul", "gemm", "transpose", "reshape", "add", "concat", "slice")


def random_trace(seed: int) -> Trace:
    """A graph with its inputs and every value in it, which depend on the seed alone."""
    draft = GraphDraft(seed)
    length = draft.between(2, _MOST_NODES)
    with np.errstate(all="ignore"):
        while len(draft.nodes) < length:
            nodes, values = len(draft.nodes), len(draft.values)
            try:
                (_grow if draft.values else _start)(draft)
            except Unsuitable:
                del draft.nodes[nodes:], draft.values[values:]
            length += max(len(draft.nodes) - 3, 0) if not values else 0  # a motif counts as three
    return draft.finish()


def _start(draft: GraphDraft) -> None:
    data_type = draft.pick(*DATA_TYPES, *["float32"] * 11, *["float16"] * 3)
    if data_type in FLOAT_TYPES and draft.chance(0.22):
        draft.pick(*MOTIFS)(draft, data_type)
    else:
        rank = draft.pick(4, 4, 4, 3, 2, draft.between(0, 6))
        draft.values.append(draft.input(draft.data(draft.shape(rank), data_type)))


def _grow(draft: GraphDraft) -> None:
    after_product = any(node.op in PRODUCTS for node in draft.nodes[-3:])
    if after_product and draft.chance(0.55):
        op, x = draft.pick(*_EPILOGUES), draft.values[-1]
    else:
        op = draft.pick(*(_FAVOURITES if draft.chance(0.3) else OPERATORS))
        x = draft.values[-1] if draft.chance(0.7) else draft.pick(*draft.values)
    RECIPES[op](draft, op, _adapted(draft, x, OPERATORS[op].main_operand))


def _adapted(draft: GraphDraft, x: Value, accepts: Accepts) -> Value:
    """The value, cast and reshaped if the operator needs it so."""
    if x.data_type not in accepts.data_types:
        if draft.chance(0.75):  # or integer graphs would soon turn to floats
            raise Unsuitable
        x = draft.add("cast", {"input": x}, data_type=draft.pick(*accepts.data_types))
    if not accepts.min_rank <= x.rank <= accepts.max_rank:
        x = draft.add("reshape", {"input": x}, new_shape=draft.regrouped(x.size, accepts.min_rank))
    return x
