"""The builder's operators that rearrange or pick elements."""

from collections.abc import Iterable, Sequence

from nnapi._api.builder.core import BuilderCore
from nnapi._api.operand import MLOperand
from nnapi._graph.validation import rejection


class MovementMethods(BuilderCore):
    def concat(self, inputs: Sequence[MLOperand], axis: int, *, label: str = "") -> MLOperand:
        """Join operands along an axis."""
        if not isinstance(inputs, Iterable):
            raise rejection("concat", label, "inputs must be a list of operands")
        numbered = {f"inputs{index}": operand for index, operand in enumerate(inputs)}
        return self._record("concat", label, numbered, axis=axis)

    def expand(self, input: MLOperand, new_shape: Sequence[int], *, label: str = "") -> MLOperand:
        """Broadcast to a shape."""
        return self._record("expand", label, {"input": input}, new_shape=new_shape)

    def pad(
        self,
        input: MLOperand,
        beginning_padding: Sequence[int],
        ending_padding: Sequence[int],
        *,
        mode: str = "constant",
        value: float = 0,
        label: str = "",
    ) -> MLOperand:
        """Extend each axis with a "constant" `value`, its "edge", or its "reflection"."""
        return self._record(
            "pad",
            label,
            {"input": input},
            beginning_padding=beginning_padding,
            ending_padding=ending_padding,
            mode=mode,
            value=value,
        )

    def reshape(self, input: MLOperand, new_shape: Sequence[int], *, label: str = "") -> MLOperand:
        """The same elements in row-major order under another shape."""
        return self._record("reshape", label, {"input": input}, new_shape=new_shape)

    def reverse(
        self, input: MLOperand, *, axes: Sequence[int] | None = None, label: str = ""
    ) -> MLOperand:
        """Reverse the order along some axes, by default all."""
        return self._record("reverse", label, {"input": input}, axes=axes)

    def slice(
        self,
        input: MLOperand,
        starts: Sequence[int],
        sizes: Sequence[int],
        *,
        strides: Sequence[int] | None = None,
        label: str = "",
    ) -> MLOperand:
        """On each axis, every `strides`-th of the `sizes` elements from `starts`."""
        return self._record(
            "slice", label, {"input": input}, starts=starts, sizes=sizes, strides=strides
        )

    def split(
        self, input: MLOperand, splits: int | Sequence[int], *, axis: int = 0, label: str = ""
    ) -> list[MLOperand]:
        """Cut along an axis into a number of equal parts, or into parts of the given sizes."""
        return self._record_all("split", label, {"input": input}, splits=splits, axis=axis)

    def tile(self, input: MLOperand, repetitions: Sequence[int], *, label: str = "") -> MLOperand:
        """Repeat the whole tensor along each axis."""
        return self._record("tile", label, {"input": input}, repetitions=repetitions)

    def transpose(
        self, input: MLOperand, *, permutation: Sequence[int] | None = None, label: str = ""
    ) -> MLOperand:
        """Reorder the axes, by default reversing them."""
        return self._record("transpose", label, {"input": input}, permutation=permutation)

    def triangular(
        self, input: MLOperand, *, upper: bool = True, diagonal: int = 0, label: str = ""
    ) -> MLOperand:
        """Zero each matrix below (if `upper`) or above a diagonal; 0 is the main one."""
        return self._record("triangular", label, {"input": input}, upper=upper, diagonal=diagonal)

    def gather(
        self, input: MLOperand, indices: MLOperand, *, axis: int = 0, label: str = ""
    ) -> MLOperand:
        """Pick slices along an axis. Indices are clamped; negative ones count from the end."""
        return self._record("gather", label, {"input": input, "indices": indices}, axis=axis)

    def gather_elements(
        self, input: MLOperand, indices: MLOperand, *, axis: int = 0, label: str = ""
    ) -> MLOperand:
        """Pick one element along an axis for each index."""
        return self._record(
            "gather_elements", label, {"input": input, "indices": indices}, axis=axis
        )

    def gather_nd(self, input: MLOperand, indices: MLOperand, *, label: str = "") -> MLOperand:
        """Pick slices at the coordinates along the last axis of `indices`."""
        return self._record("gather_nd", label, {"input": input, "indices": indices})

    def scatter_elements(
        self,
        input: MLOperand,
        indices: MLOperand,
        updates: MLOperand,
        *,
        axis: int = 0,
        label: str = "",
    ) -> MLOperand:
        """The input, with `updates` where `gather_elements` would read. The last one wins."""
        return self._record(
            "scatter_elements",
            label,
            {"input": input, "indices": indices, "updates": updates},
            axis=axis,
        )

    def scatter_nd(
        self, input: MLOperand, indices: MLOperand, updates: MLOperand, *, label: str = ""
    ) -> MLOperand:
        """The input, with `updates` where `gather_nd` would read. The last one wins."""
        return self._record(
            "scatter_nd", label, {"input": input, "indices": indices, "updates": updates}
        )
