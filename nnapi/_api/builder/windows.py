"""The builder's operators over images. `padding` is top, bottom, left, right."""

from collections.abc import Sequence

from nnapi._api.builder.core import BuilderCore
from nnapi._api.operand import MLOperand


class WindowMethods(BuilderCore):
    def conv2d(
        self,
        input: MLOperand,
        filter: MLOperand,
        *,
        padding: Sequence[int] = (0, 0, 0, 0),
        strides: Sequence[int] = (1, 1),
        dilations: Sequence[int] = (1, 1),
        groups: int = 1,
        input_layout: str = "nchw",
        filter_layout: str = "oihw",
        bias: MLOperand | None = None,
        label: str = "",
    ) -> MLOperand:
        """Convolve. `padding` is top, bottom, left, right.

        The input is "nchw" or "nhwc"; the filter "oihw", "hwio", "ohwi" or "ihwo".
        """
        return self._record(
            "conv2d",
            label,
            {"input": input, "filter": filter},
            padding=padding,
            strides=strides,
            dilations=dilations,
            groups=groups,
            input_layout=input_layout,
            filter_layout=filter_layout,
            bias=bias,
        )

    def conv_transpose2d(
        self,
        input: MLOperand,
        filter: MLOperand,
        *,
        padding: Sequence[int] = (0, 0, 0, 0),
        strides: Sequence[int] = (1, 1),
        dilations: Sequence[int] = (1, 1),
        output_padding: Sequence[int] = (0, 0),
        output_sizes: Sequence[int] | None = None,
        groups: int = 1,
        input_layout: str = "nchw",
        filter_layout: str = "iohw",
        bias: MLOperand | None = None,
        label: str = "",
    ) -> MLOperand:
        """The transpose of `conv2d`, with a filter in "iohw", "hwoi" or "ohwi".

        `output_sizes`, or else `output_padding`, chooses among the sizes that a stride allows.
        """
        return self._record(
            "conv_transpose2d",
            label,
            {"input": input, "filter": filter},
            padding=padding,
            strides=strides,
            dilations=dilations,
            output_padding=output_padding,
            output_sizes=output_sizes,
            groups=groups,
            input_layout=input_layout,
            filter_layout=filter_layout,
            bias=bias,
        )

    def average_pool2d(
        self,
        input: MLOperand,
        *,
        window_dimensions: Sequence[int] | None = None,
        padding: Sequence[int] = (0, 0, 0, 0),
        strides: Sequence[int] = (1, 1),
        dilations: Sequence[int] = (1, 1),
        layout: str = "nchw",
        output_shape_rounding: str = "floor",
        output_sizes: Sequence[int] | None = None,
        label: str = "",
    ) -> MLOperand:
        """The mean of each window, by default the whole image. Padding is left out."""
        return self._record(
            "average_pool2d",
            label,
            {"input": input},
            window_dimensions=window_dimensions,
            padding=padding,
            strides=strides,
            dilations=dilations,
            layout=layout,
            output_shape_rounding=output_shape_rounding,
            output_sizes=output_sizes,
        )

    def l2_pool2d(
        self,
        input: MLOperand,
        *,
        window_dimensions: Sequence[int] | None = None,
        padding: Sequence[int] = (0, 0, 0, 0),
        strides: Sequence[int] = (1, 1),
        dilations: Sequence[int] = (1, 1),
        layout: str = "nchw",
        output_shape_rounding: str = "floor",
        output_sizes: Sequence[int] | None = None,
        label: str = "",
    ) -> MLOperand:
        """The L2 norm of each window, by default the whole image. Padding is left out."""
        return self._record(
            "l2_pool2d",
            label,
            {"input": input},
            window_dimensions=window_dimensions,
            padding=padding,
            strides=strides,
            dilations=dilations,
            layout=layout,
            output_shape_rounding=output_shape_rounding,
            output_sizes=output_sizes,
        )

    def max_pool2d(
        self,
        input: MLOperand,
        *,
        window_dimensions: Sequence[int] | None = None,
        padding: Sequence[int] = (0, 0, 0, 0),
        strides: Sequence[int] = (1, 1),
        dilations: Sequence[int] = (1, 1),
        layout: str = "nchw",
        output_shape_rounding: str = "floor",
        output_sizes: Sequence[int] | None = None,
        label: str = "",
    ) -> MLOperand:
        """The maximum of each window, by default the whole image. Padding is left out."""
        return self._record(
            "max_pool2d",
            label,
            {"input": input},
            window_dimensions=window_dimensions,
            padding=padding,
            strides=strides,
            dilations=dilations,
            layout=layout,
            output_shape_rounding=output_shape_rounding,
            output_sizes=output_sizes,
        )

    def resample2d(
        self,
        input: MLOperand,
        *,
        mode: str = "nearest-neighbor",
        scales: Sequence[float] = (1.0, 1.0),
        sizes: Sequence[int] | None = None,
        axes: Sequence[int] = (2, 3),
        label: str = "",
    ) -> MLOperand:
        """Resize two axes to `sizes`, or else by `scales`: "nearest-neighbor" or "linear"."""
        return self._record(
            "resample2d", label, {"input": input}, mode=mode, scales=scales, sizes=sizes, axes=axes
        )
