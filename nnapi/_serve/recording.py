"""Saves the graphs that pages build, and their first inputs, for `nnapi diff` and `export`."""

import itertools
import threading
from collections.abc import Callable, Mapping
from pathlib import Path

from nnapi._api.graph import MLGraph
from nnapi._api.tensor import MLTensor
from nnapi._errors import MLError
from nnapi._util.files import npz_writer


class Recording:
    """A page chooses no name, and a file that cannot be written does not stop the page."""

    def __init__(self, folder: Path, report: Callable[[str], None]) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._report = report
        self._paths = (folder / f"graph-{number}" for number in itertools.count(1))
        self._lock = threading.Lock()

    def save_graph(self, graph: MLGraph) -> Path:
        """Gives the path for its inputs. Earlier recordings in the folder are kept."""
        with self._lock:
            for stem in self._paths:
                model, inputs = stem.with_suffix(".onnx"), stem.with_suffix(".npz")
                if not model.exists() and not inputs.exists():
                    break
        self._save(model, lambda: graph.save_onnx(model))
        return inputs

    def save_inputs(self, path: Path, tensors: Mapping[str, MLTensor]) -> None:
        def write() -> None:
            with npz_writer(path) as add:
                for name, tensor in tensors.items():
                    add(name, tensor._context._contents(tensor))

        self._save(path, write)

    def _save(self, path: Path, write: Callable[[], None]) -> None:
        try:
            write()
        except (MLError, OSError) as error:
            self._report(f"could not record {path}: {error}")
        else:
            self._report(f"recorded {path}")
