"""An ONNX file run as it is, whole or a node at a time, with no part of nnapi's import."""

import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime  # type: ignore[import-untyped]
from onnx import helper
from onnx.utils import Extractor

from nnapi._errors import NotSupportedError
from nnapi._graph.data_types import Array, Shape
from nnapi._graph.graph import Value

_ONLY_FATAL_LOGS = 4


def run_file(path: Path, inputs: Mapping[str, Array], wanted: Collection[str]) -> dict[str, Array]:
    """Any tensors of the file's main graph, computed by ONNX Runtime.

    ONNX Runtime returns only a graph's outputs. Protobuf merges concatenated messages, so more
    outputs are appended to a copy of the file, which is never parsed here.
    """
    outputs = map(helper.make_empty_tensor_value_info, wanted)
    addition = onnx.ModelProto(graph=onnx.GraphProto(output=outputs)).SerializeToString()
    options = _plain_options()
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", str(path.parent)
    )
    with TemporaryDirectory(prefix="nnapi-") as folder:
        with shutil.copyfile(path, Path(folder, "model.onnx")).open("ab") as copy:
            copy.write(addition)
        return _run(Path(copy.name), options, inputs, list(wanted))


def _plain_options() -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = _ONLY_FATAL_LOGS
    options.add_session_config_entry("session.disable_prepacking", "1")  # it runs only once
    options.enable_cpu_mem_arena = False
    return options


def _run(
    model: Path | bytes,
    options: onnxruntime.SessionOptions,
    inputs: Mapping[str, Array],
    outputs: list[str],
) -> dict[str, Array]:
    try:
        session = onnxruntime.InferenceSession(
            model, options, providers=["CPUExecutionProvider"], enable_fallback=False
        )
        return dict(zip(outputs, session.run(outputs, dict(inputs)), strict=True))
    except Exception as error:  # ONNX Runtime's errors share no base but Exception
        raise NotSupportedError(f"ONNX Runtime cannot run it: {error}") from None


class Part(NamedTuple):
    """Some of a file's nodes as a model with one output, and the arrays that they read."""

    model: onnx.ModelProto
    inputs: Mapping[str, Array]

    def alone(self) -> Array | None:
        """The output, by ONNX Runtime, if that can run the part."""
        name = self.model.graph.output[0].name
        try:
            return _run(self.model.SerializeToString(), _plain_options(), self.inputs, [name])[name]
        except NotSupportedError:
            return None

    def by_definition(self, shape: Shape) -> Array | None:
        """The output, by ONNX's own reference implementation, if that can compute it."""
        from onnx.reference import ReferenceEvaluator  # which is slow to import

        try:
            [output] = ReferenceEvaluator(self.model).run(None, dict(self.inputs))
            return np.reshape(output, shape)
        except Exception:  # it raises whatever NumPy does
            return None


class Parts:
    """Cuts a file at the tensors whose values are known."""

    def __init__(
        self,
        path: Path,
        known: Mapping[str, Value],
        read: Callable[[Value], Array],
        types: Mapping[str, np.dtype[Any]],
        inputs: Mapping[str, Array],
    ) -> None:
        """`types` are the file's own, which a graph may hold in others."""
        self._path, self._known, self._read, self._inputs = path, known, read, inputs
        self._types = {**types, **{name: it.dtype for name, it in inputs.items()}}

    def computing(self, output: str) -> Part:
        cuts = [name for name in {**self._known, **self._inputs} if name != output]
        read = set(_names_read(self._extractor.extract_model(cuts, [output]).graph))
        inputs = {name: self._array(name) for name in cuts if name in read}
        return Part(self._extractor.extract_model(list(inputs), [output]), inputs)

    def _array(self, name: str) -> Array:
        if name in self._inputs:
            return self._inputs[name]
        return self._read(self._known[name]).astype(self._types[name], copy=False)

    @cached_property
    def _extractor(self) -> Extractor:
        model = onnx.load(self._path, "protobuf")
        for declarations in (model.graph.input, model.graph.output, model.graph.value_info):
            del declarations[:]
        shapes = {name: it.shape for name, it in self._known.items()}
        shapes |= {name: it.shape for name, it in self._inputs.items()}
        model.graph.value_info.extend(
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(self._types[name]), shape
            )
            for name, shape in shapes.items()
        )
        return Extractor(model)


def _names_read(graph: onnx.GraphProto) -> Iterator[str]:
    for node in graph.node:
        yield from node.input
        for attribute in node.attribute:
            yield from _names_read(attribute.g)
