"""Renders the WGSL templates. Each states its bindings and parameters as it is rendered."""

import re
import struct
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import jinja2
import platformdirs

from nnapi._compiler.expression import compute_type
from nnapi._compiler.program import MAX_MAP_RANK
from nnapi._graph.data_types import ITEM_SIZES
from nnapi._util.rounding import ceil_div
from nnapi.backends.webgpu._limits import MAX_BINDINGS, WORKGROUP_SIZE, padded

Parameters = Mapping[str, float | Sequence[float]]


class _TemplateCache(jinja2.FileSystemBytecodeCache):
    """Compiling the templates takes longer than planning a model, so the user's cache keeps them.

    Jinja checks each against its source. One that cannot be read or written is compiled again.
    """

    def load_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        with suppress(Exception):  # Jinja unpickles the header, so damage can raise anything
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        with suppress(OSError):
            Path(self.directory).mkdir(parents=True, exist_ok=True)
            super().dump_bytecode(bucket)


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("nnapi.shaders", ""),
    extensions=["jinja2.ext.do"],
    line_statement_prefix="#",
    keep_trailing_newline=True,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
    bytecode_cache=_TemplateCache(
        str(platformdirs.user_cache_path("nnapi") / "webgpu" / f"templates-1-{jinja2.__version__}")
    ),
)
_templates.globals.update(
    BYTES=ITEM_SIZES | {"uint16": 2},  # as which float16 is copied
    MAX_MAP_RANK=MAX_MAP_RANK,
    WORKGROUP_SIZE=WORKGROUP_SIZE,
    ceil_div=ceil_div,
    compute_type=lambda name: "uint32" if name == "uint16" else compute_type(name),
)

# For each type that a parameter may have: its alignment and its size, in bytes.
_LAYOUTS = {
    **dict.fromkeys(("u32", "i32", "f32"), (4, 4)),
    **dict.fromkeys(("vec2u", "vec2i", "vec2f"), (8, 8)),
    "vec4u": (16, 16),
    "PerBinding": (16, 32),
}
_ADDRESS_SPACES = {
    "uniform": "<uniform>",
    "read": "<storage, read>",
    "read_write": "<storage, read_write>",
    "": "",
}
# The built-in functions that a browser may lack: their language feature, and a stand-in's file.
_FALLBACKS = {"dot4I8Packed": ("packed_4x8_integer_dot_product", "packed_dot.wgsl")}

_COMMENT = re.compile(r" *//.*")
_DECLARATION = re.compile(r"^(?:@.*\) )?(?:fn|const|struct|alias|var(?:<.*?>)?) (\w+)", re.M)
_NAME = re.compile(r"(?<![.\w])[A-Za-z]\w*")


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
    variant: Mapping[str, Hashable]
    source: str
    # WGSL to append to the source, for each of these language features that a browser lacks.
    fallbacks: Mapping[str, str]
    bindings: tuple[Binding, ...]
    may_be_halves: frozenset[str]  # float32 bindings that the variant `halves` can make float16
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


class _Layout:
    """What a template states, from which both the WGSL and the host's side are made."""

    def __init__(self) -> None:
        self.bindings: list[Binding] = []
        self.members: dict[str, _Member] = {}
        self.may_be_halves: set[str] = set()
        self.extensions: dict[str, None] = {}
        self.nbytes = 0
        self._variables: list[str] = []
        self._fields: list[str] = []
        self.binding(0, "p", "uniform", "Parameters")
        self.parameters(offsets=("vec4u", ceil_div(MAX_BINDINGS, 4)))

    def binding(self, number: int, name: str, access: str, wgsl_type: str) -> None:
        self.bindings.append(Binding(number, access, name))
        variable = f"var{_ADDRESS_SPACES[access]} {name}: {wgsl_type}"
        self._variables.append(f"@group(0) @binding({number}) {variable};\n")

    def enable(self, *extensions: str) -> None:
        self.extensions |= dict.fromkeys(extensions)

    def parameters(self, **types: str | tuple[str, int]) -> None:
        """Adds members to the uniform `p`. A pair is the type and the length of an array."""
        for name, stated in types.items():
            element, count = (stated, 0) if isinstance(stated, str) else stated
            alignment, size = _LAYOUTS[element]
            offset = padded(self.nbytes, alignment)
            self.members[name] = _Member(offset, element in ("f32", "vec2f"))
            self.nbytes = offset + size * (count or 1)
            wgsl_type = f"array<{element}, {count}>" if count else element
            self._fields.append(f"    {name}: {wgsl_type},\n")

    def source(self) -> str:
        return "".join(["struct Parameters {\n", *self._fields, "}\n", *self._variables])


@lru_cache(maxsize=1024)
def shader(name: str, **variant: Hashable) -> Shader:
    """Sizes and literals are parameters rather than variants, to keep the pipelines few."""
    layout = _Layout()
    variables = {
        "binding": layout.binding,
        "parameters": layout.parameters,
        "enable": layout.enable,
        "may_be_half": layout.may_be_halves.add,
        "halves": (),
        **variant,
    }
    access = _templates.get_template("access.wgsl").make_module(variables)
    kernel = _render(f"{name}.wgsl", access=access, **variables)
    declared = _library() | _declarations(layout.source() + kernel)
    used = _used_by("main", declared)
    return Shader(
        name=name,
        variant=variant,
        source="".join(
            [f"enable {extension};\n" for extension in layout.extensions]
            + [text for each, text in declared.items() if each in used]
        ),
        fallbacks={
            feature: _COMMENT.sub("", _render(file))
            for function, (feature, file) in _FALLBACKS.items()
            if function in used
        },
        bindings=tuple(sorted(layout.bindings)),
        may_be_halves=frozenset(layout.may_be_halves),
        members=layout.members,
        parameter_bytes=padded(layout.nbytes),
    )


def _render(file: str, **variables: object) -> str:
    return _templates.get_template(file).render(variables)


@cache
def _library() -> dict[str, str]:
    return _declarations(_render("library.wgsl"))


def _declarations(source: str) -> dict[str, str]:
    """The text of each by its name, without comments. They alone start in the first column."""
    code = "".join(f"{line}\n" for line in _COMMENT.sub("", source).splitlines() if line.strip())
    starts = list(_DECLARATION.finditer(code))
    ends = [start.start() for start in starts[1:]] + [len(code)]
    return {start[1]: code[start.start() : end] for start, end in zip(starts, ends, strict=True)}


def _used_by(root: str, declared: Mapping[str, str]) -> set[str]:
    used, pending = {root}, [root]
    while pending:
        names = set(_NAME.findall(declared[pending.pop()])) - used
        used |= names
        pending += names & declared.keys()
    return used
