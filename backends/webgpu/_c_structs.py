"""Descriptors for `webgpu.h`, made from dicts, lists and strings.

No C type is named in a string here: each comes from the signature of the function that takes it.
For every new name, cffi parses all the typedefs of the header again, which takes tens of
milliseconds. wgpu-py's own methods name about forty types, and that was half of a cold start.
"""

from functools import cache
from typing import Any, TypeAlias

Handle: TypeAlias = Any  # a pointer to an object of `webgpu.h`, released with the last reference


class Structs:
    """What it makes is valid for as long as it lives."""

    def __init__(self, ffi: Any) -> None:
        self._ffi = ffi
        self._kept: list[object] = []

    def argument(self, function: Any, position: int, value: Any) -> Any:
        """A dict is a struct, and a list an array. Behind a pointer, fields left out are zeros."""
        return self._convert(self._ffi.typeof(function).args[position], value)

    def _convert(self, ctype: Any, value: Any) -> Any:
        if isinstance(value, str):
            text = self._keep(self._ffi.from_buffer(value.encode()))
            return {"data": text, "length": len(text)}
        if isinstance(value, dict) and ctype.kind == "struct":
            fields = _field_types(ctype)
            return {name: self._convert(fields[name], each) for name, each in value.items()}
        if isinstance(value, dict | list):
            items = [value] if isinstance(value, dict) else value
            memory = bytearray(self._ffi.sizeof(ctype.item) * len(items))
            array = self._ffi.cast(ctype, self._keep(self._ffi.from_buffer(memory)))
            for index, item in enumerate(items):
                array[index] = self._convert(ctype.item, item)
            return array
        if ctype.kind == "function":
            return self._keep(self._ffi.callback(ctype, value))
        return value

    def _keep(self, made: Any) -> Any:
        self._kept.append(made)
        return made


@cache
def _field_types(struct: Any) -> dict[str, Any]:
    return {name: field.type for name, field in struct.fields}
