"""Index checks. WebNN clamps an index that is out of range, where ONNX makes it an error."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from nnapi._graph.data_types import Array
from nnapi._graph.graph import Node, Value

_KEEP_ORDER = ("cast", "identity", "reshape")
_KEEP_ELEMENTS = (*_KEEP_ORDER, "expand", "reverse", "tile", "transpose")


@dataclass(frozen=True)
class IndexBound:
    """Element `i` of the flattened `tensor` indexes an axis of `sizes[i % len(sizes)]`.

    The tensor is an input of the graph, to check before a run, or else an output that the graph
    has only for this purpose, to check after it. An index must be less than its size, and at least
    minus that size if `from_end`, else at least 0.
    """

    tensor: str
    sizes: tuple[int, ...]
    from_end: bool
    op: str
    label: str

    def check(self, indices: Array) -> None:
        for column, size in zip(indices.reshape(-1, len(self.sizes)).T, self.sizes, strict=True):
            if column.size:
                low, high = int(column.min()), int(column.max())
                if high >= size or low < (-size if self.from_end else 0):
                    raise TypeError(
                        f"the {self.op} node {self.label!r} is given the index "
                        f"{high if high >= size else low}, out of range for an axis of size {size}"
                    )


def check_bounds(bounds: Iterable[IndexBound], arrays: Mapping[str, Array]) -> None:
    """Check the bounds of those tensors that are among the arrays."""
    for bound in bounds:
        if bound.tensor in arrays:
            bound.check(arrays[bound.tensor])


def origins(indices: Value, producers: Mapping[Value, Node], *, in_order: bool) -> list[Value]:
    """The earliest values that hold just the elements of the indices, if need be in their order."""
    found, pending = [], [indices]
    seen = {indices}
    while pending:
        value = pending.pop()
        node = producers.get(value)
        passes = _KEEP_ORDER if in_order else (*_KEEP_ELEMENTS, "concat")
        if node and node.op in passes and all(map(_holds_indices, node.inputs.values())):
            pending += [it for it in dict.fromkeys(node.inputs.values()) if it not in seen]
            seen.update(node.inputs.values())
        else:
            found.append(value)
    return found


def _holds_indices(value: Value) -> bool:
    """A cast from any other type may change the number."""
    return np.dtype(value.data_type) in (np.int32, np.int64)
