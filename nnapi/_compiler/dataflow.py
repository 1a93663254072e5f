"""The one analysis that patterns and fusions share: who writes each buffer, and who reads it."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from nnapi._compiler.expression import Expression, narrow, unrounded
from nnapi._compiler.program import Map, Program, Step, Takes, is_basic
from nnapi._compiler.recipe import Recipe
from nnapi._compiler.view import Buffer, View, covers_once, reindex
from nnapi._graph.graph import Node


class Dataflow:
    """A program whose steps can be replaced. A step that loses its last reader goes with them."""

    def __init__(self, program: Program, takes: Takes = is_basic) -> None:
        self._program, self._takes = program, takes
        self._outputs = set(program.outputs.values())
        self._steps: list[Step | None] = list(program.steps)
        self._helpers: dict[int, list[int]] = {}  # positions that run just before another
        self._heirs = list(range(len(self._steps)))  # who does the work of each original step now
        self._writers: defaultdict[Buffer, list[int]] = defaultdict(list)
        self._readers: defaultdict[Buffer, set[int]] = defaultdict(set)
        self._positions: dict[Step, int] = {}
        self.cache: dict[Hashable, Any] = {}  # for what a pattern shares between steps
        for position, step in enumerate(program.steps):
            self._link(position, step)

    def steps(self, *, backwards: bool = False) -> Iterator[Step]:
        """The step in each of the program's places, as it is when its turn comes."""
        for position in range(len(self._heirs))[:: -1 if backwards else 1]:
            if step := self._steps[position]:
                yield step

    def producer(self, view: View) -> Step | None:
        """The one step that writes the view's buffer. A folded constant still has its map.

        An output has none, so that nothing is computed around a value that the caller sees.
        """
        buffer = view.buffer
        if isinstance(buffer.constant, Recipe):
            return buffer.constant.as_map(buffer)
        writers = self._writers.get(buffer, ())
        return self._steps[writers[0]] if len(writers) == 1 and not self.is_output(view) else None

    def readers(self, view: View) -> list[Step]:
        found = [self._steps[position] for position in sorted(self._readers[view.buffer])]
        return [step for step in found if step]

    def is_output(self, view: View) -> bool:
        return view.buffer in self._outputs

    def is_private(self, view: View) -> bool:
        """Whether one step reads the view's buffer, and nobody else."""
        return len(self._readers[view.buffer]) == 1 and not self.is_output(view)

    def sole_reader(self, step: Step) -> tuple[Map, View] | None:
        """The map and the view that alone read the step's result, each element once."""
        output = step.output
        if output.size != output.buffer.size or not self.is_private(output):
            return None
        (reader,) = self.readers(output)
        if not isinstance(reader, Map):
            return None
        views = [view for view in reader.inputs if view.buffer is output.buffer]
        return (reader, views[0]) if len(views) == 1 and covers_once(views[0]) else None

    def expand(self, view: View, *ops: str) -> Expression | None:
        """What loading the view gives, in terms of what the map that wrote it loads.

        Given `ops`, only if that map ends in one of them, apart from any rounding.
        """
        step = self.producer(view)
        if not isinstance(step, Map) or (ops and unrounded(step.expression).op not in ops):
            return None
        key = (step.expression, view)
        if key not in self.cache:
            moved = reindex(step.inputs, step.output, view)
            expression = None if moved is None else step.expression.with_views(moved.__getitem__)
            self.cache[key] = expression and narrow(expression, view.data_type)
        expanded: Expression | None = self.cache[key]
        return expanded

    def replace(self, old: Step, new: Step, helpers: Sequence[Step] = ()) -> bool:
        """Run the helpers and then the new step in the old one's place, if the backend can."""
        if not all(is_basic(step) or self._takes(step) for step in (*helpers, new)):
            return False
        position = self._positions[old]
        self._unlink(position, old)
        for helper in helpers:
            self._helpers.setdefault(position, []).append(len(self._steps))
            self._steps.append(None)
            self._link(len(self._steps) - 1, replace(helper, nodes=old.nodes))
        self._link(position, new)
        self._drop_unread(old, position)
        return True

    def result(self) -> Program:
        """Each step gets its nodes only now, since listing them at each merge is quadratic."""
        heirs, originals = self._heirs, self._program.steps
        for position in reversed(range(len(heirs))):
            heirs[position] = heirs[heirs[position]]
        nodes: defaultdict[int, list[Node]] = defaultdict(list)
        for heir, original in zip(heirs, originals, strict=True):
            nodes[heir] += original.nodes
        steps: list[Step | None] = []
        for position, original in enumerate(originals):
            steps += [self._steps[helper] for helper in self._helpers.get(position, ())]
            step = self._steps[position]
            if step and step is not original:
                step = replace(step, nodes=tuple(dict.fromkeys(nodes[position])))
            steps.append(step)
        return replace(self._program, steps=tuple([step for step in steps if step]))

    def _link(self, position: int, step: Step) -> None:
        self._steps[position], self._positions[step] = step, position
        self._writers[step.output.buffer].append(position)
        for view in step.inputs:
            self._readers[view.buffer].add(position)

    def _unlink(self, position: int, step: Step) -> None:
        self._steps[position] = None
        self._writers[step.output.buffer].remove(position)
        for view in step.inputs:
            self._readers[view.buffer].discard(position)

    def _drop_unread(self, removed: Step, heir: int) -> None:
        pending = [view.buffer for view in removed.inputs]
        while pending:
            buffer = pending.pop()
            if self._readers[buffer] or buffer in self._outputs:
                continue
            for position in self._writers[buffer].copy():
                step = self._steps[position]
                assert step is not None
                self._unlink(position, step)
                pending += [view.buffer for view in step.inputs]
                if position < len(self._heirs):
                    self._heirs[position] = heir
