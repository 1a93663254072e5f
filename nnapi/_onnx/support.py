"""One error for all the nodes of a model that cannot be expressed in WebNN."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial

from nnapi._errors import NotSupportedError
from nnapi._graph.graph import Graph
from nnapi._graph.support import SupportLimits
from nnapi._onnx.body import Body, OnnxNode
from nnapi._onnx.control_flow import CONTROL_FLOW
from nnapi._onnx.converters import CONVERTERS
from nnapi._onnx.converters.registry import WITHOUT_SCHEMA
from nnapi._onnx.definitions import has_definition
from nnapi._onnx.host import HOST_OPERATORS


class Refusals:
    def __init__(self) -> None:
        self._nodes: dict[tuple[str, str], dict[OnnxNode, None]] = defaultdict(dict)

    def __bool__(self) -> bool:
        return bool(self._nodes)

    def add(self, node: OnnxNode, reason: str) -> None:
        self._nodes[node.op, reason][node] = None

    def survey(self, nodes: Iterable[OnnxNode], *, branches: bool) -> None:
        """Add the nodes that are refused whatever their inputs are."""
        for node in nodes:
            inner = [node.function] if node.function else node.branches if branches else []
            for body in inner:
                self.survey(body.nodes, branches=branches)
            if not node.function and (reason := reason_to_refuse(node)):
                self.add(node, reason)

    def error(self) -> NotSupportedError:
        lines = ["the model cannot be expressed in WebNN:"]
        for (op, reason), nodes in self._nodes.items():
            where = "1 node," if len(nodes) == 1 else f"{len(nodes)} nodes, such as"
            name = op if op.isprintable() else repr(op)
            lines.append(f"  {name} ({where} {next(iter(nodes)).label!r}): {reason}")
        return NotSupportedError("\n".join(lines))


def check_support(body: Body) -> None:
    """A branch may never be taken, so its nodes alone do not make a model unsupported."""
    certain, every = Refusals(), Refusals()
    certain.survey(body.nodes, branches=False)
    if certain:
        every.survey(body.nodes, branches=True)
        raise every.error()


def beyond_limits(graph: Graph, limits: SupportLimits) -> list[str]:
    """A line for each node and tensor that a device with those limits would refuse."""
    if not limits.narrowed:
        return []
    checks: list[tuple[str, Callable[[], object]]] = []
    for role, values in (("input", graph.inputs), ("output", graph.outputs)):
        checks += [
            (f"{role} {name!r}: ", partial(limits.check_tensor, role, it))
            for name, it in values.items()
        ]
    for node in graph.nodes:
        checks.append(("", partial(limits.check_node, node)))
        constants = [it for it in node.inputs.values() if it.constant]
        checks += [
            (f"[{node.label}] constant: ", partial(limits.check_tensor, "constant", it))
            for it in constants
        ]
    problems: dict[str, None] = {}
    for subject, check in checks:
        try:
            check()
        except TypeError as error:
            problems[f"{subject}{error}"] = None
    return list(problems)


def reason_to_refuse(node: OnnxNode) -> str | None:
    converter = CONVERTERS.get(node.op)
    if node.schema is None and not node.is_fused and node.op not in WITHOUT_SCHEMA:
        return "an operator of another domain" if "." in node.op else "not in the model's opset"
    if node.op == "Scan" and node.opset < 9:
        return "the batched form of opset 8 is not supported"
    if not (
        converter or node.op in CONTROL_FLOW or node.op in HOST_OPERATORS or has_definition(node)
    ):
        return "no WebNN equivalent"
    for name in node.attributes:
        declared = node.schema is None or name in node.schema.attributes
        honoured = converter is None or name in converter.attributes or has_definition(node)
        if not (declared and honoured):
            return f"the attribute {name!r} is not supported"
    return None
