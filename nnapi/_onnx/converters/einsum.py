"""Einsum, as sums, transposes and one batched matrix product for each pair of operands."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nnapi._api.operand import MLOperand
from nnapi._onnx.converters.matrices import matmul
from nnapi._onnx.converters.registry import Result, converts
from nnapi._onnx.converters.shapes import merged
from nnapi._onnx.emitter import Emitter

_BROADCAST = "01234567"  # letters for the axes under an ellipsis, which line up at the right


class _Term(NamedTuple):
    operand: MLOperand
    letters: str

    def sizes(self, letters: Iterable[str]) -> list[int]:
        return [self.operand.shape[self.letters.index(letter)] for letter in letters]


def _parse(equation: str, ranks: Sequence[int]) -> tuple[list[str], str]:
    left, arrow, result = equation.replace(" ", "").partition("->")
    terms = []
    for term, rank in zip(left.split(","), ranks, strict=True):
        terms.append(term.replace("...", _BROADCAST[len(_BROADCAST) - (rank - len(term) + 3) :]))
        if len(terms[-1]) != rank:
            raise ValueError(f"{term!r} does not fit an input of rank {rank}")
    every = "".join(terms)
    if not arrow:
        result = "..." + "".join(
            sorted(it for it in every if it.isalpha() and every.count(it) == 1)
        )
    return terms, result.replace("...", "".join(it for it in _BROADCAST if it in every))


def _arranged(b: Emitter, term: _Term, letters: Iterable[str]) -> MLOperand:
    return b.permuted(term.operand, [term.letters.index(letter) for letter in letters])


def _diagonals(b: Emitter, term: _Term) -> _Term:
    """The term with no letter twice."""
    x, letters = term
    while letter := next((it for it in letters if letters.count(it) > 1), ""):
        pair = [letters.index(letter), letters.rindex(letter)]
        others = [axis for axis in range(len(letters)) if axis not in pair]
        size = x.shape[pair[0]]
        if size != x.shape[pair[1]]:
            raise ValueError(f"the two axes named {letter!r} differ in size")
        x = b.part(merged(b, b.permuted(x, pair + others), 0, 2), 0, 0, size, size + 1)
        letters = letter + "".join(letters[axis] for axis in others)
    return _Term(x, letters)


def _summed_to(b: Emitter, term: _Term, wanted: str) -> _Term:
    axes = [axis for axis, letter in enumerate(term.letters) if letter not in wanted]
    operand = b.reduce_sum(term.operand, axes=axes) if axes else term.operand
    return _Term(operand, "".join(letter for letter in term.letters if letter in wanted))


def _contracted(b: Emitter, left: _Term, right: _Term, wanted: str) -> _Term:
    left = _summed_to(b, left, wanted + right.letters)
    right = _summed_to(b, right, wanted + left.letters)
    shared = [letter for letter in left.letters if letter in right.letters]
    batch, inner = [it for it in shared if it in wanted], [it for it in shared if it not in wanted]
    rows, columns = ([it for it in term.letters if it not in shared] for term in (left, right))
    depth = list(map(max, left.sizes(inner), right.sizes(inner)))

    def matrices(term: _Term, free: list[str]) -> MLOperand:
        x = _arranged(b, term, batch + free + inner)
        if term.sizes(inner) != depth:
            x = b.expand(x, term.sizes(batch + free) + depth)
        return b.as_shape(x, [*term.sizes(batch), math.prod(term.sizes(free)), math.prod(depth)])

    flip = [*range(len(batch)), len(batch) + 1, len(batch)]
    product = matmul(b, matrices(left, rows), b.permuted(matrices(right, columns), flip))
    shape = [*product.shape[:-2], *left.sizes(rows), *right.sizes(columns)]
    return _Term(b.as_shape(product, shape), "".join(batch + rows + columns))


@converts("Einsum")
def einsum(b: Emitter, *inputs: MLOperand, equation: str) -> Result:
    letters, result = _parse(equation, [len(x.shape) for x in inputs])
    total, *others = (_diagonals(b, _Term(*pair)) for pair in zip(inputs, letters, strict=True))
    for index, term in enumerate(others):
        total = _contracted(b, total, term, result + "".join(letters[index + 2 :]))
    return _arranged(b, _summed_to(b, total, result), result)
