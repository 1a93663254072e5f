"""The builder's reductions and scans."""

from collections.abc import Sequence

from numpy.typing import DTypeLike

from nnapi._api.builder.core import BuilderCore
from nnapi._api.operand import MLOperand


class ReductionMethods(BuilderCore):
    def reduce_l1(
        self,
        input: MLOperand,
        *,
        axes: Sequence[int] | None = None,
        keep_dimensions: bool = False,
        label: str = "",
    ) -> MLOperand:
        """The sum of absolute values over some axes, by default all."""
        return self._record(
            "reduce_l1", label, {"input": input}, axes=axes, keep_dimensions=keep_dimensions
        )

    def reduce_l2(
        self,
        input: MLOperand,
        *,
        axes: Sequence[int] | None = None,
        keep_dimensions: bool = False,
        label: str = "",
    ) -> MLOperand:
        """The square root of the sum of squares over some axes, by default all."""
        return self._record(
            "reduce_l2", label, {"input": input}, axes=axes, keep_dimensions=keep_dimensions
        )

    def reduce_log_sum(
        self,
        input: MLOperand,
        *,
        axes: Sequence[int] | None = None,
        keep_dimensions: bool = False,
        label: str = "",
    ) -> MLOperand:
        """The logarithm of the sum over some axes, by default all."""
        return self._record(
            "reduce_log_sum", label, {"input": input}, axes=axes, keep_dimensions=keep_dimensions
        )

    def reduce_log_sum_exp(
        self,
        input: MLOperand,
        *,
        axes: Sequence[int] | None = None,
        keep_dimensions: bool = False,
        label: str = "",
    ) -> MLOperand:
        """The logarithm of the sum of exponentials over some axes, by default all."""
        return self._record(
            "reduce_log_sum_exp",
            label,
            {"input": input},
            axes=axes,
            keep_dimensions=keep_dimensions,
        )

    def reduce_max(
        self,
        input: MLOperand,
        *,
        axes: Sequence[int] | None = None,
        keep_dimensions: bool = False,
        label: str = "",
    ) -> MLOperand:
        """The largest element over some axes, by default all."""
        return self._record(
            "reduce_max", label, {"input": input}, axes=axes, keep_dimensions=keep_dimensions
        )

    def reduce_mean(
        self,
        input: MLOperand,
        *,
        axes: Sequence[int] | None = None,
        keep_dimensions: bool = False,
        label: str = "",
    ) -> MLOperand:
        """The mean over some axes, by default all."""
        return self._record(
            "reduce_mean", label, {"input": input}, axes=axes, keep_dimensions=keep_dimensions
        )

    def reduce_min(
        self,
        input: MLOperand,
        *,
        axes: Sequence[int] | None = None,
        keep_dimensions: bool = False,
        label: str = "",
    ) -> MLOperand:
        """The smallest element over some axes, by default all."""
        return self._record(
            "reduce_min", label, {"input": input}, axes=axes, keep_dimensions=keep_dimensions
        )

    def reduce_product(
        self,
        input: MLOperand,
        *,
        axes: Sequence[int] | None = None,
        keep_dimensions: bool = False,
        label: str = "",
    ) -> MLOperand:
        """The product over some axes, by default all."""
        return self._record(
            "reduce_product", label, {"input": input}, axes=axes, keep_dimensions=keep_dimensions
        )

    def reduce_sum(
        self,
        input: MLOperand,
        *,
        axes: Sequence[int] | None = None,
        keep_dimensions: bool = False,
        label: str = "",
    ) -> MLOperand:
        """The sum over some axes, by default all."""
        return self._record(
            "reduce_sum", label, {"input": input}, axes=axes, keep_dimensions=keep_dimensions
        )

    def reduce_sum_square(
        self,
        input: MLOperand,
        *,
        axes: Sequence[int] | None = None,
        keep_dimensions: bool = False,
        label: str = "",
    ) -> MLOperand:
        """The sum of squares over some axes, by default all."""
        return self._record(
            "reduce_sum_square", label, {"input": input}, axes=axes, keep_dimensions=keep_dimensions
        )

    def arg_max(
        self,
        input: MLOperand,
        axis: int,
        *,
        keep_dimensions: bool = False,
        output_data_type: DTypeLike = "int32",
        label: str = "",
    ) -> MLOperand:
        """The position of the first largest element along an axis."""
        return self._record(
            "arg_max",
            label,
            {"input": input},
            axis=axis,
            keep_dimensions=keep_dimensions,
            output_data_type=output_data_type,
        )

    def arg_min(
        self,
        input: MLOperand,
        axis: int,
        *,
        keep_dimensions: bool = False,
        output_data_type: DTypeLike = "int32",
        label: str = "",
    ) -> MLOperand:
        """The position of the first smallest element along an axis."""
        return self._record(
            "arg_min",
            label,
            {"input": input},
            axis=axis,
            keep_dimensions=keep_dimensions,
            output_data_type=output_data_type,
        )

    def cumulative_sum(
        self,
        input: MLOperand,
        axis: int,
        *,
        exclusive: bool = False,
        reversed: bool = False,
        label: str = "",
    ) -> MLOperand:
        """Running sums along an axis; `exclusive` leaves out each element itself."""
        return self._record(
            "cumulative_sum",
            label,
            {"input": input},
            axis=axis,
            exclusive=exclusive,
            reversed=reversed,
        )
