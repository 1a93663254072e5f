"""The builder's normalizations."""

from collections.abc import Sequence

from nnapi._api.builder.core import BuilderCore
from nnapi._api.operand import MLOperand


class NormalizationMethods(BuilderCore):
    def batch_normalization(
        self,
        input: MLOperand,
        mean: MLOperand,
        variance: MLOperand,
        *,
        scale: MLOperand | None = None,
        bias: MLOperand | None = None,
        axis: int = 1,
        epsilon: float = 1e-5,
        label: str = "",
    ) -> MLOperand:
        """`(input - mean) / sqrt(variance + epsilon) * scale + bias`, by position on an axis."""
        return self._record(
            "batch_normalization",
            label,
            {"input": input, "mean": mean, "variance": variance},
            scale=scale,
            bias=bias,
            axis=axis,
            epsilon=epsilon,
        )

    def instance_normalization(
        self,
        input: MLOperand,
        *,
        scale: MLOperand | None = None,
        bias: MLOperand | None = None,
        epsilon: float = 1e-5,
        layout: str = "nchw",
        label: str = "",
    ) -> MLOperand:
        """Normalize each channel of each image by its own mean and variance."""
        return self._record(
            "instance_normalization",
            label,
            {"input": input},
            scale=scale,
            bias=bias,
            epsilon=epsilon,
            layout=layout,
        )

    def layer_normalization(
        self,
        input: MLOperand,
        *,
        scale: MLOperand | None = None,
        bias: MLOperand | None = None,
        axes: Sequence[int] | None = None,
        epsilon: float = 1e-5,
        label: str = "",
    ) -> MLOperand:
        """Normalize by the mean and variance over some axes, by default all but the first."""
        return self._record(
            "layer_normalization",
            label,
            {"input": input},
            scale=scale,
            bias=bias,
            axes=axes,
            epsilon=epsilon,
        )
