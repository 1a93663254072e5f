"""What the fusing passes share: who reads each buffer, and how two steps' indices line up."""

from collections import defaultdict
from dataclasses import replace

from nnapi._compiler.program import Map, Program, Step
from nnapi._compiler.view import Buffer, View, inverse_permutation
from nnapi._graph.graph import Node


class Fusion:
    """A program in which a step can be merged into the one map that reads its result."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._outputs = set(program.outputs.values())
        self._readers: defaultdict[Buffer, set[int]] = defaultdict(set)
        self.steps: list[Step | None] = list(program.steps)
        self._merged_into = list(range(len(self.steps)))
        for position, step in enumerate(program.steps):
            for view in step.inputs:
                self._readers[view.buffer].add(position)

    def sole_reader(self, step: Step) -> tuple[int, Map, View] | None:
        """The position, map and view that alone read the step's result, each element once."""
        buffer = step.output.buffer
        readers = self._readers[buffer]
        if len(readers) != 1 or buffer in self._outputs or step.output.size != buffer.size:
            return None
        (position,) = readers
        reader = self.steps[position]
        if not isinstance(reader, Map):
            return None
        views = [view for view in reader.inputs if view.buffer is buffer]
        if len(views) != 1 or not covers_once(views[0]):
            return None
        return position, reader, views[0]

    def merge(self, earlier: int, later: int, merged: Step) -> None:
        """Run the merged step in the later one's place, when all its inputs are ready."""
        for position in (earlier, later):
            step = self.steps[position]
            assert step is not None
            for view in step.inputs:
                self._readers[view.buffer].discard(position)
        for view in merged.inputs:
            self._readers[view.buffer].add(later)
        self.steps[earlier], self.steps[later] = None, merged
        self._merged_into[earlier] = later

    def result(self) -> Program:
        """Each step gets its nodes only now, since listing them at each merge is quadratic."""
        homes = self._merged_into
        for position in reversed(range(len(homes))):
            homes[position] = homes[homes[position]]
        nodes: defaultdict[int, list[Node]] = defaultdict(list)
        for home, part in zip(homes, self._program.steps, strict=True):
            nodes[home] += part.nodes
        steps = [
            step if step is original else replace(step, nodes=tuple(dict.fromkeys(nodes[position])))
            for position, (step, original) in enumerate(
                zip(self.steps, self._program.steps, strict=True)
            )
            if step
        ]
        return replace(self._program, steps=tuple(steps))


def covers_once(view: View) -> bool:
    """Whether the view has each element of its buffer exactly once."""
    return view.permute(view.memory_order()).is_whole


def reindex(view: View, source: View, target: View) -> View | None:
    """Re-express a view that is indexed like `source` to be indexed like `target`.

    Those two each cover one and the same buffer once. None if strides cannot express it.
    """
    order = target.memory_order()
    reshaped = view.permute(source.memory_order()).reshape(target.permute(order).shape)
    return reshaped and reshaped.permute(inverse_permutation(order))
