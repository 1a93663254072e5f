"""`nnapi check`: whether a model will run, and as one graph for the web, without running it."""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from nnapi._cli.inputs import add_model_options
from nnapi._cli.terminal import print_json, print_table, say
from nnapi._graph.support import SupportLimits
from nnapi._onnx.report import report
from nnapi._onnx.source import ModelSource


def configure(parser: argparse.ArgumentParser) -> None:
    add_model_options(parser)
    parser.add_argument(
        "--limits", type=Path, metavar="FILE", help="a browser's opSupportLimits(), as JSON"
    )


def _stage_rows(stages: list[dict[str, Any]]) -> Iterator[Sequence[object]]:
    for number, stage in enumerate(stages, 1):
        alike = defaultdict(list)
        for cut in stage["cuts"]:
            alike[cut["op"], cut["reason"]].append(cut["label"])
        ends = [
            f"{op} {first!r}{f' (and {len(others)} more)' if others else ''} {reason}"
            for (op, reason), (first, *others) in alike.items()
        ]
        yield [number, stage["nodes"], ends[0] if ends else ""]
        yield from (["", "", end] for end in ends[1:])


def _size(count: int) -> str:
    return f"{count / 1e6:,.1f} MB" if count >= 1e5 else f"{count:,} bytes"


def _print(found: dict[str, Any]) -> None:
    print_table(
        ["", "name", "type", "shape"],
        [
            [
                role,
                name,
                it["data_type"],
                "not stated" if it["shape"] is None else list(it["shape"]),
            ]
            for role in ("input", "output")
            for name, it in found[f"{role}s"].items()
        ],
    )
    say()
    say("operators: " + ", ".join(f"{op} {count}" for op, count in found["operators"].items()))
    weights = [f"{data_type} {_size(it)}" for data_type, it in found["weight_bytes"].items()]
    say(f"weights: {', '.join(weights) or 'none'}")
    if found["stages"]:
        say(
            "examined for: "
            + ", ".join(f"{name} {list(it)}" for name, it in found["shapes"].items())
        )
        say()
        print_table([">stage", ">WebNN nodes", "cut where"], _stage_rows(found["stages"]))
    if found["deciding_inputs"]:
        say(f"shapes follow the values of: {', '.join(found['deciding_inputs'])}")
    if found["unexamined"]:
        say(f"the rest was not examined: {found['unexamined']}")
    say()
    for line in found["refused"]:
        say(f"refused: {line}", "red")
    if not found["runs"]:
        say("It cannot run.", "bold red")
    elif found["static"]:
        say("It runs, as one static WebNN graph, so it can be exported for the web.", "bold green")
    else:
        say("It runs in Python, but cannot be exported for the web:", "bold yellow")
        say(found["not_static_because"])


def run(arguments: argparse.Namespace) -> int:
    limits = SupportLimits().within(arguments.limits)
    found = report(ModelSource.find(arguments.model), dict(arguments.dim), limits)
    (print_json if arguments.json else _print)(found)
    return 0 if found["runs"] else 1
