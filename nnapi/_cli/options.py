"""Options that several commands take."""

import argparse


def positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive integer, got {text!r}")
    return int(text)


def add_backends_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--backend",
        action="extend",
        type=lambda text: text.split(","),
        metavar="B[,B]",
        help="onnxruntime, webgpu, wasm, or one binary such as wasm:scalar (default: all that run)",
    )
