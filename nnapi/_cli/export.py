"""`nnapi export`: a model as a folder of static files that a web page runs."""

import argparse

from nnapi._cli.terminal import print_json, print_table, say
from nnapi._export import export_with_summary
from nnapi._export.formats import FORMATS


def _dimension(text: str) -> tuple[str, list[int]]:
    name, _, listed = text.rpartition("=")
    sizes = [size.strip() for size in listed.split(",")]
    if not name or not all(map(str.isdecimal, sizes)):
        raise argparse.ArgumentTypeError(f"expected NAME=SIZE or NAME=SIZE,SIZE..., got {text!r}")
    return name, list(map(int, sizes))


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="an ONNX file, or hf://OWNER/REPO/FILE")
    parser.add_argument(
        "--output", required=True, metavar="DIR", help="the folder to write; an export is replaced"
    )
    parser.add_argument("--format", choices=FORMATS, default="web", help="(default: web)")
    parser.add_argument(
        "--dim",
        action="append",
        default=[],
        type=_dimension,
        metavar="NAME=SIZE[,SIZE]",
        help="the sizes to export for a symbolic size; a batch size is 1 unless given",
    )


def run(arguments: argparse.Namespace) -> int:
    dims: dict[str, list[int]] = {}
    for name, sizes in arguments.dim:
        dims.setdefault(name, []).extend(sizes)
    summary = export_with_summary(arguments.model, arguments.output, dims, arguments.format)
    statics = [size.static for size in summary.sizes]
    shapes = [{name: list(shape) for name, (shape, _) in it.inputs.items()} for it in statics]
    if arguments.json:
        print_json(
            {"sizes": shapes, "weight_bytes": summary.weight_bytes, "unavailable": summary.refusals}
        )
        return 0
    print_table(
        ["input", "type", "shapes"],
        [
            [name, data_type, " ".join(dict.fromkeys(str(each[name]) for each in shapes))]
            for name, (_, data_type) in statics[0].inputs.items()
        ],
    )
    say()
    for backend, reason in summary.refusals.items():
        say(f"It will not run on {backend}: {reason}", "yellow")
    say(f"Wrote {arguments.output}, with {summary.weight_bytes / 1e6:.1f} MB of weights.")
    say("To check it on a device, serve that folder and open its index.html.")
    return 0
