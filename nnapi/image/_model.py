"""An ONNX model that takes image files."""

import functools
import itertools
import threading
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, Unpack, overload

from nnapi._api.builder import MLGraphBuilder
from nnapi._decoding.arguments import pair
from nnapi._decoding.frames import frame_samples
from nnapi._graph.data_types import Array
from nnapi._graph.operators.arguments import convert, one_of, positive
from nnapi.image._batch import prefetched
from nnapi.image._preprocess import LAYOUTS, PreprocessOptions, Recipe
from nnapi.image._preprocessor import Preprocessor, Staged, stage

if TYPE_CHECKING:
    from nnapi._onnx import OnnxModel

Outputs: TypeAlias = dict[str, Array]

_CHANNELS = {"rgb": 3, "bgr": 3, "ycbcr": 3, "gray": 1}


class ImageModel:
    """A model with one image input, behind decoding and `preprocess`.

    The size, layout, colour and batch size are read from the input where it fixes them. Like the
    model, it pickles as its source and options.
    """

    def __init__(
        self,
        model: "OnnxModel",
        *,
        size: int | Sequence[int] | None = None,
        layout: str | None = None,
        output_type: str | None = None,
        batch_size: int | None = None,
        **options: Unpack[PreprocessOptions],
    ) -> None:
        image = ImageInput(model, layout)
        self._model = model
        self._output_type = output_type or ("gray" if image.channels == 1 else "rgb")
        channels = _CHANNELS[convert("output_type", one_of(*_CHANNELS), self._output_type)]
        self._recipe = Recipe.checked(
            channels, image.size(size), image.layout, image.data_type, **options
        )
        self._batch_size = convert(
            "batch_size", positive, (image.batch or 1) if batch_size is None else batch_size
        )
        image.check_fits((self._batch_size, *self._recipe.shape[1:]))
        self._input = image.name

    def run(self, source: Any) -> Outputs:
        """The outputs, without their batch axis, for a file, a Pillow image or a uint8 array."""
        return self._engine.run([self._stage(source)])[0]

    @overload
    def run_batch(
        self,
        sources: Iterable[Any],
        *,
        prefetch: int | None = None,
        return_exceptions: Literal[False] = False,
    ) -> Generator[Outputs]: ...
    @overload
    def run_batch(
        self, sources: Iterable[Any], *, prefetch: int | None = None, return_exceptions: bool
    ) -> Generator[Outputs | Exception]: ...
    def run_batch(
        self,
        sources: Iterable[Any],
        *,
        prefetch: int | None = None,
        return_exceptions: bool = False,
    ) -> Generator[Outputs | Exception]:
        """`run` of each source, in order, while up to `prefetch` later ones are being decoded.

        With `return_exceptions`, a bad file gives its error in its place and the rest carry on.
        """
        images = prefetched(self._stage, sources, prefetch, return_exceptions, self._batch_size)
        with closing(images):
            while batch := list(itertools.islice(images, self._batch_size)):
                yield from self._run_sound(batch)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_engine"}

    @functools.cached_property
    def _engine(self) -> "_Engine":
        return _Engine(self._model, self._input, self._recipe, self._batch_size)

    def _stage(self, source: Any) -> Staged:
        return stage(self._recipe, frame_samples(source, self._output_type))

    def _run_sound(self, batch: list[Staged | Exception]) -> Iterator[Outputs | Exception]:
        images = [item for item in batch if isinstance(item, Staged)]
        results = iter(self._engine.run(images) if images else ())
        return (next(results) if isinstance(item, Staged) else item for item in batch)


class ImageInput:
    """What a model's one input says about the images that it takes. What it leaves open is None."""

    def __init__(self, model: "OnnxModel", layout: str | None) -> None:
        if len(model.inputs) != 1:
            names = ", ".join(map(repr, model.inputs)) or "none"
            raise TypeError(f"an image model has one input, but this one has: {names}")
        [(self.name, declared)] = model.inputs.items()
        self.data_type = declared.data_type
        self._declared = [None] * 4 if declared.shape is None else list(declared.shape)
        if len(self._declared) != 4:
            raise TypeError(f"input {self.name!r} is not a batch of images: {self._declared}")
        self._fixed = [length if isinstance(length, int) else None for length in self._declared]
        self.batch, *sides = self._fixed
        if layout is None:
            layout = "nhwc" if sides[2] in (1, 3) and sides[0] not in (1, 3) else "nchw"
        self.layout = convert("layout", one_of(*LAYOUTS), layout)
        self.channels = sides.pop(0 if layout == "nchw" else 2)
        self._sides = sides

    def size(self, chosen: int | Sequence[int] | None) -> tuple[int, int]:
        if chosen is None and None in self._sides:
            raise TypeError(f"input {self.name!r} takes images of any size, so choose a size")
        height, width = convert("size", pair(positive), self._sides if chosen is None else chosen)
        return height, width

    def check_fits(self, shape: tuple[int, ...]) -> None:
        if any(fixed not in (None, it) for fixed, it in zip(self._fixed, shape, strict=True)):
            raise TypeError(
                f"input {self.name!r} has the shape {self._declared}, "
                f"but the images would have {list(shape)}"
            )


class _Engine:
    """Preprocessing fills a tensor for each image, which the model reads on the device."""

    def __init__(self, model: "OnnxModel", name: str, recipe: Recipe, batch_size: int) -> None:
        context = model.context
        self._model, self._name = model, name
        self._lock = threading.Lock()
        self._preprocessor = Preprocessor(context, recipe)
        create = functools.partial(context.create_tensor, data_type=recipe.data_type, readable=True)
        self._images = {f"image {index}": create(recipe.shape) for index in range(batch_size)}
        self._batch, self._join = self._images["image 0"], None
        if batch_size > 1:
            builder = MLGraphBuilder(context)
            parts = [builder.input(slot, recipe.shape, recipe.data_type) for slot in self._images]
            self._join = builder.build({name: builder.concat(parts, 0)})
            self._batch = create(self._join.outputs[name].shape)

    def run(self, images: Sequence[Staged]) -> list[Outputs]:
        """A short batch leaves earlier images in the last slots, whose results are dropped."""
        with self._lock:
            for image, tensor in zip(images, self._images.values(), strict=False):
                self._preprocessor.run(image, tensor)
            if self._join:
                self._model.context.dispatch(self._join, self._images, {self._name: self._batch})
            arrays = self._model._run_resident({self._name: self._batch})
        size = len(self._images)
        batched = [
            name
            for name, it in arrays.items()
            if it.shape[:1] == (size,) and not self._is_counted(name)
        ]
        if size > 1 and (others := [name for name in arrays if name not in batched]):
            raise TypeError(f"output {others[0]!r} has no batch axis, so the batch size must be 1")
        return [
            {name: it[index, ...] if name in batched else it for name, it in arrays.items()}
            for index in range(len(images))
        ]

    def _is_counted(self, output: str) -> bool:
        """Whether an output's first axis counts detections, and equals the batch size by chance."""
        model = self._model
        first, *_ = model.outputs[output].shape or [None]
        batch, *_ = model.inputs[self._name].shape or [None]
        is_batch = isinstance(first, int) or (first is not None and first == batch)
        return model._runner.has_cuts and not is_batch
