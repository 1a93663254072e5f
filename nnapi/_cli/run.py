"""`nnapi run`: run a model once and summarise or save its outputs."""

import argparse
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from nnapi._api.backend_choice import context_for
from nnapi._cli import run_images
from nnapi._cli.inputs import add_input_options, files_read, read_inputs
from nnapi._cli.options import add_threads_option
from nnapi._cli.terminal import print_json, print_table, say
from nnapi._graph.data_types import Array
from nnapi._onnx import OnnxModel, load_onnx
from nnapi._util.files import npz_writer, refuse_overwriting

_VALUES_SHOWN = 5


def configure(parser: argparse.ArgumentParser) -> None:
    add_input_options(parser)
    parser.add_argument(
        "--backend", default="auto", help="auto, webgpu, wasm, wasm:BINARY or onnxruntime"
    )
    add_threads_option(parser)
    parser.add_argument(
        "--output",
        type=Path,
        metavar="FILE",
        help="save the outputs: .npz, or JSON lines with --images",
    )
    run_images.add_options(parser)


def _summary(array: Array) -> dict[str, Any]:
    summary: dict[str, Any] = {"data_type": array.dtype.name, "shape": list(array.shape)}
    with np.errstate(all="ignore"):
        summary["min"] = array.min().item() if array.size else None
        summary["mean"] = array.mean(dtype=np.float64).item() if array.size else None
        summary["max"] = array.max().item() if array.size else None
    return summary | {"first": array.flat[:_VALUES_SHOWN].tolist()}


def _number(number: float | None) -> str:
    return "" if number is None else f"{number:.5g}" if isinstance(number, float) else str(number)


def _run_and_save(
    model: OnnxModel, inputs: dict[str, Array], path: Path | None, seed: int
) -> dict[str, Array]:
    if path is None:
        return model.run(inputs, seed=seed)
    if path.is_file() and path.stat().st_size and not zipfile.is_zipfile(path):
        raise ValueError(
            f"{path} is not an .npz file, so it is left as it is; is --images missing?"
        )
    with npz_writer(path) as add:  # opened first, so that a bad path is reported before the run
        outputs = model.run(inputs, seed=seed)
        for name, array in outputs.items():
            add(name, array)
    return outputs


def run(arguments: argparse.Namespace) -> int:
    run_images.check_options(arguments)
    with context_for(arguments.backend, arguments.threads) as context:
        model = load_onnx(arguments.model, context)
        refuse_overwriting([arguments.output], files_read(model, arguments))
        if arguments.images is not None:
            return run_images.run(model, arguments)
        outputs = _run_and_save(
            model, read_inputs(model, arguments), arguments.output, arguments.seed
        )
        description = context.info["description"]
    summaries = {name: _summary(array) for name, array in outputs.items()}
    if arguments.json:
        print_json({"backend": context.backend, "outputs": summaries})
        return 0
    say(f"{context.backend}: {description}")
    print_table(
        ["output", "type", "shape", ">min", ">mean", ">max", "first values"],
        [
            [
                *(name, it["data_type"], it["shape"]),
                *(_number(it[statistic]) for statistic in ("min", "mean", "max")),
                " ".join(map(_number, it["first"])),
            ]
            for name, it in summaries.items()
        ],
    )
    return 0
