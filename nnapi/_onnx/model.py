"""`load_onnx` and the model that it gives."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from nnapi._api.backend_choice import create_context
from nnapi._api.context import MLContext
from nnapi._api.graph import MLGraph
from nnapi._api.tensor import MLTensor
from nnapi._graph.data_types import Array
from nnapi._graph.operators.arguments import convert
from nnapi._onnx.carry import checked_carry
from nnapi._onnx.signature import TensorSpec
from nnapi._onnx.source import ModelSource, Source
from nnapi._onnx.stages.runner import SEED, Runner
from nnapi._onnx.stages.trace import Step
from nnapi._onnx.stages.values import Datum
from nnapi._onnx.stream import Stream
from nnapi._onnx.translator import Translator
from nnapi._onnx.usual_loop import UsualLoop


def load_onnx(source: Source, context: MLContext | None = None) -> "OnnxModel":
    """Read a model, by default for a new context.

    The source is a path, `hf://OWNER/REPO/FILE`, the bytes of a file, an `onnx.ModelProto`, or what
    `torch.onnx.export` returns.
    """
    return OnnxModel(source, context)


class OnnxModel:
    """Made by `load_onnx`. It builds its graphs on first use.

    Any thread may use it. It pickles as its source and the options of its context.
    """

    def __init__(self, source: Source, context: MLContext | None = None) -> None:
        if context is not None and not isinstance(context, MLContext):
            raise TypeError(f"expected an MLContext, got {type(context).__name__}")
        self._source = ModelSource.find(source)
        self._translator = Translator(self._source)
        self._context = context = context or create_context()
        self._translator.pool.limits = context._limits
        self._runner = Runner(self._translator, context)
        self._loop = UsualLoop(self._runner) if self._runner.carry else None
        self._overriding: dict[frozenset[str], Runner] = {}  # by the initializers that are fed
        self._streaming: dict[frozenset[tuple[str, str]], Runner] = {}  # by what is carried

    @property
    def context(self) -> MLContext:
        return self._context

    @property
    def inputs(self) -> dict[str, TensorSpec]:
        """The `shape` and `data_type` of each input that must be given, as the file declares."""
        return dict(self._translator.inputs)

    @property
    def outputs(self) -> dict[str, TensorSpec]:
        return dict(self._translator.outputs)

    def run(self, inputs: Mapping[str, Any], *, seed: int | None = None) -> dict[str, Array]:
        """Compute every output, from an array for every input. A seed fixes any random numbers."""
        runner = self._runner_for(inputs)
        run = self._loop.run if self._loop and runner is self._runner else runner.run
        outputs = run(runner.translator.checked(inputs), convert("seed", SEED, seed))
        runner.device.release_dropped()
        return outputs

    def stream(self, carry: Mapping[str, str] | None = None, capacity: int | None = None) -> Stream:
        """Runs whose `carry`, `{output name: input name}`, stays on the device between them.

        By default `present*` feeds `past*`. A step that makes a cache longer than `capacity` fails.
        """
        carry = checked_carry(carry, self._translator.inputs, self._translator.outputs)
        runner = Runner(self._translator, self._context, carry=carry)
        return Stream(self._streaming.setdefault(frozenset(carry.items()), runner), capacity)

    def graph(self, shapes: Mapping[str, Iterable[int]] | None = None) -> MLGraph:
        """The one graph for these input shapes. Named sizes carry over to the inputs left out.

        It holds each type in one of WebNN's, leaves out the tensors that are empty, and clamps
        indices as WebNN does.
        """
        return self._runner.whole_graph(
            self._translator.described({} if shapes is None else shapes)
        )

    def __repr__(self) -> str:
        return f"<OnnxModel {self._source.name!r} on {self.context.backend}>"

    def __reduce__(self) -> tuple[Any, ...]:
        chosen = self.context._options
        options = {field.name: getattr(chosen, field.name) for field in fields(chosen)}
        own_device = options.pop("device") is not None  # which cannot travel
        backend = self.context.backend if own_device else self.context._requested_backend
        return _reload, (self._source.portable, backend, options)

    @property
    def _path(self) -> Path:
        return self._source.path

    def _run_resident(self, inputs: Mapping[str, MLTensor]) -> dict[str, Array]:
        """As `run`, from readable tensors on the device that are known to fit."""
        return self._runner.run(
            {name: Datum(it.shape, it.data_type, resident=it) for name, it in inputs.items()}
        )

    def _trace(
        self, inputs: Mapping[str, Any], *, pads: bool = False, context: MLContext | None = None
    ) -> tuple[dict[str, Array], list[Step]]:
        """The outputs and the steps of a run with the seed 0, on the model's context or another.

        Unless it `pads` as the model's own runs do, every tensor has its true shape.
        """
        runner, steps = self._runner_for(inputs), list[Step]()
        if context or not pads:
            runner = Runner(runner.translator, context or self._context, pads=pads)
        return runner.run(runner.translator.checked(inputs), 0, steps), steps

    def _runner_for(self, inputs: Mapping[str, Any]) -> Runner:
        overridable = self._translator.overridable
        if not overridable or not isinstance(inputs, Mapping) or overridable.isdisjoint(inputs):
            return self._runner
        if (names := overridable.intersection(inputs)) not in self._overriding:
            self._overriding[names] = Runner(self._translator.overriding(names), self._context)
        return self._overriding[names]


def _reload(source: str | bytes, backend: str, options: Mapping[str, Any]) -> OnnxModel:
    """Pickles name this function, so it keeps its module and its parameters."""
    return load_onnx(source, create_context(backend, **options))
