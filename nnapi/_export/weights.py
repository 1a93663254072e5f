"""An export's constants, each stored once for all its backends and sizes."""

import hashlib
import zlib
from collections import Counter
from collections.abc import Hashable

import numpy as np

from nnapi._compiler.expression import Instruction
from nnapi._compiler.recipe import Recipe
from nnapi._compiler.view import Buffer
from nnapi._export.folder import FolderDraft
from nnapi._graph.data_types import integer_range
from nnapi.backends._packing import Packing
from nnapi.backends.browser._wire import Json, describe_packing

_BLOCK_BYTES = 8_000_000  # a page packs one block while the next ones arrive
_ALIGNMENT = 8
_SAMPLE_BYTES = 1 << 16

# What constants.js computes.
_TYPES = ("float32", "int32", "uint32")
_OPERATIONS = (
    *("load", "literal", "cast", "narrow", "quantize", "select", "min", "max"),
    *("add", "sub", "mul", "div", "neg", "sqrt", "eq", "ne", "lt", "le"),
)


class Weights:
    def __init__(self) -> None:
        self._buffers: list[Buffer] = []  # by id
        self._by_key: dict[Hashable, int] = {}
        self._by_content: dict[Hashable, int] = {}
        self._read_by_plans: dict[int, None] = {}

    def identify(self, buffer: Buffer) -> int:
        """The id of a constant that a plan reads."""
        number = self._number(buffer)
        self._read_by_plans[number] = None
        return number

    def write(self, draft: FolderDraft) -> tuple[list[Json], dict[int, object]]:
        """The stored blocks, and where the page gets each constant: from a block or a recipe."""
        computed = self._computed_by_the_page()
        sources: dict[int, object] = {}
        stored: dict[int, None] = {}

        def add(number: int, *, compute: bool) -> None:
            if compute and (recipe := _computable(self._buffers[number])):
                sources[number] = self._describe(recipe, self._buffers[number].data_type)
                for view in recipe.views:
                    add(self._number(view.buffer), compute=True)
            else:
                stored[number] = None

        for number in self._read_by_plans:
            add(number, compute=number in computed)
        blocks = _Blocks(draft)
        sources |= {number: blocks.add(_bytes_of(self._buffers[number])) for number in stored}
        return blocks.finish(), sources

    def _number(self, buffer: Buffer) -> int:
        """By content, since each size's graph may have its own copy of a constant."""
        assert buffer.constant is not None
        if buffer.constant.key not in self._by_key:
            content: Hashable
            if recipe := _computable(buffer):
                content = repr(self._describe(recipe, buffer.data_type))
            else:
                content = buffer.data_type, hashlib.sha256(_bytes_of(buffer)).digest()
            number = self._by_content.setdefault(content, len(self._buffers))
            if number == len(self._buffers):
                self._buffers.append(buffer)
            self._by_key[buffer.constant.key] = number
        return self._by_key[buffer.constant.key]

    def _describe(self, recipe: Recipe, data_type: str) -> Json:
        return {
            "loads": [
                (describe_packing(Packing.of(view), self._number), view.data_type)
                for view in recipe.views
            ],
            "code": [] if _is_copy(recipe, data_type) else list(map(_instruction, recipe.code)),
            "dataType": data_type,
        }

    def _origins(self, number: int) -> set[int]:
        """The constants, not computable themselves, from which a page could compute this one."""
        recipe = _computable(self._buffers[number])
        if recipe is None:
            return {number}
        return set().union(*(self._origins(self._number(it.buffer)) for it in recipe.views))

    def _computed_by_the_page(self) -> set[int]:
        """The folded constants that would make the download larger than their origins do.

        Storing a folded constant saves the page time, and costs nothing if it replaces its origins,
        as a filter with batch norm folded in does. It may take its share of each origin that need
        not be stored itself. Widened weights take more, and so does a second form of tied ones.
        """
        origins = {number: self._origins(number) for number in self._read_by_plans}
        users = Counter(origin for each in origins.values() for origin in each)
        stored = {number for number, each in origins.items() if each == {number}}
        undecided, computed = origins.keys() - stored, set[int]()

        def is_too_large(number: int) -> bool:
            shares = (self._buffers[it].nbytes / users[it] for it in origins[number] - stored)
            return self._buffers[number].nbytes > sum(shares)

        while found := set(filter(is_too_large, undecided - computed)):
            computed |= found
            stored.update(*(origins[number] for number in found))
        return computed


def _is_copy(recipe: Recipe, data_type: str) -> bool:
    return len(recipe.code) == 1 and recipe.views[0].data_type == data_type


def _computable(buffer: Buffer) -> Recipe | None:
    """The constant's recipe, if constants.js can follow it."""
    recipe = buffer.constant
    if not isinstance(recipe, Recipe):
        return None
    if _is_copy(recipe, buffer.data_type):
        return recipe
    is_known = all(it.op in _OPERATIONS and it.data_type in _TYPES for it in recipe.code)
    return recipe if is_known else None


def _instruction(instruction: Instruction) -> Instruction:
    if instruction.op == "quantize":
        return instruction._replace(value=integer_range(instruction.value))
    return instruction


def _bytes_of(buffer: Buffer) -> memoryview:
    assert buffer.constant is not None
    return buffer.constant.read().reshape(-1).view(np.uint8).data


class _Blocks:
    """Constants one after another. Masks and tables that deflate well have blocks of their own."""

    def __init__(self, draft: FolderDraft) -> None:
        self._draft = draft
        self._stored: list[Json] = []
        self._open: dict[bool, tuple[int, bytearray]] = {}  # by whether it is to be deflated

    def add(self, data: memoryview) -> tuple[int, int, int]:
        sample = data[len(data) // 2 :][:_SAMPLE_BYTES]
        deflate = 2 * len(zlib.compress(sample, 1)) < len(sample)
        if deflate not in self._open:
            self._open[deflate] = len(self._stored), bytearray()
            self._stored.append({})
        index, block = self._open[deflate]
        block += bytes(-len(block) % _ALIGNMENT)
        offset = len(block)
        block += data
        if len(block) >= _BLOCK_BYTES:
            self._close(deflate)
        return index, offset, len(data)

    def finish(self) -> list[Json]:
        for deflate in list(self._open):
            self._close(deflate)
        return self._stored

    def _close(self, deflate: bool) -> None:
        index, block = self._open.pop(deflate)
        self._stored[index] = self._draft.store("weights.bin", block, deflate=deflate)
