"""The stages that have been built for one body, and how much padding a new one gets."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from nnapi._api.graph import MLGraph
from nnapi._errors import NotSupportedError
from nnapi._onnx.body import Body, OnnxNode
from nnapi._onnx.importer import MisfitError
from nnapi._onnx.padding import PaddingEmitter
from nnapi._onnx.sizes import evaluated, polynomial_of, varies
from nnapi._onnx.stages.draft import StageDraft
from nnapi._onnx.stages.keys import Keys, numbers_at
from nnapi._onnx.stages.stage import Stage
from nnapi._onnx.stages.values import Values
from nnapi._util.progress import status
from nnapi._util.rounding import ceil_div

GRAPHS_KEPT = 16  # for each body; twice as many if they are padded

# A padded graph serves while it wastes no more than this share of the work, beyond an allowance
# that is under a tenth of what a build would cost. A new one starts with half of each.
_WASTE = 0.2
_ALLOWANCE, _ALLOWANCE_FOR_NODE = 2**20, 2**16  # in elements
_LEAST_SLACK = 64  # that is tried; or else twice the largest size
_DECODER_PATIENCE = 4  # times the allowance and that slack, since its sizes are sure to change
_FREE_SLACK = 2**20  # where no size follows from the unknowns, as with the index of a loop


class _Slack(NamedTuple):
    """What is added to each unknown size. A cache and its mask may get more than new tokens do."""

    usual: int = 0
    for_cache: int = 0
    cache_length: int = 0  # an unknown that is at least this long counts as the cache's

    def capacity(self, size: int) -> int:
        """There are eight capacities from each power of two to the next."""
        least = size + max(self.usual, self.for_cache if size >= self.cache_length else 0)
        step = 2 ** max(least.bit_length() - 4, 0)
        return max(ceil_div(least, step) * step, 1)


_NO_SLACK = _Slack()


@dataclass(eq=False)
class Entry:
    stage: Stage
    key: Hashable
    compiled: MLGraph | None = None  # from its first run


@dataclass(eq=False)
class Segment:
    """A model, a branch, a loop's body, or what is left of one after a cut. It takes no locks."""

    body: Body
    keys: Keys
    new_emitter: Callable[[], PaddingEmitter]
    is_model: bool = False
    entries: OrderedDict[Entry, None] = field(default_factory=OrderedDict)  # the latest used last
    _rests: dict[tuple[OnnxNode, ...], Body] = field(default_factory=dict)

    def entry_for(self, values: Values) -> tuple[Entry, list[int]]:
        """A stage that is right for these inputs, and the values of its atoms."""
        key = self.keys.key(values)
        alike = [it for it in reversed(self.entries) if it.key == key]
        for entry in sorted(alike, key=lambda it: sum(it.stage.unknowns.capacities)):
            if (atoms := _suits(entry.stage, values, self._patience)) is not None:
                self.entries.move_to_end(entry)
                return entry, atoms
        with self.keys.forgetting_on_failure(), status("converting the model to WebNN"):
            stage = self._build(values)
        return self.keep(stage, self.keys.key(values)), stage.unknowns.values

    def find(self, key: Hashable) -> Entry | None:
        return next((it for it in self.entries if it.key == key), None)

    def keep(self, stage: Stage, key: Hashable) -> Entry:
        entry = Entry(stage, key)
        self.entries[entry] = None
        while len(self.entries) > GRAPHS_KEPT * (2 if stage.slots else 1):
            self.entries.popitem(last=False)  # freed once no caller holds it either
        return entry

    @property
    def _patience(self) -> int:
        return _DECODER_PATIENCE if self.keys.carry else 1

    def _build(self, values: Values) -> Stage:
        keys = self.keys
        keys.note_changes(values)
        like = self.find(keys.key(values))
        stage = self._settled(values, self._slack(like.stage, values) if like else _NO_SLACK)
        if not like and stage.slots and any(slack := self._slack(stage, values)):
            stage = self._settled(values, slack)
        keys.pads_shapes |= keys.pads_values and bool(stage.cuts)
        keys.note_changes(values)
        return stage

    def _slack(self, like: Stage, values: Values) -> _Slack:
        """The most that can be added to the unknowns, going by a stage of the same form."""
        sizes, carried = numbers_at(like.slots, values), self.keys.carry.values()
        if sizes and not varies(like.work):
            return _Slack(_FREE_SLACK)
        most = max(2 * max(sizes, default=0), _LEAST_SLACK * self._patience)

        def widest(slack_of: Callable[[int], _Slack], tolerated: float) -> _Slack:
            for halvings in range(most.bit_length()):
                slack = slack_of(most >> halvings)
                if _waste(like, sizes, [*map(slack.capacity, sizes)], self._patience) <= tolerated:
                    return slack
            return slack_of(0)

        slack = _NO_SLACK
        lengths = [it for (name, _), it in zip(like.slots, sizes, strict=True) if name in carried]
        if length := max(lengths, default=0):
            slack = widest(lambda it: _Slack(0, it, length), 0.25)
        return widest(lambda it: slack._replace(usual=it), 0.5)

    def _settled(self, values: Values, slack: _Slack) -> Stage:
        """Import until it is known which inputs decide, and which sizes must be exact."""
        keys = self.keys
        while True:
            draft = StageDraft(self.body, values, keys, self.new_emitter(), slack.capacity)
            try:
                draft.walk()
                stage = None if draft.wanted else draft.finish(self._rests, is_model=self.is_model)
            except (MisfitError, NotSupportedError):
                if not draft.slots:
                    raise
                return self._without_padding(values, draft)
            keys.reads.update(dict.fromkeys(draft.inputs))
            keys.deciding |= draft.wanted
            if stage and not stage.unknowns.pinned:
                return stage
            if stage:
                keys.exact.update(it for at in stage.unknowns.pinned for it in draft.slots[at])

    def _without_padding(self, values: Values, failed: StageDraft) -> Stage:
        """If that fails too, the inputs are at fault, and later ones may be padded again."""
        slots = [slot for group in failed.slots for slot in group]
        zeros = {it for it, size in zip(slots, numbers_at(slots, values), strict=True) if not size}
        known, added = (self.keys.exact_when_zero, zeros) if zeros else (self.keys.exact, {*slots})
        known |= added
        try:
            return self._settled(values, _NO_SLACK)
        except BaseException:
            known -= added
            raise


def _suits(stage: Stage, values: Values, patience: int) -> list[int] | None:
    if not stage.slots:
        return []
    sizes, most = numbers_at(stage.slots, values), stage.unknowns.capacities
    if (atoms := stage.unknowns.admit(sizes)) is None:
        return None
    is_tight = all(it <= _NO_SLACK.capacity(size) for it, size in zip(most, sizes, strict=True))
    return atoms if is_tight or _waste(stage, sizes, most, patience) <= 1 else None


def _waste(stage: Stage, sizes: Sequence[int], capacities: Sequence[int], patience: int) -> float:
    """As a fraction of what is tolerated."""
    work = polynomial_of(stage.work)
    needed, done = (evaluated(work, stage.unknowns.solve(it)) for it in (sizes, capacities))
    allowance = _ALLOWANCE + _ALLOWANCE_FOR_NODE * len(stage.graph.nodes)
    return (done - needed) / (_WASTE * max(needed, 0) + allowance * patience)
