"""The operators that run on the host, in NumPy, between the stages of a model.

They are those whose output's size follows the data, and the random ones. Each function takes the
node's inputs as arrays, and its attributes as keyword-only parameters.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nnapi._graph.data_types import Array
from nnapi._onnx.body import OnnxNode
from nnapi._onnx.host import random, selection
from nnapi._onnx.host.detection import non_max_suppression, roi_align

RANDOM_OPERATORS = random.OPERATORS
HOST_OPERATORS: dict[str, Callable[..., Any]] = {
    **selection.OPERATORS,
    **RANDOM_OPERATORS,
    "NonMaxSuppression": non_max_suppression,
    "RoiAlign": roi_align,
}


class RunOnHostError(Exception):
    """A converter leaves this case to the host."""


def evaluate_on_host(
    node: OnnxNode, inputs: Sequence[Array | None], generator: np.random.Generator | None = None
) -> list[Array]:
    """A random operator needs the generator."""
    attributes = dict(node.attributes)
    if node.op == "RoiAlign" and node.opset < 16:  # which has only this mode
        attributes["coordinate_transformation_mode"] = "output_half_pixel"
    results = HOST_OPERATORS[node.op](*filter(None, [generator]), *inputs, **attributes)
    return [
        np.asarray(it, order="C") for it in (results if isinstance(results, list) else [results])
    ]
