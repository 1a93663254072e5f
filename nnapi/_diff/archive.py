"""Results saved as .npz, to be compared on another machine. docs/diff.md gives the format."""

import json
import math
import os
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from nnapi._diff.examine import Run
from nnapi._diff.measure import finite_magnitude, identical
from nnapi._diff.trace import Trace
from nnapi._errors import MLError, OperationError
from nnapi._files import npz_writer
from nnapi._graph.data_types import Array
from nnapi._graph.graph import Graph, Node, Value

_FORMAT, _VERSION = "nnapi-diff", 1
_CHECKSUM_TOLERANCE = 1e-6  # folded constants may be rounded differently on another machine


def _describe(node: Node) -> dict[str, Any]:
    constants = [value.constant.read() for value in node.inputs.values() if value.constant]
    return {
        "label": node.label,
        "op": node.op,
        "outputs": [str(value) for value in node.outputs],
        "checksum": sum(float(finite_magnitude(array).sum()) for array in constants),
    }


class ArchiveWriter:
    def __init__(self, add_array: Callable[[str, Array], None]) -> None:
        self._add_array = add_array
        self._runs: list[dict[str, Any]] = []

    def add(self, run: Run) -> None:
        folder, graph = f"run/{len(self._runs)}", run.trace.graph
        for position, node in enumerate(graph.nodes):
            for number, value in enumerate(node.outputs):
                self._add_array(f"{folder}/node/{position}/{number}", run.trace[value])
        for number, name in enumerate(graph.outputs):
            self._add_array(f"{folder}/output/{number}", run.outputs[name])
        self._runs.append(
            {"name": run.name, "description": run.description, "seconds": run.seconds}
        )

    def finish(self, graph: Graph, inputs: Mapping[str, Array]) -> None:
        for number, array in enumerate(inputs.values()):
            self._add_array(f"input/{number}", array)
        manifest = {
            "format": _FORMAT,
            "version": _VERSION,
            "inputs": list(inputs),
            "outputs": list(graph.outputs),
            "nodes": [_describe(node) for node in graph.nodes],
            "runs": self._runs,
        }
        self._add_array("manifest", np.array(json.dumps(manifest).encode()))


@contextmanager
def writing(
    path: str | os.PathLike[str], graph: Graph, inputs: Mapping[str, Array]
) -> Iterator[ArchiveWriter]:
    with npz_writer(path) as add_array:
        writer = ArchiveWriter(add_array)
        yield writer
        writer.finish(graph, inputs)


class SavedResults:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path)
        with self._reading() as archive:
            self._manifest = json.loads(_read_array(archive, "manifest").item())
            if (version := self._manifest["version"]) != _VERSION:
                raise OperationError(
                    f"{path} has format version {version}, and this nnapi reads version {_VERSION}"
                )
            names = enumerate(self._manifest["inputs"])
            self.inputs = {name: _read_array(archive, f"input/{number}") for number, name in names}

    def check(self, graph: Graph, inputs: Mapping[str, Array]) -> None:
        """Refuse to compare results that were computed from anything else."""
        with self._reading():
            for position, (saved, node) in enumerate(
                zip_longest(self._manifest["nodes"], graph.nodes)
            ):
                if difference := _node_difference(saved, node):
                    raise OperationError(
                        f"{self._path} was saved from another model: node {position} {difference}"
                    )
            if self._manifest["outputs"] != list(graph.outputs):
                raise OperationError(f"{self._path} was saved from a model with other outputs")
        for name, array in inputs.items():
            if name not in self.inputs or not identical(self.inputs[name], array):
                raise OperationError(
                    f"{self._path} was saved with another {name!r}; give no inputs, to use its own"
                )

    def runs(self, graph: Graph, inputs: Mapping[str, Array]) -> Iterator[Run]:
        """One at a time, because each holds every tensor of the graph."""
        with self._reading() as archive:
            for index, entry in enumerate(self._manifest["runs"]):
                trace = Trace(graph, inputs)
                for position, node in enumerate(graph.nodes):
                    for number, value in enumerate(node.outputs):
                        member = f"run/{index}/node/{position}/{number}"
                        trace.arrays[value] = _read_value(archive, member, value)
                outputs = {
                    name: _read_value(archive, f"run/{index}/output/{number}", value)
                    for number, (name, value) in enumerate(graph.outputs.items())
                }
                name = f"{entry['name']}@{self._path.name}"
                yield Run(name, str(entry["description"]), float(entry["seconds"]), outputs, trace)

    @contextmanager
    def _reading(self) -> Iterator[zipfile.ZipFile]:
        with self._path.open("rb") as file:
            try:
                with zipfile.ZipFile(file) as archive:
                    yield archive
            except MLError:
                raise
            except Exception as error:  # a dozen kinds, from zipfile, the codecs and the tokenizer
                raise OperationError(
                    f"{self._path} is damaged, or was not written by `nnapi diff --save`: {error}"
                ) from None


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(f"{name}.npy") as member:
        return np.lib.format.read_array(member, allow_pickle=False)


def _read_value(archive: zipfile.ZipFile, name: str, value: Value) -> Array:
    array = _read_array(archive, name)
    if (array.shape, array.dtype.name) != (value.shape, value.data_type):
        raise ValueError(f"{name} is not {value}")
    return np.asarray(array, value.data_type, order="C")


def _node_difference(saved: Mapping[str, Any] | None, node: Node | None) -> str | None:
    if saved is None or node is None:
        return "is in only one of them"
    here = _describe(node)
    for key in ("label", "op", "outputs"):
        if saved[key] != here[key]:
            return f"has the {key} {saved[key]!r} there and {here[key]!r} here"
    if not math.isclose(saved["checksum"], here["checksum"], rel_tol=_CHECKSUM_TOLERANCE):
        return f"({node.label or node.op}) has other weights"
    return None
