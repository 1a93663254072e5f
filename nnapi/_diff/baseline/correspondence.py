"""Whether two models take the same inputs and give the same outputs, but for their precision."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nnapi._api.context import MLContext
from nnapi._api.graph import MLGraph
from nnapi._diff.baseline.matching import Matching
from nnapi._diff.subject import Subject, prepare
from nnapi._errors import OperationError
from nnapi._graph.graph import Value
from nnapi._onnx import OnnxModel


def prepare_both(
    model: OnnxModel | MLGraph,
    baseline: OnnxModel | MLGraph,
    sample: Mapping[str, Any],
    context: MLContext,
) -> tuple[Subject, Subject]:
    """The inputs are the baseline's, and are rounded where the model takes a narrower float."""
    problems = [
        problem
        for role, ours, theirs in (
            ("input", model.inputs, baseline.inputs),
            ("output", model.outputs, baseline.outputs),
        )
        for name in {**ours, **theirs}
        if (problem := _mismatch(f"{role} {name!r}", ours.get(name), theirs.get(name)))
    ]
    _refuse(problems)
    wide = prepare(baseline, sample, context)
    return prepare(model, rounded_for(model, wide.inputs), context), wide


def rounded_for(model: OnnxModel | MLGraph, inputs: Mapping[str, Any]) -> dict[str, Any]:
    floats = {name: it.data_type for name, it in model.inputs.items() if "float" in it.data_type}
    return {k: np.asarray(it, floats[k]) if k in floats else it for k, it in inputs.items()}


def check_outputs(subjects: tuple[Subject, Subject], matching: Matching) -> dict[str, Value]:
    """The baseline's outputs that have a match. Of a model with stages, those of every stage."""
    ours, theirs = (it.graph.outputs for it in subjects)
    if not any(it.stages for it in subjects):
        problems = (
            _mismatch(f"output {k!r}", ours[k], it) for k, it in theirs.items() if k in ours
        )
        _refuse(list(filter(None, problems)))
    if not (matched := {name: it for name, it in theirs.items() if it in matching.pairs}):
        _refuse(["none of the baseline's computed outputs has a match"])
    return matched


def _mismatch(tensor: str, ours: Any, theirs: Any) -> str | None:
    if ours is None or theirs is None:
        return f"only the {'baseline' if ours is None else 'model'} has the {tensor}"
    kinds = ["float" if "float" in it.data_type else it.data_type for it in (ours, theirs)]
    shapes_fit = (
        ours.shape is None
        or theirs.shape is None
        or (
            len(ours.shape) == len(theirs.shape)
            and all(
                a == b or not (isinstance(a, int) and isinstance(b, int))
                for a, b in zip(ours.shape, theirs.shape, strict=True)
            )
        )
    )
    if kinds[0] == kinds[1] and shapes_fit:
        return None
    here, there = (f"{it.data_type}{list(it.shape or ())}" for it in (ours, theirs))
    return f"the {tensor} is {here} in the model and {there} in the baseline"


def _refuse(problems: list[str]) -> None:
    if problems:
        more = f"; and {len(problems) - 6} more" if problems[6:] else ""
        listed = "; ".join(problems[:6])
        raise OperationError(f"the model and its baseline do not correspond: {listed}{more}")
