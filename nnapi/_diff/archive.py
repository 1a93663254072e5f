"""Results saved as .npz, to be compared on another machine. docs/diff.md gives the format."""

import json
import math
import os
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from nnapi import __version__
from nnapi._diff.examine import Run
from nnapi._diff.measure import finite_magnitude, identical
from nnapi._diff.subject import Subject
from nnapi._diff.trace import Trace
from nnapi._errors import MLError, OperationError
from nnapi._graph.data_types import Array, numpy_type
from nnapi._graph.graph import Node, Value
from nnapi._util.files import npz_writer

_FORMAT = "nnapi-diff"
_VERSIONS = (1, 2)  # the second adds the inputs of stages, and is written only if there are any
_CHECKSUM_TOLERANCE = 1e-6  # folded constants may be rounded differently on another machine


def _describe(node: Node) -> dict[str, Any]:
    constants = [value.constant.read() for value in node.inputs.values() if value.constant]
    return {
        "label": node.label,
        "op": node.op,
        "outputs": _signature(node)[1],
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
        entry = {"name": run.name, "description": run.description, "seconds": run.seconds}
        self._runs.append({**entry, "release": __version__})

    def finish(self, subject: Subject) -> None:
        graph = subject.graph
        for number, array in enumerate(subject.inputs.values()):
            self._add_array(f"input/{number}", array)
        for number, name in enumerate(graph.inputs if subject.stages else ()):
            self._add_array(f"stage-input/{number}", subject.feed[name])
        manifest = {
            "format": _FORMAT,
            "version": _VERSIONS[bool(subject.stages)],
            "inputs": list(subject.inputs),
            "outputs": list(graph.outputs),
            "nodes": [_describe(node) for node in graph.nodes],
            "runs": self._runs,
        }
        self._add_array("manifest", np.array(json.dumps(manifest).encode()))


@contextmanager
def writing(path: str | os.PathLike[str], subject: Subject) -> Iterator[ArchiveWriter]:
    with npz_writer(path) as add_array:
        writer = ArchiveWriter(add_array)
        yield writer
        writer.finish(subject)


class SavedResults:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path)
        with self._reading() as archive:
            self._manifest = json.loads(_read_array(archive, "manifest").item())
            if (version := self._manifest["version"]) not in _VERSIONS:
                raise OperationError(
                    f"{path} has format version {version}, which this nnapi does not read"
                )
            names = enumerate(self._manifest["inputs"])
            self.inputs = {name: _read_array(archive, f"input/{number}") for number, name in names}

    def runs(self, subject: Subject) -> Iterator[Run]:
        """Refuses at once the results of anything else. The runs are read one at a time."""
        with self._reading():
            places = self._places(subject)
            if self._manifest["outputs"] != list(subject.graph.outputs):
                raise OperationError(f"{self._path} was saved from a model with other outputs")
        for name, array in subject.inputs.items():
            if name not in self.inputs or not identical(self.inputs[name], array):
                raise OperationError(
                    f"{self._path} was saved with another {name!r}; give no inputs, to use its own"
                )
        return self._runs(subject, places)

    def _places(self, subject: Subject) -> dict[Node, int]:
        """The position in the file of each node that it has."""
        saved, nodes = self._manifest["nodes"], subject.graph.nodes
        is_current = all(it.get("release") == __version__ for it in self._manifest["runs"])
        for position, pair in enumerate(zip_longest(saved, nodes)):
            if difference := _node_difference(*pair):
                if (
                    subject.model
                    and not is_current
                    and (places := _places_by_label(saved, subject))
                ):
                    return places
                raise OperationError(
                    f"{self._path} was saved from another model: node {position} {difference}"
                )
        return {node: position for position, node in enumerate(nodes)}

    def _runs(self, subject: Subject, places: Mapping[Node, int]) -> Iterator[Run]:
        graph, feed = subject.graph, dict(subject.feed)
        with self._reading() as archive:
            for number, (name, value) in enumerate(
                graph.inputs.items() if self._manifest["version"] > 1 else ()
            ):
                feed[name] = _read_value(archive, f"stage-input/{number}", value)
            for index, entry in enumerate(self._manifest["runs"]):
                trace = Trace(graph, feed)
                for node, position in places.items():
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
            # NumPy lets many errors through, from zipfile, its codecs and Python's tokenizer.
            except Exception as error:
                raise OperationError(
                    f"{self._path} is damaged, or was not written by `nnapi diff --save`: {error}"
                ) from None


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(f"{name}.npy") as member:
        return np.lib.format.read_array(member, allow_pickle=False)


def _read_value(archive: zipfile.ZipFile, name: str, value: Value) -> Array:
    array = _read_array(archive, name)
    if (array.shape, array.dtype.name) != (value.shape, numpy_type(value.data_type)):
        raise ValueError(f"{name} is not {value}")
    return np.asarray(array, array.dtype.name, order="C")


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


def _places_by_label(saved: Sequence[Mapping[str, Any]], subject: Subject) -> dict[Node, int]:
    """For a file from a release that imported some of the model's nodes as other operators.

    Of such a node only the result is taken. Empty if the file is of another model.
    """
    there, here = defaultdict(list), defaultdict(list)
    for position, entry in enumerate(saved):
        there[entry["label"]].append(position)
    for node in subject.graph.nodes:
        here[node.label].append(node)
    named, places, unchanged = {value for _, value in subject.tensors}, dict[Node, int](), 0
    for label, nodes in here.items():
        entries, last = [saved[it] for it in there[label]], nodes[-1]
        if [(it["op"], it["outputs"]) for it in entries] == [_signature(it) for it in nodes]:
            if any(map(_node_difference, entries, nodes)):
                return {}
            places |= dict(zip(nodes, there[label], strict=True))
            unchanged += 1
        elif entries and entries[-1]["outputs"] == _signature(last)[1] and last.outputs[0] in named:
            places[last] = there[label][-1]
    return places if 2 * unchanged >= len(here) else {}


def _signature(node: Node) -> tuple[str, list[str]]:
    return node.op, [str(value) for value in node.outputs]
