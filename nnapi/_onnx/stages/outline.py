"""The stages that a run would go through, found by importing them and running none."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from nnapi._errors import NotSupportedError
from nnapi._graph.data_types import Shape, numpy_type
from nnapi._onnx.body import Body, OnnxNode
from nnapi._onnx.importer import MisfitError
from nnapi._onnx.padding import PaddingEmitter
from nnapi._onnx.stages.device import StageRun
from nnapi._onnx.stages.keys import Keys
from nnapi._onnx.stages.segment import Segment
from nnapi._onnx.stages.stage import Cut, Stage
from nnapi._onnx.stages.values import Datum, RunValue, Values
from nnapi._onnx.stages.walk import Walk
from nnapi._onnx.translator import Translator


@dataclass
class Outline(Walk):
    """Every computed value is taken to be 1. Both branches are looked at, and each loop once."""

    translator: Translator
    extensions: tuple[str, ...]
    stages: list[Stage] = field(default_factory=list)
    deciding: set[str] = field(default_factory=set)  # the model's inputs whose values are keys
    refusals: list[NotSupportedError] = field(default_factory=list)
    misfit: MisfitError | None = None  # where the walk ended early

    def explore(self, shapes: Mapping[str, Shape]) -> None:
        inputs = {
            name: _ones(shapes[name], it.data_type) for name, it in self.translator.inputs.items()
        }
        root = replace(self.segment(self.translator.body), is_model=True)
        try:
            self.body(root, inputs)
        except NotSupportedError as refusal:
            self.refusals.append(refusal)
        except MisfitError as misfit:
            self.misfit = misfit
        self.deciding = root.keys.deciding

    def segment(self, body: Body, owner: Hashable = None) -> Segment:
        emitter = partial(PaddingEmitter, self.translator.pool, self.extensions, is_whole=False)
        return Segment(body, Keys(), emitter)

    def take(
        self, segment: Segment, values: Values, *, is_model: bool
    ) -> tuple[Stage, dict[str, RunValue]]:
        stage = segment.entry_for(values)[0].stage
        self.stages.append(stage)
        run = StageRun(stage, [], values)
        outputs = stage.graph.outputs.items()
        run.made |= {name: _ones(it.shape, numpy_type(it.data_type)) for name, it in outputs}
        return stage, run.results()

    def generator(self, node: OnnxNode) -> np.random.Generator:
        return np.random.default_rng(0)

    def step(self, cut: Cut, values: Values, repeated: dict[Hashable, list[RunValue]]) -> Values:
        node, once = cut.node, _ones((), "int64")
        if node.op == "Loop":
            inputs = ("nnapi:once", "", *node.inputs[2:])
            cut, values = (
                replace(cut, node=replace(node, inputs=inputs)),
                {**values, inputs[0]: once},
            )
        elif node.op == "If" and cut.cause is node:
            zero = {**values, node.inputs[0]: Datum.of(np.array(False))}
            with suppress(MisfitError):
                super().step(cut, zero, repeated)
            values = {**values, node.inputs[0]: once}
        return super().step(cut, values, repeated)


def _ones(shape: Shape, data_type: str) -> Datum:
    return Datum.of(np.broadcast_to(np.ones((), data_type), shape))
