"""Index checks. WebNN clamps an index that is out of range, where ONNX makes it an error."""

from dataclasses import dataclass

from nnapi._graph.data_types import Array
from nnapi._onnx.operand import Operand

_KEEP_ORDER = ("cast", "identity", "reshape")
_KEEP_ELEMENTS = (*_KEEP_ORDER, "concat", "expand", "reverse", "tile", "transpose")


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

    def described(self) -> dict[str, object]:
        """As an export's runtime reads it."""
        node = f"the {self.op} node {self.label!r}"
        return {"tensor": self.tensor, "sizes": self.sizes, "fromEnd": self.from_end, "node": node}

    def check(self, indices: Array) -> None:
        if not indices.size:
            return
        columns = indices.reshape(-1, len(self.sizes)).T if self.sizes[1:] else [indices]
        for column, size in zip(columns, self.sizes, strict=True):
            # On a short array, these take a fraction of the time of `min` and `max`.
            low, high = int(column.item(column.argmin())), int(column.item(column.argmax()))
            if high >= size or low < (-size if self.from_end else 0):
                raise TypeError(
                    f"the {self.op} node {self.label!r} is given the index "
                    f"{high if high >= size else low}, out of range for an axis of size {size}"
                )


def origins(indices: Operand, *, in_order: bool) -> list[Operand]:
    """The earliest operands that hold just the indices' elements, if need be in their order."""
    passes = _KEEP_ORDER if in_order else _KEEP_ELEMENTS
    found, pending, seen = [], [indices], {indices}
    while pending:
        operand = pending.pop()
        op, sources = operand.made_by or ("", {})
        # A cast from any other type may change the number.
        if op in passes and all(it.data_type in ("int32", "int64") for it in sources.values()):
            pending += [it for it in dict.fromkeys(sources.values()) if it not in seen]
            seen.update(sources.values())
        else:
            found.append(operand)
    return found
