"""`nnapi run --images`: a model over a folder of images."""

import argparse
import reprlib
import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from nnapi._cli.options import positive_integer
from nnapi._cli.terminal import print_json, progress_bar, say, styled
from nnapi._graph.data_types import Array
from nnapi._onnx import OnnxModel
from nnapi.image._folder import list_images
from nnapi.image._labels import read_labels
from nnapi.image._model import ImageInput, ImageModel, Outputs
from nnapi.image._preprocess import LAYOUTS
from nnapi.image._resample import FILTERS
from nnapi.image._results import appending, result_line, run_digests

_IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
_DEFAULT_TOP = 5
_PREPROCESSING = ("resize", "interpolation", "scale", "mean", "std", "output_type", "batch_size")

Fields = dict[str, Any]


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("a folder of images").add_argument
    add("--images", type=Path, metavar="DIR", help="run on each image; --output FILE resumes")
    add("--labels", type=Path, metavar="FILE", help="class names: lines, JSON or a config.json")
    add(
        "--top",
        type=positive_integer,
        metavar="K",
        help=f"give the best K classes (default {_DEFAULT_TOP} with --labels)",
    )
    add(
        "--batch-size",
        type=positive_integer,
        metavar="N",
        help="images a run (default: the model's, or 1)",
    )

    add = parser.add_argument_group("preprocessing, by default as for ImageNet").add_argument
    add("--size", type=_sides, metavar="N|HxW", help="of the centre crop (default: the model's)")
    add(
        "--resize",
        type=_sides,
        metavar="N|HxW",
        help="the shorter side, or both (default: 8/7 of the size)",
    )
    add("--interpolation", choices=FILTERS, help="(default: bilinear)")
    add("--scale", type=float, metavar="X", help="multiplies each level first (default: 1/255)")
    add("--mean", type=_numbers, metavar="R,G,B", help="subtracted next; one number or three")
    add("--std", type=_numbers, metavar="R,G,B", help="the last divisor; one number or three")
    add("--color", dest="output_type", choices=("rgb", "bgr", "gray", "ycbcr"))
    add("--layout", choices=LAYOUTS, help="(default: as the model's shape suggests)")


def check_options(arguments: argparse.Namespace) -> None:
    """Refuse options that would have no effect."""
    if arguments.images is not None and (arguments.input or arguments.dim):
        raise ValueError("--input and --dim cannot be used with --images")
    for_images = (*_PREPROCESSING, "labels", "top", "size", "layout")
    if arguments.images is None and any(getattr(arguments, it) is not None for it in for_images):
        raise ValueError("--labels, --top and the preprocessing options need --images")


def _sides(text: str) -> list[int]:
    return [positive_integer(side) for side in text.lower().split("x", 1)]


def _numbers(text: str) -> list[float]:
    try:
        return [float(number) for number in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected numbers and commas, got {text!r}") from None


def run(model: OnnxModel, arguments: argparse.Namespace) -> int:
    """The status is 1 if any file was bad."""
    labels = read_labels(arguments.labels) if arguments.labels else None
    top = arguments.top or (None if labels is None else _DEFAULT_TOP)
    images = _image_model(model, arguments)
    names, others = list_images(arguments.images)
    if not names:
        raise ValueError(f"{arguments.images}: there are no images in this folder")
    digest, earlier = run_digests(images, arguments.images, labels, top)
    destination: AbstractContextManager[tuple[TextIO | None, set[str]]]
    if arguments.output:
        destination = appending(arguments.output, digest, earlier)
    else:
        destination = nullcontext((sys.stdout if arguments.json else None, set()))

    failed = 0
    prints_results = not arguments.output and sys.stdout.isatty()  # which shows progress enough
    with destination as (lines, done), progress_bar(shown=not prints_results) as progress:
        remaining = [name for name in names if name not in done]
        paths = (arguments.images / name for name in remaining)
        results = images.run_batch(paths, return_exceptions=True)
        task = progress.add_task("images", total=len(names), completed=len(names) - len(remaining))
        for name, result in zip(remaining, results, strict=True):
            fields = _fields(result, top, labels)
            if lines:
                print(result_line(digest, name, fields), end="", file=lines, flush=True)
            if "error" in fields:
                failed += 1
                progress.console.print(styled(f"nnapi: {fields['error']}"), soft_wrap=True)
            elif not lines:
                say(f"{name}: {_in_words(fields)}")
            progress.advance(task)

    counts = {
        "done": len(remaining) - failed,
        "done_before": len(names) - len(remaining),
        "failed": failed,
        "not_images": others,
    }
    if arguments.json and arguments.output:
        print_json(counts)
    else:
        told = (f"{number} {what.replace('_', ' ')}" for what, number in counts.items() if number)
        say(", ".join(told), stderr=not arguments.output)
    return 1 if failed else 0


def _image_model(model: OnnxModel, arguments: argparse.Namespace) -> ImageModel:
    image = ImageInput(model, arguments.layout)
    size = image.size(arguments.size)
    options: dict[str, Any] = {"resize": max(size) * 8 // 7} if size[0] == size[1] else {}
    is_colour = image.channels != 1 and arguments.output_type in (None, "rgb")
    if is_colour and image.data_type != "uint8":
        options |= _IMAGENET
    options |= {name: it for name in _PREPROCESSING if (it := getattr(arguments, name)) is not None}
    return ImageModel(model, size=size, layout=image.layout, **options)


def _fields(result: Outputs | Exception, top: int | None, labels: list[str] | None) -> Fields:
    if isinstance(result, Exception):
        return {"error": str(result)}
    if top:
        return {"top": _best_classes(result, top, labels)}
    return {"outputs": {name: _plain(array) for name, array in result.items()}}


def _in_words(fields: Fields) -> str:
    if "top" not in fields:
        return reprlib.repr(fields["outputs"])
    return "; ".join(f"{it.get('label', it['index'])} ({it['score']})" for it in fields["top"])


def _best_classes(outputs: Outputs, top: int, labels: list[str] | None) -> list[Fields]:
    name, array = next(iter(outputs.items()))
    scores = array.reshape(-1)
    if scores.size not in array.shape:
        raise ValueError(f"output {name!r} is not a score for each class: {list(array.shape)}")
    if labels is not None and len(labels) != scores.size:
        raise ValueError(
            f"there are {len(labels)} labels for the {scores.size} classes of {name!r}"
        )
    best = np.argsort(-scores.astype(np.float64), kind="stable")[:top].tolist()
    return [
        {"index": i, **({"label": labels[i]} if labels else {}), "score": _plain(scores[i])}
        for i in best
    ]


def _plain(array: Array) -> Any:
    """Nested lists, with no more digits than the type holds."""
    if array.dtype.kind != "f":
        return array.tolist()
    return np.reshape([float(str(value)) for value in array.flat], array.shape).tolist()
