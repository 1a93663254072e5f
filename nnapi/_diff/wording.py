"""The sentences and figures of a report, for the terminal and the page alike."""

import math
from collections.abc import Iterator
from decimal import ROUND_UP, Context

from nnapi._diff.baseline.results import BaselineReport
from nnapi._diff.measure import Difference
from nnapi._diff.records import Cause, Fault, Finding, NodeRecord
from nnapi._diff.report import DiffReport

_NODES_SHOWN = 12
_KINDS = {
    "node": "{} is wrong",
    "fused": "the fused step {} is wrong, though each of its nodes is right alone",
    "graph": "the subgraph {} is wrong, though each of its nodes is right alone",
    "import": "{} was imported wrongly",
    "reference": "{} is wrong in the reference, as float64 shows",
}
# For each kind of cause: what happens at the node, and what to do about it.
_CAUSES = {
    "overflow": ("{} overflows", "Compute that node in float32, or scale its inputs down."),
    "quantizer": (
        "the error first jumps at {}, where rounding flips a quantized value by one step",
        "Any two runtimes will differ so. Use --baseline to see what quantizing costs.",
    ),
    "comparison": (
        "the error jumps at {}, where rounding flips a comparison",
        "Its inputs are nearly tied; give the model a margin there, or accept either result.",
    ),
    "cancellation": (
        "rounding is magnified at {}, whose terms almost cancel",
        "Rewrite that step so that it does not subtract nearly equal numbers.",
    ),
    "division": (
        "rounding is magnified at {}, which divides by almost nothing",
        "Add an epsilon to the divisor, or disregard the elements where it is near zero.",
    ),
    "rounding": (
        "rounding is magnified most at {}",
        "The model is ill-conditioned on these inputs; --html plots the error along the graph.",
    ),
}


def figure(number: float | None) -> str:
    if number is None:
        return ""
    return f"{number:.1e}" if number else "0"


def passing_figure(tolerance: float) -> str:
    """Rounded up, so that the figure as printed passes."""
    return figure(float(Context(prec=2, rounding=ROUND_UP).create_decimal_from_float(tolerance)))


def percent(share: float) -> str:
    return f"{100 * share:.2g}%" if share < 0.995 else f"{share:,.0%}"


def decibels(snr: float | None) -> str:
    if snr is None:
        return ""
    return f"{snr:.1f} dB" if math.isfinite(snr) else "exact" if snr > 0 else "ruined"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def describe_node(node: NodeRecord) -> str:
    return f"{node.label} ({node.op})" if node.label else node.name


def describe_fault(fault: Fault) -> str:
    names = [describe_node(node) for node in fault.nodes]
    if fault.kind == "import":  # several nodes may come of one in the file
        names = list(dict.fromkeys(node.name for node in fault.nodes))
    return f"{fault.backend}: {_KINDS[fault.kind].format(' + '.join(abridged(names)))}"


def describe_finding(it: Finding) -> str:
    if len(it.faults) == 1:
        return describe_fault(it.faults[0])
    places = counted(len(it.faults), "node" if len(it.ops) == 1 else "place")
    return (
        f"{it.backend}: {_KINDS[it.kind].format(' + '.join(abridged(list(it.ops))))}, at {places}"
    )


def abridged(names: list[str], most: int = _NODES_SHOWN) -> list[str]:
    if len(names) <= most + 1:
        return names
    return [*names[: most - 1], f"{len(names) - most} more", names[-1]]


def describe_element(it: Difference) -> str:
    actual, expected = (f"{n:.9g}" if isinstance(n, float) else n for n in (it.actual, it.expected))
    return f"{list(it.index or ())} is {actual}, not {expected}"


def describe_difference(it: Difference) -> list[str]:
    largest = f"{figure(it.absolute)} absolute, {figure(it.relative)} relative, {it.ulp:,.0f} ULP"
    passes = f"passes at rtol = atol = {passing_figure(it.tolerance)}"
    return [
        f"{it.mismatches:,} of {it.size:,} elements; at worst, {describe_element(it)}",
        f"up to {largest}; {passes if math.isfinite(it.tolerance) else 'no tolerance passes'}",
    ]


def describe_cause(cause: Cause) -> str:
    text = _CAUSES[cause.kind][0].format(describe_node(cause.node))
    if cause.kind == "overflow":
        return text
    return f"{text} (from {figure(cause.before)} to {figure(cause.after)})"


def headline(report: DiffReport) -> str:
    if report.verdict == "fault":
        return "A node is at fault" if report.faults else "A backend failed"
    if report.verdict == "differ":
        return (
            "The outputs differ, though no node is wrong" if report.cause else "The outputs differ"
        )
    return (
        "The backends agree"
        if report.backends
        else "The outputs agree"
        if report.baseline
        else "No backend was compared"
    )


def conclusion(report: DiffReport) -> Iterator[str]:
    """What was found, and then what to do about it."""
    if report.verdict == "fault":
        yield from _fault_conclusion(report)
    elif cause := report.cause:
        error = next(run.output_error for run in report._runs if run.cause is cause) or 0
        apart = f"by {percent(error)}" if math.isfinite(error) else "entirely"
        yield (
            f"The outputs differ, though no node is wrong: {cause.node.backend} and the reference "
            f"differ {apart}, because {describe_cause(cause)}."
        )
        yield _CAUSES[cause.kind][1]
    elif report.backends:
        partly = any(run.not_compared for run in report._runs)
        yield f"The backends agree{' on the nodes that they support' if partly else ''}."
    if report._non_finite_harms and report.first_non_finite and report.verdict == "agree":
        node = describe_node(report.first_non_finite)
        yield f"But {node} makes a NaN or an infinity that reaches the output, so look there."
    if report.baseline:
        yield from _baseline_conclusion(report.baseline)
    if report.float16 is not None:
        overflow = sum(it.kind == "overflow" for it in report.float16)
        yield (
            f"In float16, {counted(overflow, 'tensor')} would overflow and "
            f"{len(report.float16) - overflow} would vanish, on these inputs."
        )


def _fault_conclusion(report: DiffReport) -> Iterator[str]:
    for run in report._runs:
        if run.error is not None:
            yield f"{run.name} failed: {run.error}"
    if not (findings := report.findings):
        yield "Use another backend for this model, and report the failure to this one's authors."
        return
    first, more = findings[0], len(findings) - 1
    others = (
        f" There {'is' if more == 1 else 'are'} {counted(more, 'more finding')}." if more else ""
    )
    yield f"A node is at fault. On {describe_finding(first).replace(': ', ', ', 1)}.{others}"
    if all(it.kind == "reference" for it in findings):
        right = ", ".join(run.name for run in report._runs if run._reference_faults)
        yield f"The reference is the one that is off: trust {right} there, or change --reference."
    else:
        yield "--repro DIR writes each fault as a small model, for a bug report."


def _baseline_conclusion(it: BaselineReport) -> Iterator[str]:
    error = max(output.scaled for output in it.outputs.values())
    if math.isfinite(error):
        verb = "are within" if it.ok else "differ by"
        found = f"{verb} {percent(error)} ({decibels(it.snr)})"
    else:
        found = "are not finite"
    worst = it.worst[0]
    harm = (
        f"; {worst.label} does the most harm"
        if (worst.harm or 0) < math.inf and it.snr < math.inf
        else ""
    )
    yield f"Against {it.model}, the outputs {found}{harm}."
    if it.nodes_to_exclude:
        layers = counted(len(it.nodes_to_exclude), "layer")
        yield f"Keep the {layers} below in float32: that gives {decibels(it.restored_snr)}."
    elif harm:
        yield "The error is slight, or spread so thinly that no few layers are worth restoring."
