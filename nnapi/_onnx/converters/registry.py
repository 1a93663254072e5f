"""The table of converters, each stated by the signature of a function.

After the emitter come the node's inputs. An input's annotation says what the function needs:
an `MLOperand`; the `Tensor`, known or not; or its value, as an `Array`, `Ints`, `int` or `float`.
An input that older opsets gave as an attribute has that attribute's name.

Keyword-only parameters are the attributes that the converter honours. Any other is refused.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from types import NoneType, UnionType
from typing import Any, TypeAlias, TypeVar, Union, get_args, get_origin

import numpy as np

from nnapi._api.operand import MLOperand
from nnapi._errors import NotSupportedError
from nnapi._graph.data_types import Array
from nnapi._onnx.emitter import Emitter
from nnapi._onnx.tensor import Tensor

Ints: TypeAlias = Sequence[int]
Result: TypeAlias = MLOperand | Tensor | Array
_Conversion: TypeAlias = Callable[..., Result | Sequence[Result]]
Function = TypeVar("Function", bound=_Conversion)

_READERS: dict[object, Callable[[Emitter, Tensor], object]] = {
    Tensor: lambda b, tensor: tensor,
    MLOperand: Emitter.operand,
    Array: Emitter.array,
    Ints: lambda b, tensor: b.array(tensor).astype(np.int64, casting="same_kind").ravel().tolist(),
    int: lambda b, tensor: int(b.array(tensor).item()),
    float: lambda b, tensor: b.array(tensor).item(),
}


class UseDefinitionError(Exception):
    """The converter leaves this case to the function body that ONNX gives for the operator."""


class Converter:
    def __init__(self, function: _Conversion, attributes_of: _Conversion | None) -> None:
        inputs = [it for it in _parameters(function) if it.kind < it.KEYWORD_ONLY]
        self._function = function
        self._names = [it.name for it in inputs]
        self._readers = [_READERS[_without_none(it.annotation)] for it in inputs]
        self._is_variadic = any(it.kind == it.VAR_POSITIONAL for it in inputs)
        self.attributes = frozenset(it.name for it in _parameters(attributes_of or function))

    def __call__(
        self, b: Emitter, inputs: Sequence[Tensor | None], attributes: Mapping[str, Any]
    ) -> Result | Sequence[Result]:
        if self._is_variadic:
            each = [self._readers[0](b, tensor) for tensor in inputs if tensor]
            return self._function(b, *each, **attributes)
        arguments = dict(attributes)
        for index, (name, read) in enumerate(zip(self._names, self._readers, strict=True)):
            if name in attributes:
                arguments[name] = read(b, Tensor.known(attributes[name]))
            elif index < len(inputs) and (tensor := inputs[index]):
                arguments[name] = read(b, tensor)
        if any(inputs[len(self._names) :]):
            raise UseDefinitionError
        return self._function(b, **arguments)


def _parameters(function: _Conversion) -> list[inspect.Parameter]:
    return list(inspect.signature(function).parameters.values())[1:]


def _without_none(annotation: object) -> object:
    if get_origin(annotation) in (Union, UnionType):
        [annotation] = [it for it in get_args(annotation) if it is not NoneType]
    return annotation


CONVERTERS: dict[str, Converter] = {}

# ONNX Runtime's own operators, for which the onnx package has no schema. It puts these two in
# ONNX's domain, at any opset; `converts` adds those of its own domain.
WITHOUT_SCHEMA = {"LayerNormalization", "SimplifiedLayerNormalization"}
MICROSOFT = "com.microsoft."


def converts(*ops: str, attributes_of: _Conversion | None = None) -> Callable[[Function], Function]:
    """Register a converter. It may pass all its attributes on to another, `attributes_of`."""

    def register(function: Function) -> Function:
        CONVERTERS.update(dict.fromkeys(ops, Converter(function, attributes_of)))
        WITHOUT_SCHEMA.update(op for op in ops if op.startswith(MICROSOFT))
        return function

    return register


def axis_in(rank: int, axis: int) -> int:
    """An axis that may count from the end, as one that does not."""
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def axes_in(rank: int, axes: Ints) -> list[int]:
    result = [axis_in(rank, axis) for axis in axes]
    if len(set(result)) < len(result):
        raise ValueError(f"the axes {list(axes)} are not distinct")
    return result


def choice(name: str, value: str, options: Mapping[str, Any]) -> Any:
    """Look up an attribute's value. One that we do not know is refused."""
    if value not in options:
        raise NotSupportedError(f"{name}={value!r} is not supported")
    return options[value]
