"""The untouched ONNX file on ONNX Runtime, against the graph that was imported from it."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper
from onnx.utils import Extractor

from nnapi._api.context import MLContext
from nnapi._diff.evidence import Evidence
from nnapi._diff.examine import Progress, check_claim
from nnapi._diff.measure import Difference, measure
from nnapi._diff.report import BackendReport, Fault, NodeRecord
from nnapi._diff.tolerance import Tolerance
from nnapi._diff.trace import Piece, Trace
from nnapi._errors import NotSupportedError
from nnapi._files import atomic_write
from nnapi._graph.data_types import Array
from nnapi._graph.graph import Graph, Node, Value

NAME = "ONNX file"
_SUSPICIOUS = 1e-5  # of an output's largest magnitude; past it, every tensor is compared
_ONLY_FATAL_LOGS = 4


class OnnxFile:
    def __init__(
        self, path: Path, inputs: Mapping[str, Array], tensors: Mapping[str, Value]
    ) -> None:
        self._path, self._inputs, self._tensors = path, inputs, tensors

    def examine(
        self, imported: Trace, reference: MLContext, tolerance: Tolerance | None, progress: Progress
    ) -> BackendReport:
        """`imported` holds the outputs that `reference`, ONNX Runtime too, gave for the graph."""
        graph = imported.graph
        description = f"ONNX Runtime {onnxruntime.__version__}, with no import"
        report = BackendReport(NAME, description)
        outputs = {}
        for name, array in self._run(graph.outputs).items():
            value = graph.outputs[name]
            if array.shape != value.shape:
                problem = (
                    f"its output {name!r} has shape {list(array.shape)}, not {list(value.shape)}"
                )
                return replace(report, error=problem)
            outputs[name] = measure(array.astype(value.data_type), imported[value])
        limit = _SUSPICIOUS if tolerance is None else 0
        if all(output.scaled <= limit for output in outputs.values()):
            return replace(report, outputs=outputs)
        faults = self._faults(graph, imported.inputs, reference, tolerance, progress)
        return replace(report, outputs=outputs, faults=tuple(faults))

    def _faults(
        self,
        graph: Graph,
        inputs: Mapping[str, Array],
        reference: MLContext,
        tolerance: Tolerance | None,
        progress: Progress,
    ) -> Iterator[Fault]:
        """Run what each of the file's nodes became on the file's own values of its inputs."""
        source = Trace(graph, inputs)
        named = {**self._tensors, **graph.outputs}
        named = {name: value for name, value in named.items() if value in source.producers}
        arrays = self._run(named)
        claims = {
            name: arrays[name].astype(value.data_type)
            for name, value in named.items()
            if name in arrays and arrays[name].shape == value.shape
        }
        source.arrays.update((named[name], claims[name]) for name in reversed(claims))
        blamed = set()
        for done, (name, claim) in enumerate(claims.items()):
            progress(NAME, done, len(claims))
            piece = _piece_for(source, named[name])
            trace, outcome = check_claim(reference, source, piece, [claim], tolerance)
            if outcome.wrong and piece not in blamed:
                blamed.add(piece)
                # Here the file is right by definition, and the reference's value is the claim.
                [copy] = outcome.piece.outputs
                outcome.results[copy], trace.arrays[copy] = trace[copy], claim
                cuts = {**self._inputs, **{it: arrays[it] for it in claims if it != name}}
                evidence = Evidence.gather(trace, outcome)
                evidence = replace(
                    evidence, save=partial(self._save_part, cuts, name, arrays[name])
                )
                records = (_record(source, node, evidence.difference) for node in piece.nodes)
                yield Fault(NAME, "import", tuple(records), evidence)

    def _run(self, wanted: Collection[str]) -> dict[str, Array]:
        """Those of the named tensors that the file's main graph has."""
        model = onnx.load(self._path, "protobuf", load_external_data=False)
        declared = {output.name for output in model.graph.output}
        made = [name for node in model.graph.node for name in node.output if name in wanted]
        added = [name for name in made if name not in declared]
        model.graph.output.extend(map(helper.make_empty_tensor_value_info, added))
        names = [*added, *(name for name in wanted if name in declared)]
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = _ONLY_FATAL_LOGS
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", str(self._path.parent)
        )
        try:
            session = onnxruntime.InferenceSession(
                model.SerializeToString() if added else self._path,
                options,
                providers=["CPUExecutionProvider"],
                enable_fallback=False,
            )
            return dict(zip(names, session.run(names, dict(self._inputs)), strict=True))
        except Exception as error:  # its classes have no narrower base in common
            raise NotSupportedError(f"ONNX Runtime cannot run it: {error}") from None

    def _save_part(
        self, cuts: Mapping[str, Array], output: str, result: Array, path: Path
    ) -> Mapping[str, Array]:
        """Write the file's own nodes between `cuts` and `output`, and give the inputs they read."""
        model = onnx.load(self._path, "protobuf")
        for declarations in (model.graph.input, model.graph.output, model.graph.value_info):
            del declarations[:]
        for name, array in {**cuts, output: result}.items():
            element_type = helper.np_dtype_to_tensor_dtype(np.dtype(array.dtype))
            model.graph.value_info.append(
                helper.make_tensor_value_info(name, element_type, array.shape)
            )
        extractor = Extractor(model)
        read = set(_names_read(extractor.extract_model(list(cuts), [output]).graph))
        inputs = {name: array for name, array in cuts.items() if name in read}
        with atomic_write(path) as file:
            file.write(extractor.extract_model(list(inputs), [output]).SerializeToString())
        return inputs


def _names_read(graph: onnx.GraphProto) -> Iterator[str]:
    for node in graph.node:
        yield from node.input
        for attribute in node.attribute:
            yield from _names_read(attribute.g)


def _piece_for(source: Trace, value: Value) -> Piece:
    """The nodes that compute a value from those that `source` has."""
    nodes, pending = set(), [source.producers[value]]
    while pending:
        nodes.add(node := pending.pop())
        unknown = (it for it in node.inputs.values() if not it.constant and it not in source.arrays)
        pending += {source.producers[it] for it in unknown} - nodes
    return Piece(source.piece(nodes).nodes, (value,))


def _record(trace: Trace, node: Node, difference: Difference) -> NodeRecord:
    position = trace.positions[node]
    return NodeRecord(NAME, position, node.label, node.op, difference, Difference(), False)
