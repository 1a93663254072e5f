"""Faults as files that show them anywhere: a small model, its inputs and a command."""

import itertools
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from nnapi._api.backend_choice import create_context
from nnapi._diff.listing import listing
from nnapi._diff.records import Fault
from nnapi._diff.report import DEFAULT_REFERENCE, DiffReport
from nnapi._diff.trace import Excerpt
from nnapi._diff.wording import describe_fault
from nnapi._errors import MLError
from nnapi._graph.data_types import Array
from nnapi._graph.graph import Graph
from nnapi._onnx import load_onnx
from nnapi._util.files import atomic_write, npz_writer
from nnapi._util.text import printable
from nnapi.backends.onnxruntime import save_onnx

_SCRIPT = """\
#!/bin/sh
# {fault}
cd -- "$(dirname -- "$0")" || exit 2
{command} "$@"
"""
_PROGRAM = '''\
"""The nodes at fault, as they were. {stem}.onnx computes the same with other nodes."""

from math import inf, nan

import numpy as np

import nnapi

constants = np.load("{stem}.constants.npz")
builder = nnapi.MLGraphBuilder(nnapi.create_context("onnxruntime"))
{listing}

report = nnapi.diff(graph, np.load("{stem}.npz"), [{backend!r}]{options})
print(report)
raise SystemExit(0 if report.ok else 1)
'''


def save_repros(report: DiffReport, folder: Path) -> list[Path]:
    """The numbers pass over those of files that are in the folder already."""
    stems = (folder / f"fault-{number}" for number in itertools.count(1))
    free = (stem for stem in stems if not any(folder.glob(f"{stem.name}.*")))
    return [_save_repro(report, fault, next(free)) for fault in report.faults]


def _save_repro(report: DiffReport, fault: Fault, stem: Path) -> Path:
    stem.parent.mkdir(parents=True, exist_ok=True)
    sample, model = fault._evidence.sample, stem.with_suffix(".onnx")
    options = _options(report)
    backend = (
        _configuration(fault.nodes[0].backend) if isinstance(sample, Excerpt) else "onnxruntime"
    )
    command = ["nnapi", "diff", model.name, "--input", f"{stem.name}.npz", "--backend", backend]
    command += [word for name, it in options.items() for word in (f"--{name}", str(it))]
    _save_arrays(stem.with_suffix(".npz"), sample.inputs)
    if not isinstance(sample, Excerpt):
        _write(model, sample.model.SerializeToString())
    else:
        save_onnx(sample.graph, model)
        if not _imports_as(model, sample.graph):
            command = ["python", _save_program(sample.graph, stem, backend, options).name]
    script = _SCRIPT.format(fault=printable(describe_fault(fault)), command=shlex.join(command))
    return _write(stem.with_suffix(".sh"), script.encode())


def _imports_as(model: Path, graph: Graph) -> bool:
    """Saving widens some types and decomposes some operators, which would hide their faults."""

    def nodes(graph: Graph) -> list[object]:
        return [
            (node.op, node.options, {name: str(value) for name, value in node.inputs.items()})
            for node in graph.nodes
        ]

    try:
        with create_context("onnxruntime") as context:
            return nodes(load_onnx(model, context).graph()._graph) == nodes(graph)
    except MLError:
        return False


def _save_program(graph: Graph, stem: Path, backend: str, options: dict[str, object]) -> Path:
    lines, constants = listing(graph)
    _save_arrays(stem.with_suffix(".constants.npz"), constants)
    program = _PROGRAM.format(
        stem=stem.name,
        listing="\n".join(lines),
        backend=backend,
        options="".join(f", {name}={it!r}" for name, it in options.items()),
    )
    return _write(stem.with_suffix(".py"), program.encode())


def _options(report: DiffReport) -> dict[str, object]:
    options: dict[str, object] = dict(vars(report._tolerance)) if report._tolerance else {}
    if report.reference != DEFAULT_REFERENCE:
        options["reference"] = _configuration(report.reference)
    return options


def _configuration(name: str) -> str:
    """Without what a report adds to tell runs apart."""
    return re.split("[@#]", name)[0]


def _save_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    with npz_writer(path) as add:
        for name, array in arrays.items():
            add(name, array)


def _write(path: Path, content: bytes) -> Path:
    with atomic_write(path) as file:
        file.write(content)
    return path
