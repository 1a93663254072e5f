"""A backend that answers with the oracle's results, or with a spoilt copy of them."""

from nnapi import MLContext
from nnapi._oracle import evaluate


class OracleExecutable:
    def __init__(self, graph, spoil):
        self.graph, self.spoil = graph, spoil

    def compute(self, inputs):
        graph = self.graph
        results = evaluate(graph, {k: graph.inputs[k].unpacked(it) for k, it in inputs.items()})
        return {k: graph.outputs[k].packed(self.spoil(it)) for k, it in results.items()}

    def profile(self, inputs):
        return []

    def release(self):
        pass


class OracleBackend:
    max_tensor_bytes = 2**31 - 1

    def __init__(self, spoil):
        self.spoil = spoil
        self.info = {"description": "the <oracle>"}

    def compile(self, graph):
        return OracleExecutable(graph, self.spoil)

    def close(self):
        pass


def oracle_context(spoil=lambda result: result):
    return MLContext("oracle", OracleBackend(spoil))
