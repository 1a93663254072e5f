"""The WebNN cases of web-platform-tests, read from a folder of JSON files."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nnapi import MLContext, MLGraphBuilder, MLOperand
from nnapi._conform.case import Case, GraphCase, Sketch
from nnapi._conform.judge import Expected
from nnapi._graph.data_types import FLOAT_TYPES, Array, numpy_type

Json = Mapping[str, Any]

_KEYS = {
    "conformance": ("name", "inputs", "operators", "expectedOutputs", "tolerance"),
    "validation": ("name", "inputs", "operator", "expected"),
}
_IRREGULAR_NAMES = {"isNaN": "is_nan"}
_BUFFER_TYPES = re.compile(r"(?:Big)?(\w+)Array")


def python_name(name: str) -> str:
    """The specification's name of an operator or option, in snake_case."""
    return _IRREGULAR_NAMES.get(name) or re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


def load_vectors(folder: Path) -> list[Case]:
    """Each conformance case as given and with its constants made inputs, then the validation."""
    graphs = conformance_cases(folder)
    return [*graphs, *variable_conformance_cases(folder), *validation_cases(folder)]


def conformance_cases(folder: Path) -> list[GraphCase]:
    return [_graph_case(name, record) for name, record in _defined_graphs(folder)]


def variable_conformance_cases(folder: Path) -> list[GraphCase]:
    """The cases that have constants, with inputs in their place."""
    return [
        _graph_case(name, record).with_variable_operands()
        for name, record in _defined_graphs(folder)
        if any(operand["constant"] for operand in record["inputs"].values())
    ]


def validation_cases(folder: Path) -> list["ValidationCase"]:
    return [
        ValidationCase(python_name(record["operator"]["name"]), name, record)
        for name, record in _records(folder / "validation")
    ]


def _records(folder: Path) -> Iterator[tuple[str, Json]]:
    paths = sorted(folder.glob("*.json"))
    if not paths:
        raise ValueError(f"{folder} has no JSON files of test vectors")
    for path in paths:
        try:
            records = json.loads(path.read_bytes())["cases"]
            if missing := {key for it in records for key in _KEYS[folder.name] if key not in it}:
                raise KeyError(*sorted(missing))
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(f"{path} is not a file of test vectors: {error!r}") from None
        yield from ((f"{folder.name}/{path.stem}: {it['name']}", it) for it in records)


def _defined_graphs(folder: Path) -> Iterator[tuple[str, Json]]:
    """Leaves out results that the specification does not define, but not browsers' 4-bit ones."""
    for name, record in _records(folder / "conformance"):
        if "extension" in record or "implementationDefined" not in record:
            yield name, record


def _graph_case(name: str, record: Json) -> GraphCase:
    calls = record["operators"]
    operator = python_name(calls[0]["name"]) if len(calls) == 1 else "subgraph"
    return GraphCase(operator, name, partial(_draw, record), lambda *_: _expected(record))


def _draw(record: Json, sketch: Sketch) -> dict[str, MLOperand]:
    operands = {}
    for name, tensor in record["inputs"].items():
        add = sketch.weight if tensor["constant"] else sketch.variable
        data_type = tensor["dataType"]
        with np.errstate(over="ignore"):
            operands[name] = add(
                _elements(tensor).astype(numpy_type(data_type), order="C"), data_type
            )
    for call in record["operators"]:
        operands.update(zip(call["outputs"], _call(sketch, call, operands), strict=True))
    return {name: operands[name] for name in record["expectedOutputs"]}


def _expected(record: Json) -> dict[str, Expected]:
    metric, tolerance = record["tolerance"]["metric"], record["tolerance"]["value"]
    return {
        name: Expected(numpy_type(tensor["dataType"]), _elements(tensor), metric, tolerance)
        for name, tensor in record["expectedOutputs"].items()
    }


def _elements(tensor: Json) -> Array:
    data_type, data = tensor["dataType"], tensor["data"]
    parse, dtype = (float, "float64") if data_type in FLOAT_TYPES else (int, numpy_type(data_type))
    if isinstance(data, list):
        return np.array([parse(element) for element in data], dtype).reshape(tensor["shape"])
    return np.broadcast_to(np.array(parse(data), dtype), tensor["shape"])


def _call(
    builder: MLGraphBuilder, call: Json, operands: Mapping[str, MLOperand]
) -> list[MLOperand]:
    arguments = _argument(call["arguments"], operands)
    if call["name"] == "input":
        name, descriptor = arguments
        return [_input(builder, name, descriptor)]
    if call["name"] == "constant":
        descriptor, buffer = arguments
        return [builder.constant(buffer, descriptor["dataType"], shape=descriptor["shape"])]
    options = {python_name(key): _argument(it, operands) for key, it in call["options"].items()}
    result = getattr(builder, python_name(call["name"]))(*arguments, **options)
    return [result] if isinstance(result, MLOperand) else list(result)


def _input(builder: MLGraphBuilder, name: str, descriptor: Json) -> MLOperand:
    return builder.input(name, descriptor["shape"], descriptor["dataType"])


def _argument(item: Any, operands: Mapping[str, MLOperand]) -> Any:
    match item:
        case list():
            return [_argument(element, operands) for element in item]
        case {"operand": name}:
            return operands[name]
        case {"number": text}:
            return float(text)
        case {"buffer": kind, "byteLength": length}:
            typed = _BUFFER_TYPES.fullmatch(kind)
            return np.frombuffer(bytes(length), typed[1].lower()) if typed else bytes(length)
    return item


@dataclass(frozen=True)
class ValidationCase:
    """One call of the builder, which must give certain outputs or a `TypeError`."""

    operator: str
    name: str
    record: Json

    def applies_to(self, context: MLContext) -> bool:
        assumed = self.record.get("assumes", {}).get("maxTensorByteLength")
        return assumed is None or assumed == context.op_support_limits()["max_tensor_byte_length"]

    def failure(self, context: MLContext) -> str | None:
        builder, expected = MLGraphBuilder(context), self.record["expected"]
        try:
            inputs = {name: _input(builder, name, it) for name, it in self.record["inputs"].items()}
        except TypeError as error:
            return f"an input was refused: {error}"
        try:
            outputs = _call(builder, self.record["operator"], inputs)
        except TypeError as error:
            if "error" not in expected:
                return f"the call was refused: {error}"
            label = expected.get("messageContains", "")
            return None if label in str(error) else f"the message lacks {label}: {error}"
        found = [{"dataType": it.data_type, "shape": list(it.shape)} for it in outputs]
        wanted = expected.get("outputs", "a TypeError")
        return None if found == wanted else f"expected {wanted}, got {found}"
