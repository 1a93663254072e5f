"""A stream's steady state: one stage, step after step, with the state bound to it once.

A step then costs the host nothing for each carried tensor, of which a decoder has dozens.
"""

import operator
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import NamedTuple, TypeVar

from nnapi._api.binding import Binding
from nnapi._api.corners import read_corners, write_corners
from nnapi._api.graph import MLGraph
from nnapi._graph.data_types import Array, Shape
from nnapi._onnx.padding.caches import NEW_POSITIONS, NEW_ROWS, WITH_ROOM
from nnapi._onnx.sizes import Size, evaluated, polynomial_of
from nnapi._onnx.stages.device import Device, StageRun
from nnapi._onnx.stages.runner import Runner, Start
from nnapi._onnx.stages.stage import Output, Stage
from nnapi._onnx.stages.values import Datum, RunValue

T = TypeVar("T")


class Carried(NamedTuple):
    input: str  # the graph's name for it
    output: Output


def carried_by(stage: Stage, carry: Mapping[str, str]) -> dict[str, Carried] | None:
    """By the model's input names, if the graph can take each carried output back as it is."""
    graph, found = stage.graph, {}
    checked = {bound.tensor for bound, _ in stage.bounds}
    for output, name in carry.items():
        result = stage.results.get(output)
        inputs = [it for it in (name, WITH_ROOM + name) if it in graph.inputs]
        if not isinstance(result, Output) or len(inputs) != 1 or checked & {name, output}:
            return None
        has_its_padding = result.is_zero_padded or inputs == [name]
        if graph.inputs[inputs[0]].shape != graph.outputs[output].shape or not has_its_padding:
            return None
        found[name] = Carried(inputs[0], result)
    return None if stage.cuts else found


def steady_for(runner: Runner, start: Start, last: "Steady | None") -> "Steady | None":
    """For the stage that a run starts with, if that can have one. It may be the last one."""
    stage = start.entry.stage
    if last and last.stage is stage:
        return last
    carried = None if start.root.keys.deciding else carried_by(stage, runner.carry)
    if not carried or not (graph := runner.compiled(start.entry)):
        return None
    runner.translator.check_outputs(stage.results.values())
    return Steady(runner.device, stage, graph, carried)


class Sizes(NamedTuple):
    """Of one step. Of the carried tensors whose shapes are always alike, one stands for all."""

    unknowns: list[int]
    atoms: list[int]
    before: Mapping[str, Shape]
    after: Mapping[str, Shape]


class Steady:
    """It has its own tensors. Those that are not updated in place take turns with a second set."""

    def __init__(
        self, device: Device, stage: Stage, graph: MLGraph, carried: Mapping[str, Carried]
    ) -> None:
        self.stage, self._device, self._carried = stage, device, carried
        source = stage.graph
        first = {name: device.tensor(source.inputs[it.input]) for name, it in carried.items()}
        second = first | {
            name: device.tensor(source.inputs[it.input])
            for name, it in carried.items()
            if it.output.name not in source.in_place
        }
        self._tensors = [first] if first == second else [first, second]  # the state is in the first
        self._bindings = [
            Binding(
                graph,
                {it.input: old[name] for name, it in carried.items()},
                {it.output.name: new[name] for name, it in carried.items()},
            )
            for old, new in zip(self._tensors, reversed(self._tensors), strict=True)
        ]
        inputs = {it.input for it in carried.values()}
        outputs = {it.output.name for it in carried.values()}
        new_rows = {
            name: Output(name, it.shape, it.data_type)
            for name in (NEW_ROWS, NEW_POSITIONS)
            if (it := source.outputs.get(name))
        }
        self._host_side = replace(
            stage,
            graph=replace(source, inputs=_without(source.inputs, inputs)),
            results=_without(stage.results, outputs) | new_rows,
        )
        firsts: dict[Hashable, str] = {}
        self._like = {
            name: firsts.setdefault((_form(stage.shapes[name]), _form(it.output.shape)), name)
            for name, it in carried.items()
        }
        self._input_shapes = {
            name: it for name, it in stage.shapes.items() if self._like.get(name, name) == name
        }
        self._output_shapes = {name: carried[name].output.shape for name in firsts.values()}
        self._last = Sizes([], [], {}, {})

    def first_sizes(self, values: Mapping[str, Datum]) -> Sizes | None:
        """For inputs that are known to suit the stage."""
        return self._sizes({name: it.shape for name, it in values.items()})

    def next_sizes(self, given: Mapping[str, Datum]) -> Sizes | None:
        """None if the step may be better off with another stage, or cannot have this one.

        Padding is worth keeping only while the sizes grow into it.
        """
        shapes = {name: it.shape for name, it in given.items()}
        sizes, last = self._sizes({**shapes, **self._last.after}), self._last.unknowns
        if (
            sizes
            and last
            and (sizes.unknowns == last or any(map(operator.lt, sizes.unknowns, last)))
        ):
            return None
        return sizes

    def adopt(self, state: Mapping[str, Datum]) -> None:
        """Copy the state in. Each datum keeps its value, even if it is in these tensors."""
        self._device.fill([(state[name], it) for name, it in self._tensors[0].items()])

    def overwrite(self, state: Mapping[str, Datum]) -> None:
        """As `adopt`, from host arrays of the same `shapes`."""
        tensors = self._tensors[0].items()
        arrays = [(it, state[name].read().astype(it.data_type, copy=False)) for name, it in tensors]
        write_corners(self._device.context, arrays)

    def run(self, given: Mapping[str, Datum], sizes: Sizes) -> dict[str, RunValue]:
        """The outputs that are not carried. A failure may spoil the state's padding."""
        run = StageRun(self._host_side, sizes.atoms, given)
        run.check_inputs()
        run.finish(self._bindings[0].compute(run.host_inputs()))
        return run.results()

    def advance(self, sizes: Sizes) -> None:
        """Make the step that has just run the state."""
        self._last = sizes
        self._tensors.reverse()
        self._bindings.reverse()

    def shapes(self) -> dict[str, Shape]:
        return {name: self._last.after[like] for name, like in self._like.items()}

    def read(self) -> dict[str, Array]:
        """The state, by the model's output names."""
        pairs = [(self._tensors[0][name], shape) for name, shape in self.shapes().items()]
        names = [it.output.name for it in self._carried.values()]
        return dict(zip(names, read_corners(self._device.context, pairs), strict=True))

    def state(self) -> dict[str, Datum]:
        return {
            name: Datum(
                self._last.after[self._like[name]],
                it.output.data_type,
                resident=self._tensors[0][name],
                is_zero_padded=it.output.is_zero_padded,
            )
            for name, it in self._carried.items()
        }

    def _sizes(self, shapes: Mapping[str, Shape]) -> Sizes | None:
        if any(len(shapes[name]) != len(it) for name, it in self._input_shapes.items()):
            return None
        unknowns = [
            int(shapes[self._like.get(name, name)][axis]) for name, axis in self.stage.slots
        ]
        atoms = self.stage.unknowns.admit(unknowns)
        if atoms is None:
            return None
        if any(shapes[name] != _evaluated(it, atoms) for name, it in self._input_shapes.items()):
            return None
        after = {name: _evaluated(it, atoms) for name, it in self._output_shapes.items()}
        is_empty = any(0 in it for it in after.values())
        return None if is_empty else Sizes(unknowns, atoms, shapes, after)


def _without(items: Mapping[str, T], names: set[str]) -> dict[str, T]:
    return {name: it for name, it in items.items() if name not in names}


def _form(shape: Shape) -> Hashable:
    return tuple(map(polynomial_of, shape))


def _evaluated(shape: Shape, atoms: list[int]) -> Shape:
    return tuple([evaluated(it.polynomial, atoms) if isinstance(it, Size) else it for it in shape])
