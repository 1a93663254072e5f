"""One attempt to import a stage."""

import math
from collections.abc import Callable, Hashable
from dataclasses import replace

import numpy as np

from nnapi._errors import NotSupportedError
from nnapi._graph.graph import Graph, Value
from nnapi._onnx.body import Body, OnnxNode, live_body
from nnapi._onnx.emitter import NeedsValueError
from nnapi._onnx.importer import BetweenStagesError, Importer, Item, MisfitError
from nnapi._onnx.operand import Operand, own
from nnapi._onnx.padding import PaddingEmitter
from nnapi._onnx.padding.caches import WITH_ROOM, is_grown, new_rows
from nnapi._onnx.size_arithmetic import INTEGERS, MOST_SIZES
from nnapi._onnx.sizes import has_no_elements, varies
from nnapi._onnx.stages.keys import Keys, Slot
from nnapi._onnx.stages.stage import Cut, Output, Result, Stage, Weight
from nnapi._onnx.stages.values import Datum, Values
from nnapi._onnx.support import beyond_limits
from nnapi._onnx.tensor import Tensor, TensorSequence

# Operators that shapes are put together with. A value that follows from small inputs by these
# alone is worked out from those inputs, and needs no stage of its own.
_SHAPE_OPERATORS = ("add", "cast", "concat", "gather", "mul", "neg", "reshape", "slice", "sub")
_MOST_IN_PLACE = 2**27  # bytes, which any GPU can bind at once


class _Scope(dict[str, Item]):
    """It makes an input's tensor on first use, so that a stage is keyed on only what it reads."""

    def __init__(self, values: Values, make: Callable[[str], Item]) -> None:
        self._values, self._make = values, make

    def __missing__(self, name: str) -> Item:
        self[name] = self._make(name)
        return self[name]

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or name in self._values


class StageDraft:
    """After `walk`, either `wanted` names inputs to try again with, or `finish` gives the stage."""

    def __init__(
        self,
        body: Body,
        values: Values,
        keys: Keys,
        emitter: PaddingEmitter,
        capacity: Callable[[int], int] = int,
    ) -> None:
        self.inputs: dict[str, Item] = {}
        self.slots: list[list[Slot]] = []  # for each unknown, all the places that give it
        self.wanted: set[str] = set()  # inputs whose values are needed
        self.cuts: list[Cut] = []
        self._body, self._values, self._keys, self._b = body, values, keys, emitter
        self._capacity = capacity
        self._scope = _Scope(values, self._input)
        self._unknowns: dict[Hashable, tuple[int, list[Slot]]] = {}
        self._later: list[OnnxNode] = []  # what waits, and what follows from constants alone
        self._missing: set[str] = set()
        self._outputs: dict[str, Value] = {}

    def walk(self) -> None:
        b, body, importer = self._b, self._body, Importer(self._b)
        self._scope.update(body.constants)
        weights = (
            name for name, it in self._values.items() if isinstance(it, Datum) and it.constant
        )
        constant = {*body.constants, *weights}
        for node in body.nodes:
            reads, checks = list(node.reads()), len(b.index_uses)
            if self._missing.isdisjoint(reads):
                try:
                    importer.add(node, self._scope)
                except (BetweenStagesError, NeedsValueError) as obstacle:
                    del b.index_uses[checks:]
                    is_step = self._note(node, obstacle, importer.definitions.get(node))
                else:
                    if constant.issuperset(reads):  # so that no run computes it to pass it on
                        constant.update(node.outputs)
                        self._later.append(node)
                    continue
            else:
                is_step = False
            self._missing.update(filter(None, node.outputs))
            self._later += [] if is_step else [node]
        if importer.refusals:
            raise importer.refusals.error()

    def finish(self, rests: dict[tuple[OnnxNode, ...], Body], *, is_model: bool) -> Stage:
        """Stages that leave the same nodes share them, by way of `rests`.

        A stage that is the whole model computes every output, even one that is known.
        """
        b, body, rest = self._b, self._body, None
        if any(not self._missing.isdisjoint(it.outputs) for it in self._later):
            later = tuple(self._later)
            if (rest := rests.get(later)) is None:
                rest = rests[later] = live_body((), body.constants, later, body.outputs)
        needed = [name for it in self.cuts if it.is_step for name in it.node.reads()]
        needed += rest.captures if rest else body.outputs
        b.node = OnnxNode("Identity", "", (), ())
        if absent := [it for it in needed if it not in self._scope and it not in self._missing]:
            raise MisfitError(f"nothing computes the output {absent[0]!r}")
        results = {
            name: self._result(name, is_model and not self.cuts)
            for name in needed
            if name not in self._missing
        }
        bounds = [
            (replace(bound, tensor=self._checked_name(indices)), indices.shape)
            for indices, bound in b.index_uses
        ]
        graph = b.recorder.graph(self._outputs)
        if self._keys.in_place and is_model and not self.cuts:
            in_place = self._in_place(graph)
            if self._keys.gives_new_rows and in_place.keys() == self._keys.carry.keys():
                for name, it in new_rows(b, [graph.outputs[it] for it in in_place]).items():
                    self._add_output(name, own(it))
                graph = b.recorder.graph(self._outputs)
            graph = replace(graph, in_place=in_place)
        if problems := beyond_limits(graph, b.pool.limits):
            raise NotSupportedError(
                "\n  ".join(["the model is beyond the device's limits:", *problems])
            )
        checked = {bound.tensor for bound, _ in bounds}
        tensors = {name: it for name, it in self._scope.items() if isinstance(it, Tensor)}
        moved = [it for name, it in tensors.items() if name in self.inputs or name in results]
        return Stage(
            graph,
            {name: it.shape for name, it in self.inputs.items() if isinstance(it, Tensor)},
            results,
            {
                name: value
                for name, it in tensors.items()
                if (value := own(it.operand).value if it.operand else it.constant)
            },
            tuple(self.cuts),
            rest,
            tuple(bounds),
            {name: it for name, it in b.tables.items() if name in graph.inputs or name in checked},
            b.unknowns,
            tuple(slots[0] for slots in self.slots),
            b.work + sum(math.prod(it.shape) for it in moved if it.operand),
            b.narrows_float64,
            b.is_costly,
        )

    def _in_place(self, graph: Graph) -> dict[str, str]:
        """The caches that grow into their own next value, and that the graph reads only so."""
        return {
            output: WITH_ROOM + name
            for output, name in self._keys.carry.items()
            if (value := graph.outputs.get(output)) in self._b.grown_from
            and self._b.grown_from[value][0] == name
            and name not in graph.inputs
            and value.nbytes <= _MOST_IN_PLACE
        }

    def _input(self, name: str) -> Item:
        value = self._values[name]
        if isinstance(value, Datum):
            self.inputs[name] = value.constant or self._tensor(name, value)
        else:
            self.inputs[name] = value and TensorSequence(None)
        return self.inputs[name]

    def _tensor(self, name: str, value: Datum) -> Tensor:
        numbers = [self._size(*it) for it in self._keys.numbers(name, value)]
        shape, elements = numbers[: len(value.shape)], numbers[len(value.shape) :]
        if elements:
            return Tensor.of_sizes(np.array(elements, object).reshape(shape), value.data_type)
        if has_no_elements(shape):
            return Tensor.known(np.zeros(shape, value.data_type))
        if self._keys.decides(name, value):
            return Tensor.known(value.read().copy())
        operand = self._b.input(name, shape, value.data_type)
        if name in self._keys.carry.values():
            self._b.caches[operand] = name
        return Tensor.computed(operand, value.data_type)

    def _size(self, slot: Slot, number: int, token: Hashable | None) -> int:
        if token is None:
            return int(number)
        if token not in self._unknowns:
            self.slots.append([])
            size = self._b.unknowns.add(int(number), self._capacity(number))
            self._unknowns[token] = size, self.slots[-1]
        size, slots = self._unknowns[token]
        slots.append(slot)
        return size

    def _note(self, node: OnnxNode, obstacle: Exception, definition: Body | None) -> bool:
        """Record why the node is left out. Gives whether it runs between the stages."""
        b, cause = self._b, self._b.node
        if isinstance(obstacle, NeedsValueError):
            if not b.is_whole and (names := self._decided_by(obstacle.operand)):
                self.wanted.update(names)
                return False
            reason, operands = "takes its shape from a computed value", [obstacle.operand]
            is_step = cause is not node
        else:
            assert isinstance(obstacle, BetweenStagesError)
            reason, is_step = str(obstacle), True
            operands = [own(it.operand) for it in obstacle.inputs if it.operand]
        named = {str(at): it.value for at, it in enumerate(operands)}
        sources = b.recorder.graph(named).inputs if b.is_whole and not self.cuts else {}
        self.cuts.append(Cut(node, is_step, definition, cause, reason, sources))
        return is_step

    def _decided_by(self, operand: Operand) -> list[str]:
        """The inputs to take the values of, if the operand is one or is put together from some."""
        names = {it: name for name, it in self._b.recorder.inputs.items() if name in self.inputs}
        if operand.value in names:
            return [names[operand.value]]
        found, pending, seen = [], [operand], set()
        while pending:
            seen.add(operand := pending.pop())
            op, sources = operand.made_by or ("", {})
            is_sizes = operand.data_type in INTEGERS and operand.value.size <= MOST_SIZES
            if not is_sizes or varies(*operand.shape) or op not in ("", *_SHAPE_OPERATORS):
                return []
            found += [names[operand.value]] if operand.value in names else []
            pending += set(sources.values()) - seen
        return found

    def _result(self, name: str, is_forced: bool) -> Result:
        if name in self._values and not is_forced and name not in self._body.constants:
            return name
        return self._described(name, self._scope[name], is_forced)

    def _described(self, name: str, item: Item, is_forced: bool = False) -> Result:
        if not is_forced and (same := [key for key, it in self.inputs.items() if it is item]):
            return same[0]
        if isinstance(item, TensorSequence):
            items = enumerate(item.items or ())
            return TensorSequence(tuple(self._described(f"{name}[{at}]", it) for at, it in items))
        if item is None:
            return None
        if item.is_empty or (item.operand is None and not is_forced):
            return Weight(item) if item in self._body.constants.values() else item
        self._b.node = OnnxNode("Identity", f"Identity {name}", (), ())
        self._add_output(name, operand := own(self._b.operand(item)))
        return Output(name, item.shape, item.data_type, is_grown(self._b, operand))

    def _checked_name(self, indices: Operand) -> str:
        for name, value in self._b.recorder.inputs.items():
            if value is indices.value:
                return name
        name = f"nnapi:indices {len(self._outputs)}"
        self._add_output(name, indices)
        return name

    def _add_output(self, name: str, operand: Operand) -> None:
        value = operand.value
        if value.constant or value in self._b.recorder.inputs.values():
            value = own(self._b.identity(Operand(self._b, value))).value
        self._outputs[name] = value
