"""Options that several commands take."""

import argparse


def positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive integer, got {text!r}")
    return int(text)


def seed_number(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected an integer from 0 up, got {text!r}")
    return int(text)


def add_threads_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--threads", type=positive_integer, help="for backends on the CPU")


def add_backends_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--backend",
        action="extend",
        type=lambda text: [name.strip() for name in text.split(",")],
        metavar="B[,B]",
        help="onnxruntime, webgpu and wasm, which are the default if they run; one binary, such as "
        "wasm:scalar; browser:webgpu or browser:wasm",
    )
