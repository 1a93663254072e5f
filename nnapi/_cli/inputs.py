"""The options that name a model and give its inputs."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from nnapi._cli.options import positive_integer, seed_number
from nnapi._graph.data_types import Array
from nnapi._onnx import OnnxModel
from nnapi._onnx.generation import inputs_at
from nnapi._onnx.sample_inputs import complete_inputs

_PROMPT = 16  # tokens before those that --step counts


def _dimension(text: str) -> tuple[str, int]:
    name, _, size = text.rpartition("=")
    if not name or not size.isdecimal():
        raise argparse.ArgumentTypeError(f"expected NAME=SIZE, got {text!r}")
    return name, int(size)


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="an ONNX file, or hf://OWNER/REPO/FILE")
    parser.add_argument(
        "--dim",
        action="append",
        default=[],
        type=_dimension,
        metavar="NAME=SIZE",
        help="a symbolic size of the inputs",
    )


def add_input_options(parser: argparse.ArgumentParser) -> None:
    add_model_options(parser)
    parser.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="NAME=FILE.npy|FILE.npz",
        help="arrays for the model's inputs; those left out get seeded values",
    )
    parser.add_argument(
        "--seed", type=seed_number, default=0, help="for those values, and for random operators"
    )
    parser.add_argument(
        "--step",
        type=positive_integer,
        help="of a decoder: take the inputs of that token after a seeded prompt, with its cache",
    )


def read_inputs(model: OnnxModel, arguments: argparse.Namespace) -> dict[str, Array]:
    if arguments.step:
        if arguments.input or arguments.dim:
            raise ValueError("--step makes every input, so it takes no --input or --dim")
        return inputs_at(model, arguments.step, _PROMPT, arguments.seed)
    given: dict[str, Array] = {}
    for option in arguments.input:
        for name, array in _arrays(option, list(model.inputs)):
            if name in given:
                raise ValueError(f"input {name!r} is given twice")
            given[name] = array
    return complete_inputs(model, given, dict(arguments.dim), arguments.seed)


def files_read(model: OnnxModel, arguments: argparse.Namespace) -> Iterator[Path]:
    yield from model._source.files()
    yield from (_name_and_path(option, list(model.inputs))[1] for option in arguments.input)


def _name_and_path(option: str, input_names: list[str]) -> tuple[str | None, Path]:
    """Either may contain an equals sign."""
    name = max((n for n in input_names if option.startswith(f"{n}=")), key=len, default=None)
    if name is None and "=" in option and not Path(option).exists():
        name = option.partition("=")[0]
    return name, Path(option if name is None else option[len(name) + 1 :]).expanduser()


def _arrays(option: str, input_names: list[str]) -> Iterator[tuple[str, Array]]:
    name, path = _name_and_path(option, input_names)
    loaded = _load(path)
    if isinstance(loaded, dict):
        if name is not None:
            raise ValueError(f"{path} names its own arrays; pass it as --input {path}")
        yield from loaded.items()
    elif name is None and len(input_names) != 1:
        raise ValueError(f"say which input {path} is for: --input NAME={path}")
    else:
        yield input_names[0] if name is None else name, loaded


def _load(path: Path) -> Array | dict[str, Array]:
    with path.open("rb") as file:
        try:
            loaded = np.load(file)
            if isinstance(loaded, np.ndarray):
                return loaded
            return {name: loaded[name].view() for name in loaded}  # other members come as bytes
        # NumPy lets many errors through for a damaged file, from zipfile and Python's tokenizer.
        except Exception:
            raise ValueError(f"{path} is not a whole .npy or .npz file of numbers") from None
