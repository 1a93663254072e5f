"""Measures each layer of a narrow model against the baseline, and picks the few to keep wide."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nnapi._api.context import MLContext
from nnapi._api.graph import MLGraph
from nnapi._diff.baseline.correspondence import check_outputs, prepare_both
from nnapi._diff.baseline.matching import Matching, Pair
from nnapi._diff.baseline.mixed import run_alone, run_restored, run_with_each
from nnapi._diff.baseline.results import BaselineReport, Layer, Noise, OutputError, decibels
from nnapi._diff.examine import Progress
from nnapi._diff.float16 import LARGEST, MASKED
from nnapi._diff.store import Store
from nnapi._diff.trace import Trace, batches
from nnapi._graph.data_types import Array, integer_range
from nnapi._graph.graph import Node, Value
from nnapi._onnx import OnnxModel

_EXACT = 1e-11  # a ratio of noise that float32's own rounding gives
_MOST_TRIED = 256  # layers whose harm is measured, each by a run of the rest of the model
_MOST_KEPT = 8  # besides those that overflow
_GOOD_ENOUGH = 50  # dB
_LEAST_GAIN = 0.5  # in dB, for layers to be worth keeping


@dataclass
class _Tally:
    """A layer's figures over all sets of inputs."""

    label: str
    op: str
    position: int
    is_narrowed: bool
    weights: float | None
    local: Noise = field(default_factory=Noise)
    accumulated: Noise = field(default_factory=Noise)
    harm: dict[str, Noise] = field(default_factory=lambda: defaultdict(Noise))  # by output
    clipped: list[float] = field(default_factory=list)

    @property
    def harm_ratio(self) -> float | None:
        return _total(self.harm) if self.harm or self.local.ratio <= _EXACT else None


def compare_with_baseline(
    model: OnnxModel | MLGraph,
    baseline: OnnxModel | MLGraph,
    samples: Collection[Mapping[str, Any]],
    context: MLContext,
    limit: float,
    progress: Progress,
) -> BaselineReport:
    tallies: dict[str, _Tally] = {}
    errors: dict[str, Noise] = defaultdict(Noise)
    for sample in samples:
        name, matching, outputs = _matched(model, baseline, sample, context)
        _measure(matching, outputs, context, tallies, progress)
        for output, tensor in outputs.items():
            errors[output].add(matching.wide[tensor], _narrow_result(matching, tensor))
    ranked = sorted(
        tallies.items(),
        key=lambda it: (-(it[1].harm_ratio or 0), -it[1].local.ratio, it[1].position),
    )
    snr = decibels(_total({name: errors[name] for name in _decisive(errors)}))
    kept: tuple[str, ...] = ()
    restored_snr = None
    for labels in _candidates([it for _, it in ranked]) if snr < _GOOD_ENOUGH else ():
        restored: dict[str, Noise] = defaultdict(Noise)
        for done, sample in enumerate(samples):
            progress("baseline: with layers restored", done, len(samples))
            if len(samples) > 1:
                _, matching, outputs = _matched(model, baseline, sample, context)
            results = run_restored(matching, context, labels, set(outputs.values()))
            for output in _decisive(outputs):
                restored[output].add(matching.wide[outputs[output]], results[outputs[output]])
        if (gives := decibels(_total(restored))) > snr + _LEAST_GAIN:
            kept, restored_snr = labels, gives
            break
    return BaselineReport(
        model=name,
        matched=len(matching.pairs),
        tensors=matching.tensors,
        samples=len(samples),
        outputs={key: OutputError(it.snr, it.cosine, it.scaled) for key, it in errors.items()},
        snr=snr,
        worst=tuple(_layer(*it) for it in ranked),
        nodes_to_exclude=kept,
        restored_snr=restored_snr,
        max_output_error=limit,
    )


def _matched(
    model: OnnxModel | MLGraph,
    baseline: OnnxModel | MLGraph,
    sample: Mapping[str, Any],
    context: MLContext,
) -> tuple[str, Matching, dict[str, Value]]:
    """The baseline's name, the layers with their results in both traces, and the outputs."""
    subjects = prepare_both(model, baseline, sample, context)
    narrow, wide = (Trace(it.graph, it.feed) for it in subjects)
    matching = Matching(subjects, narrow, wide)
    outputs = check_outputs(subjects, matching)
    for trace in (narrow, wide):
        trace.record(context)
    return subjects[1].name, matching, outputs


def _measure(
    matching: Matching,
    outputs: Mapping[str, Value],
    context: MLContext,
    tallies: dict[str, _Tally],
    progress: Progress,
) -> None:
    wide, alone = matching.wide, Store[Value]()
    by_piece = {it.narrow: it for it in matching.pairs.values()}
    done = 0
    for batch in batches(by_piece):
        progress("baseline: each layer alone", done, len(by_piece))
        done += len(batch)
        pairs = [by_piece[it] for it in batch]
        for pair, result in zip(pairs, run_alone(matching, context, pairs), strict=True):
            if pair.name not in tallies:
                main, weights = pair.main, _weight_error(matching, pair)
                label = main.label or pair.name
                tallies[pair.name] = _Tally(
                    label, main.op, wide.positions[main], pair.is_narrowed, weights
                )
            tally, expected = tallies[pair.name], wide[pair.tensor]
            tally.local.add(expected, result)
            tally.accumulated.add(expected, _narrow_result(matching, pair.tensor))
            tally.clipped.append(max(_clipped(matching, pair), default=0.0))
            if tally.local.ratio > _EXACT:
                alone[pair.tensor] = result

    def tally_of(tensor: Value) -> _Tally:
        return tallies[matching.pairs[tensor].name]

    for tensor in sorted(alone, key=lambda it: -tally_of(it).local.ratio)[_MOST_TRIED:]:
        del alone[tensor]
    decisive = {name: outputs[name] for name in _decisive(outputs)}
    runs = run_with_each(matching, context, alone, set(decisive.values()))
    for done, (tensor, results) in enumerate(runs):
        progress("baseline: harm to the outputs", done, len(alone))
        for name, value in decisive.items():
            expected = wide[value]
            tally_of(tensor).harm[name].add(expected, results.get(value, expected))


def _narrow_result(matching: Matching, tensor: Value) -> Array:
    return matching.narrow[matching.pairs[tensor].narrow.outputs[0]]


def _decisive(outputs: Collection[str]) -> list[str]:
    """The outputs to rank by. A decoder's key-value cache would outweigh its logits."""
    return [name for name in outputs if not name.startswith("present")] or list(outputs)


def _total(errors: Mapping[str, Noise]) -> float:
    return sum(it.ratio for it in errors.values()) / max(len(errors), 1)


def _candidates(ranked: list[_Tally]) -> Iterator[tuple[str, ...]]:
    """Sets of layers to try keeping in float32, best guess first.

    If any layers overflow, it is those. Otherwise it is the fewest that do half of the harm. Errors
    can cancel, so that restoring those gains nothing; the next set is then the worst few.
    """
    narrowed = [it for it in ranked if it.is_narrowed and it.harm_ratio]
    if ruined := [it.label for it in narrowed if it.local.ratio == math.inf]:
        yield tuple(dict.fromkeys(ruined))
    elif narrowed:
        harms = np.cumsum([it.harm_ratio or 0 for it in narrowed])
        most = min(len(narrowed), _MOST_KEPT)
        for count in sorted({min(int(np.searchsorted(harms, harms[-1] / 2)) + 1, most), most}):
            yield tuple(dict.fromkeys(it.label for it in narrowed[:count]))


def _layer(tensor: str, it: _Tally) -> Layer:
    return Layer(
        label=it.label,
        op=it.op,
        tensor=tensor,
        position=it.position,
        harm=None if it.harm_ratio is None else decibels(it.harm_ratio),
        local=it.local.snr,
        accumulated=it.accumulated.snr,
        cosine=it.accumulated.cosine,
        clipped=float(np.mean(it.clipped)),
        weights=it.local.snr if it.op == "gather" and it.is_narrowed else it.weights,  # rows read
    )


def _weight_error(matching: Matching, pair: Pair) -> float | None:
    """Of the main node's largest constant operand, if the narrow layer has one like it."""

    def weights(trace: Trace, nodes: Collection[Node]) -> list[Value]:
        operands = (it for node in nodes if node.op == pair.main.op for it in node.inputs.values())
        return [it for it in operands if it not in trace.variable and "float" in it.data_type]

    theirs = max(weights(matching.wide, [pair.main]), key=lambda it: it.size, default=None)
    if theirs is None or theirs.rank < 2:
        return None
    ours = (it for it in weights(matching.narrow, pair.narrow.nodes) if it.shape == theirs.shape)
    return next((Noise().add(matching.wide[theirs], matching.narrow[it]).snr for it in ours), None)


def _clipped(matching: Matching, pair: Pair) -> Iterator[float]:
    """The share of the baseline's values out of range, at each place where the layer narrows."""
    narrow, wide = matching.narrow, matching.wide
    if pair.narrow.outputs[0].data_type == "float16":
        x = wide[pair.tensor]
        yield float(np.mean((np.abs(x) > LARGEST) & (x > MASKED)))
    for node in pair.narrow.nodes:
        tensor = (
            matching.sources.get(node.inputs["input"]) if node.op == "quantize_linear" else None
        )
        if tensor is None or node.inputs["scale"] in narrow.variable:  # a dynamic range fits
            continue
        scale, zero = narrow[node.inputs["scale"]], narrow[node.inputs["zero_point"]]
        if all(size in (1, whole) for size, whole in zip(scale.shape, tensor.shape, strict=True)):
            low, high = integer_range(node.outputs[0].data_type)
            codes = np.rint(wide[tensor] / scale.astype(np.float32)) + zero
            yield float(np.mean((codes < low) | (codes > high)))
