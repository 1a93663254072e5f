"""Renders the WGSL templates, and reads their bindings and parameters back from the source."""

import re
import struct
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import jinja2

from nnapi._compiler.expression import compute_type
from nnapi._compiler.program import MAX_MAP_RANK
from nnapi._graph.data_types import ITEM_SIZES
from nnapi.backends.webgpu._limits import WORKGROUP_SIZE, padded

Parameters = Mapping[str, float | Sequence[float]]

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("nnapi.shaders", ""),
    line_statement_prefix="#",
    keep_trailing_newline=True,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
)
_templates.globals.update(
    BYTES=ITEM_SIZES | {"uint16": 2},  # as which float16 is copied
    MAX_MAP_RANK=MAX_MAP_RANK,
    WORKGROUP_SIZE=WORKGROUP_SIZE,
    compute_type=lambda name: "uint32" if name == "uint16" else compute_type(name),
)

_BINDING = re.compile(r"@binding\((\d+)\) var(?:<(?:storage, )?(\w+)>)? (\w+):")
_PARAMETERS = re.compile(r"struct Parameters \{(.*?)\}", re.DOTALL)
_MEMBER = re.compile(r"^ +(\w+): (?:array<(\w+), (\d+)>|(\w+)),$", re.MULTILINE)
# For each type that a parameter may have: its alignment and its size, in bytes.
_LAYOUTS = {
    **dict.fromkeys(("u32", "f32"), (4, 4)),
    **dict.fromkeys(("vec2u", "vec2i", "vec2f"), (8, 8)),
    "vec4u": (16, 16),
    "PerBinding": (16, 32),
}


class Binding(NamedTuple):
    number: int
    access: str  # "uniform", "read", "read_write", or "" for a texture
    name: str


class _Member(NamedTuple):
    offset: int
    is_float: bool


@dataclass(frozen=True, eq=False)
class Shader:
    name: str
    source: str
    bindings: tuple[Binding, ...]
    members: Mapping[str, _Member]
    parameter_bytes: int

    def pack(self, parameters: Parameters) -> bytearray:
        """The contents of the uniform. Whatever is not given is zero."""
        packed = bytearray(self.parameter_bytes)
        for name, value in parameters.items():
            offset, is_float = self.members[name]
            values = value if isinstance(value, Sequence) else [value]
            if is_float:
                struct.pack_into(f"<{len(values)}f", packed, offset, *values)
            else:
                words = [int(number) & 0xFFFFFFFF for number in values]
                struct.pack_into(f"<{len(words)}I", packed, offset, *words)
        return packed


@lru_cache(maxsize=256)
def shader(name: str, **variant: Hashable) -> Shader:
    """Sizes and literals are parameters rather than variants, to keep the pipelines few."""
    source = _templates.get_template(f"{name}.wgsl").render(variant)
    bindings = [Binding(int(n), access, name) for n, access, name in _BINDING.findall(source)]
    members: dict[str, _Member] = {}
    end = 0
    for member, element, count, plain in _MEMBER.findall(_PARAMETERS.findall(source)[0]):
        alignment, size = _LAYOUTS[element or plain]
        members[member] = _Member(padded(end, alignment), plain in ("f32", "vec2f"))
        end = members[member].offset + size * int(count or 1)
    return Shader(name, source, tuple(bindings), members, padded(end))
