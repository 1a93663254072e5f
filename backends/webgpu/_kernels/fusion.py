"""Finds attention in a program, and merges the three products that feed it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from nnapi._compiler.expression import apply, flatten, load, select
from nnapi._compiler.passes.fuse_epilogues import are_safe_factors
from nnapi._compiler.passes.fusion import covers_once, reindex
from nnapi._compiler.program import Attention, Epilogue, Map, MatMul, Program, Softmax, Step
from nnapi._compiler.view import View
from nnapi._graph.graph import Node
from nnapi.backends.webgpu._limits import Limits

S = TypeVar("S", bound=Step)


class _Producers:
    def __init__(self, program: Program) -> None:
        self._writers = {step.output.buffer: step for step in program.steps}
        self._reads = Counter(view.buffer for step in program.steps for view in step.inputs)
        self._reads.update(program.outputs.values())

    def only_for(self, view: View, kind: type[S]) -> S | None:
        """The step that writes all of the view's buffer, if nothing else reads it."""
        step = self._writers.get(view.buffer)
        is_private = self._reads[view.buffer] == 1
        return step if isinstance(step, kind) and step.output.is_whole and is_private else None


def fuse_attention(program: Program, limits: Limits) -> list[Step]:
    """Merged steps run in the place of the last of their parts, when all inputs are ready."""
    producers = _Producers(program)
    absorbed: set[Step] = set()
    steps: list[Step] = []
    for step in program.steps:
        found = _attention_ending_in(step, producers) if isinstance(step, MatMul) else None
        if found is None or not _suits(found[0], limits):
            steps.append(step)
            continue
        attention, parts = found
        if (scaling := producers.only_for(attention.keys, Map)) and (
            unscaled := _with_keys_from(scaling, attention, limits)
        ):
            attention, parts = unscaled, [*parts, scaling]
        absorbed.update(parts)
        steps.append(attention)
    return [step for step in steps if step not in absorbed]


def _attention_ending_in(
    mixing: MatMul, producers: _Producers
) -> tuple[Attention, list[Step]] | None:
    guard = producers.only_for(mixing.a, Map)
    if guard and not _replaces_nan_with_zero(guard):
        return None
    softmax = producers.only_for(guard.inputs[0] if guard else mixing.a, Softmax)
    scoring = softmax and producers.only_for(softmax.input, MatMul)
    if not softmax or not scoring or mixing.epilogue != Epilogue():
        return None
    shape, epilogue = scoring.output.shape, scoring.epilogue
    is_along_keys = softmax.input.is_whole and softmax.input.shape[1] == shape[3]
    if not (is_along_keys and mixing.a.is_whole and mixing.a.shape == shape):
        return None
    if epilogue.activation != "none" or (epilogue.bias and epilogue.residual):
        return None
    parts = [scoring, softmax, guard] if guard else [scoring, softmax]
    attention = Attention(
        output=mixing.output,
        queries=scoring.a,
        keys=scoring.b.permute((0, 1, 3, 2)),
        values=mixing.b,
        mask=epilogue.bias.broadcast(shape) if epilogue.bias else epilogue.residual,
        scale=epilogue.scale,
        zeroes_nan=guard is not None,
        nodes=_nodes_of([*parts, mixing]),
    )
    return attention, parts


def _replaces_nan_with_zero(step: Map) -> bool:
    """As PyTorch's exports do, for the rows in which every key is masked."""
    if len(step.inputs) != 1 or not step.inputs[0].is_whole:
        return False
    x = load(step.inputs[0])
    return step.instructions == flatten(select(apply("ne", x, x), 0, x))[1]


def _with_keys_from(scaling: Map, attention: Attention, limits: Limits) -> Attention | None:
    """Reading the keys from before a map that only moves them and multiplies them by a number."""
    if [each.op for each in scaling.instructions] != ["load", "literal", "mul"]:
        return None
    (source,), scale = scaling.inputs, attention.scale * scaling.instructions[1].value
    if source.data_type != "float32" or not covers_once(attention.keys):
        return None
    keys = reindex(source, scaling.output, attention.keys)
    if keys is None or not are_safe_factors(scale):
        return None
    result = replace(attention, keys=keys, scale=scale, nodes=_nodes_of([scaling, attention]))
    return result if _suits(result, limits) else None


def _nodes_of(steps: Sequence[Step]) -> tuple[Node, ...]:
    return tuple(dict.fromkeys(node for step in steps for node in step.nodes))


def _suits(step: Attention, limits: Limits) -> bool:
    views = (step.output, *step.inputs)
    is_narrow = max(step.queries.shape[3], step.values.shape[3]) <= 256
    return is_narrow and all(limits.can_bind(view) and view.strides[3] == 1 for view in views)
