"""The table of converters, each stated by the signature of a function.

After the emitter come the node's inputs. An input's annotation says what the function needs:
an `MLOperand`; the `Tensor`, known or not; or its value, as an `Array`, `Ints`, `int` or `float`.
It is optional if it has a default or may be None.
An input that older opsets gave as an attribute has that attribute's name.

Keyword-only parameters are the attributes that the converter honours. Any other is refused.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from types import NoneType, UnionType
from typing import Any, TypeAlias, TypeVar, Union, get_args, get_origin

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
    Ints: Emitter.integers,
    int: lambda b, tensor: int(b.array(tensor).item()),
    float: lambda b, tensor: b.array(tensor).item(),
}


class UseDefinitionError(Exception):
    """The converter leaves this case to the function body that ONNX gives for the operator."""


class Converter:
    def __init__(self, function: _Conversion, attributes_of: _Conversion | None) -> None:
        own, passed_on = _parameters(function), _parameters(attributes_of or function)
        self._function = function
        self._inputs = [it for it in own if it.kind < it.KEYWORD_ONLY]
        self._readers = [_READERS[_without_none(it.annotation)] for it in self._inputs]
        self._keywords = {
            it.name: it.annotation for it in (*passed_on, *own) if it.kind == it.KEYWORD_ONLY
        }
        self.attributes = frozenset([*self._keywords, *(it.name for it in self._inputs)])

    def __call__(
        self, b: Emitter, inputs: Sequence[Tensor | None], attributes: Mapping[str, Any]
    ) -> Result | Sequence[Result]:
        if b.node.schema is None and not b.node.is_fused:
            self._check_types(attributes)
        if self._inputs and (first := self._inputs[0]).kind == first.VAR_POSITIONAL:
            given = inputs if _may_be_none(first) else filter(None, inputs)
            each = [tensor and self._readers[0](b, tensor) for tensor in given]
            return self._function(b, *each, **attributes)
        arguments = dict(attributes)
        for index, (formal, read) in enumerate(zip(self._inputs, self._readers, strict=True)):
            if formal.name in attributes:
                arguments[formal.name] = read(b, Tensor.known(attributes[formal.name]))
            elif index < len(inputs) and (tensor := inputs[index]):
                arguments[formal.name] = read(b, tensor)
            elif formal.default is formal.empty:
                if not _may_be_none(formal):
                    raise ValueError(f"it lacks its input {formal.name}")
                arguments[formal.name] = None
        if any(inputs[len(self._inputs) :]):
            raise UseDefinitionError
        return self._function(b, **arguments)

    def _check_types(self, attributes: Mapping[str, Any]) -> None:
        """What the parser checks against a schema, where there is one."""
        for name, value in attributes.items():
            kind = _without_none(self._keywords.get(name))
            if kind is None or type(value) is not (kind if kind in (int, float, str) else list):
                raise ValueError(f"it has its {name} in the wrong type")


def _may_be_none(parameter: inspect.Parameter) -> bool:
    return NoneType in get_args(parameter.annotation)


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


def refuse(**features: object) -> None:
    """Refuse the first of these attributes, inputs and outputs that the node has in use."""
    for name, value in features.items():
        if value:
            shown = f"={value!r}" if type(value) in (int, float, str) else ""
            raise NotSupportedError(f"{name}{shown} is not supported")


def choice(name: str, value: str, options: Mapping[str, Any]) -> Any:
    """Look up an attribute's value. One that we do not know is refused."""
    if value not in options:
        raise NotSupportedError(f"{name}={value!r} is not supported")
    return options[value]
