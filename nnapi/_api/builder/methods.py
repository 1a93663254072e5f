"""Every operator as a method. They are grouped by family in the modules beside this one."""

from nnapi._api.builder.activations import ActivationMethods
from nnapi._api.builder.elementwise import ElementwiseMethods
from nnapi._api.builder.linear_algebra import LinearAlgebraMethods
from nnapi._api.builder.movement import MovementMethods
from nnapi._api.builder.normalizations import NormalizationMethods
from nnapi._api.builder.recurrent import RecurrentMethods
from nnapi._api.builder.reductions import ReductionMethods
from nnapi._api.builder.windows import WindowMethods


class OperatorMethods(
    ActivationMethods,
    ElementwiseMethods,
    LinearAlgebraMethods,
    MovementMethods,
    NormalizationMethods,
    RecurrentMethods,
    ReductionMethods,
    WindowMethods,
):
    """The base of `MLGraphBuilder` and of the ONNX importer's emitter."""
