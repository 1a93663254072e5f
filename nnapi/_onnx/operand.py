"""The importer's operands, which know where they came from and may be padded."""

from collections.abc import Mapping, Sequence

from nnapi._api.builder.methods import OperatorMethods
from nnapi._api.operand import MLOperand
from nnapi._graph.data_types import Shape
from nnapi._graph.graph import Value
from nnapi._onnx.sizes import Size


class Operand(MLOperand):
    """Where `shape` has a symbolic size, `value` has that size's capacity.

    The elements fill the start of each axis. The rest is padding, and may hold anything.
    """

    __slots__ = ("_shape", "made_by", "value")

    def __init__(
        self,
        emitter: OperatorMethods,
        value: Value,
        shape: Sequence[int] | None = None,
        made_by: "tuple[str, Mapping[str, Operand]] | None" = None,  # an operator and its operands
    ) -> None:
        super().__init__(emitter, value)
        self.value, self.made_by = value, made_by
        self._shape = value.shape if shape is None else tuple(shape)

    @property
    def shape(self) -> Shape:
        return self._shape

    def _operand(self, term: object) -> MLOperand:
        if isinstance(term, Size):
            return self._builder.constant(term, self.data_type)
        return super()._operand(term)


def own(operand: MLOperand) -> Operand:
    """The builder's methods declare the base class."""
    assert isinstance(operand, Operand)
    return operand
