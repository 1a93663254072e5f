"""Finds the primitives that WebNN has no operator for, in the steps that spell them out.

Steps are over views, so no pattern has to know how an exporter reshapes or transposes. Each is
tried on its last step, and changes nothing unless the backend takes what it would put there.
"""

from nnapi._compiler.dataflow import Dataflow
from nnapi._compiler.patterns.activations import gated_activation
from nnapi._compiler.patterns.attention import attention
from nnapi._compiler.patterns.embeddings import gather_first, lookup
from nnapi._compiler.patterns.norms import norm_scale, rms_norm
from nnapi._compiler.patterns.products import narrow_product, quantize_as_read
from nnapi._compiler.patterns.ranges import fit_range
from nnapi._compiler.program import Gather, Map, MatMul, Product

__all__ = ["quantize_as_read", "recognise"]


def recognise(flow: Dataflow) -> None:
    for step in flow.steps():
        match step:
            case Map():
                any(it(flow, step) for it in (rms_norm, norm_scale, gated_activation, fit_range))
            case MatMul() if attention(flow, step):
                pass
            case Product():
                narrow_product(flow, step)
            case Gather() if not lookup(flow, step):
                gather_first(flow, step)
