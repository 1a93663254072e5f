"""An ONNX file run as it is, whole or a node at a time, with no part of nnapi's import."""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime  # type: ignore[import-untyped]
from onnx import helper
from onnx.utils import Extractor

from nnapi._errors import NotSupportedError
from nnapi._graph.data_types import Array, Shape

_ONLY_FATAL_LOGS = 4


def run_file(path: Path, inputs: Mapping[str, Array], wanted: Collection[str]) -> dict[str, Array]:
    """Those of the wanted tensors that the file's main graph has, by ONNX Runtime."""
    model = onnx.load(path, "protobuf", load_external_data=False)
    declared = {output.name for output in model.graph.output}
    made = [name for node in model.graph.node for name in node.output if name in wanted]
    added = [name for name in made if name not in declared]
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, added))
    names = [*added, *(name for name in wanted if name in declared)]
    options = _plain_options()
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", str(path.parent)
    )
    return _run(model.SerializeToString() if added else path, options, inputs, names)


def _plain_options() -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = _ONLY_FATAL_LOGS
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
    except Exception as error:  # its classes have no narrower base in common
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

    def __init__(self, path: Path, known: Mapping[str, Array]) -> None:
        self._path, self._known = path, known

    def computing(self, output: str) -> Part:
        cuts = [name for name in self._known if name != output]
        read = set(_names_read(self._extractor.extract_model(cuts, [output]).graph))
        inputs = {name: self._known[name] for name in cuts if name in read}
        return Part(self._extractor.extract_model(list(inputs), [output]), inputs)

    @cached_property
    def _extractor(self) -> Extractor:
        model = onnx.load(self._path, "protobuf")
        for declarations in (model.graph.input, model.graph.output, model.graph.value_info):
            del declarations[:]
        model.graph.value_info.extend(
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(it.dtype), it.shape)
            for name, it in self._known.items()
        )
        return Extractor(model)


def _names_read(graph: onnx.GraphProto) -> Iterator[str]:
    for node in graph.node:
        yield from node.input
        for attribute in node.attribute:
            yield from _names_read(attribute.g)
