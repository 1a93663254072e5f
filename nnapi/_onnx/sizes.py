"""Symbolic sizes, which let one padded graph serve many runs.

A `Size` is a polynomial in numbers that are known only at run time, and stands in for an `int`.
Arithmetic gives another `Size`. A comparison gives its answer for the run at hand, and records a
guard: the graph is used again only where the answer is the same. Any other use as a number pins
the size to its present value. So code that was written for plain integers stays exact.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

# Sorted pairs of a product of atoms, given by their numbers, and its coefficient.
Polynomial: TypeAlias = tuple[tuple[tuple[int, ...], int], ...]
Relation: TypeAlias = Callable[[int, int], bool]


class _Atom(NamedTuple):
    """An unknown, or a function of two polynomials."""

    function: Callable[[int, int], int] | None
    arguments: tuple[Polynomial, ...]
    low: int
    high: int


def evaluated(polynomial: Polynomial, atoms: Sequence[int]) -> int:
    total = 0
    for factors, term in polynomial:
        for atom in factors:
            term *= atoms[atom]
        total += term
    return total


class Unknowns:
    """The unknowns of one graph, and what that graph assumes about them."""

    def __init__(self) -> None:
        self.atoms: list[_Atom] = []
        self.values: list[int] = []  # of the atoms, in the run that builds the graph
        self.capacities: list[int] = []  # of the unknowns, in the order made
        self.guards: dict[tuple[Relation, Polynomial], bool] = {}  # each compares with 0
        self.pinned: set[int] = set()  # unknowns, by that order

    def add(self, value: int, capacity: int) -> Any:
        """A size that is `value` now, and may be anything from 0 to `capacity`."""
        self.capacities.append(capacity)
        return self._size_of(_Atom(None, (), 0, capacity), value)

    def solve(self, unknowns: Iterable[int]) -> list[int]:
        """The value of every atom."""
        given, atoms = iter(unknowns), list[int]()
        for function, arguments, _, _ in self.atoms:
            if function is None:
                atoms.append(next(given))
            else:
                atoms.append(function(*(evaluated(it, atoms) for it in arguments)))
        return atoms

    def admit(self, unknowns: Sequence[int]) -> list[int] | None:
        """The value of every atom, if the graph is right for these unknowns."""
        if not all(0 <= it <= most for it, most in zip(unknowns, self.capacities, strict=True)):
            return None
        atoms = self.solve(unknowns)
        for (relation, polynomial), answer in self.guards.items():
            if relation(evaluated(polynomial, atoms), 0) != answer:
                return None
        return atoms

    def apply(
        self, function: Callable[[int, int], int], a: Any, b: Any, low: int, high: int
    ) -> Any:
        if low == high:
            return low
        atom = _Atom(function, (polynomial_of(a), polynomial_of(b)), low, high)
        return self._size_of(atom, function(present(a), present(b)))

    def pin(self, polynomial: Polynomial) -> None:
        for number in {atom for factors, _ in polynomial for atom in factors}:
            if self.atoms[number].function is None:
                self.pinned.add(sum(it.function is None for it in self.atoms[:number]))
            for argument in self.atoms[number].arguments:
                self.pin(argument)

    def _size_of(self, atom: _Atom, value: int) -> "Size":
        if atom.function is None or atom not in self.atoms:
            number = len(self.atoms)
            self.atoms.append(atom)
            self.values.append(value)
        else:
            number = self.atoms.index(atom)
        return Size(self, (((number,), 1),))


def _is_integer(number: object) -> bool:
    return isinstance(number, int | Size | np.integer)


def _pinned(function: Callable[[Any, Any], Any], size: "Size", other: Any) -> Any:
    """With a float or an array. Anything else, such as an operand, is left to do it itself."""
    return function(int(size), other) if hasattr(other, "__float__") else NotImplemented


def _pinning(function: Callable[[Any, Any], Any]) -> Callable[["Size", Any], Any]:
    return lambda size, other: _pinned(function, size, other)


def _comparison(relation: Relation) -> Callable[["Size", Any], Any]:
    def compare(size: "Size", other: Any) -> Any:
        if not _is_integer(other):
            return _pinned(relation, size, other)
        difference = size - other
        low, high = bounds(difference)
        answer = relation(present(difference), 0)
        if any(relation(it, 0) != answer for it in (low, high, min(max(0, low), high))):
            size.unknowns.guards[relation, difference.polynomial] = answer
        return answer

    return compare


class Size:
    def __init__(self, unknowns: Unknowns, polynomial: Polynomial) -> None:
        self.unknowns, self.polynomial = unknowns, polynomial

    @cached_property
    def bounds(self) -> tuple[int, int]:
        low = high = 0
        for factors, coefficient in self.polynomial:
            ends = [coefficient]
            for atom in map(self.unknowns.atoms.__getitem__, factors):
                ends = [end * it for end in ends for it in (atom.low, atom.high)]
            low, high = low + min(ends), high + max(ends)
        return low, high

    def __add__(self, other: Any) -> Any:
        if not _is_integer(other):
            return _pinned(operator.add, self, other)
        return self._sum((*self.polynomial, *polynomial_of(other)))

    def __mul__(self, other: Any) -> Any:
        if not _is_integer(other):
            return _pinned(operator.mul, self, other)
        return self._sum(
            (tuple(sorted(mine + theirs)), a * b)
            for mine, a in self.polynomial
            for theirs, b in polynomial_of(other)
        )

    def __floordiv__(self, other: Any) -> Any:
        if not _is_integer(other):
            return _pinned(operator.floordiv, self, other)
        if isinstance(other, Size):
            return self._over_size(other)
        divisor = int(other)
        if divisor < 0:
            return -self // -divisor
        whole = self._sum(it for it in self.polynomial if it[1] % divisor == 0)
        rest = self - whole
        low, high = (it // divisor for it in bounds(rest))
        exact = self._sum((factors, it // divisor) for factors, it in polynomial_of(whole))
        return exact + self.unknowns.apply(operator.floordiv, rest, divisor, low, high)

    def __mod__(self, other: Any) -> Any:
        if not isinstance(other, int) or other <= 0:
            return self - self // other * other
        rest = self._sum((factors, it % other) for factors, it in self.polynomial)
        if not isinstance(rest, Size):
            return rest
        return self.unknowns.apply(operator.mod, rest, other, 0, other - 1)

    def __pow__(self, other: Any) -> Any:
        return self * self if isinstance(other, int) and other == 2 else int(self) ** other

    def __neg__(self) -> Any:
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + -other if _is_integer(other) else _pinned(operator.sub, self, other)

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __abs__(self) -> Any:
        return largest(self, -self)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __index__(self) -> int:
        self.unknowns.pin(self.polynomial)
        return specialised(self)

    def __float__(self) -> float:
        return float(int(self))

    def __hash__(self) -> int:
        return hash(int(self))

    def __repr__(self) -> str:
        return str(present(self))

    def __format__(self, specification: str) -> str:
        return format(present(self), specification)

    __radd__, __rmul__ = __add__, __mul__
    __truediv__ = _pinning(operator.truediv)
    __rtruediv__ = _pinning(lambda size, other: other / size)
    __rfloordiv__ = _pinning(lambda size, other: other // size)
    __rmod__ = _pinning(lambda size, other: other % size)
    __rpow__ = _pinning(lambda size, other: other**size)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    def _sum(self, terms: Iterable[tuple[tuple[int, ...], int]]) -> Any:
        gathered: dict[tuple[int, ...], int] = {}
        for factors, coefficient in terms:
            gathered[factors] = gathered.get(factors, 0) + coefficient
        polynomial = tuple(sorted(term for term in gathered.items() if term[1]))
        is_plain = not polynomial or not polynomial[-1][0]
        return evaluated(polynomial, ()) if is_plain else Size(self.unknowns, polynomial)

    def _over_size(self, divisor: "Size") -> Any:
        """Exact where the divisor is one term that divides each of ours."""
        (factors, coefficient), *others = divisor.polynomial
        terms = [(_without(mine, factors), it) for mine, it in self.polynomial]
        if divisor > 0 and not others and all(mine is not None for mine, _ in terms):
            return self._sum(terms) // coefficient  # type: ignore[arg-type]
        return 1 if divisor > 0 and same(self, divisor) else self // int(divisor)


def _without(factors: tuple[int, ...], removed: tuple[int, ...]) -> tuple[int, ...] | None:
    left = list(factors)
    for atom in removed:
        if atom not in left:
            return None
        left.remove(atom)
    return tuple(left)


def polynomial_of(size: Any) -> Polynomial:
    """Equal for sizes that are the same by their form. Unlike a `Size`, it can be a key."""
    return size.polynomial if isinstance(size, Size) else (((), int(size)),)


def present(size: Any) -> int:
    """The value in the run at hand, with no guard."""
    return evaluated(size.polynomial, size.unknowns.values) if isinstance(size, Size) else int(size)


def specialised(size: Any) -> int:
    """The value in the run at hand, with a guard. For what takes only a few different values."""
    value = present(size)
    operator.eq(size, value)  # for its guard
    return value


def bounds(size: Any) -> tuple[int, int]:
    return size.bounds if isinstance(size, Size) else (size, size)


def capacities(shape: Iterable[Any]) -> tuple[int, ...]:
    """The padded shape that holds a tensor in any run."""
    return tuple([max(it.bounds[1], 1) if isinstance(it, Size) else it for it in shape])


def varies(*sizes: object) -> bool:
    return Size in map(type, sizes)


def has_no_elements(shape: Iterable[Any]) -> bool:
    """In every run."""
    return any(not isinstance(size, Size) and not size for size in shape)


def same(a: Any, b: Any) -> bool:
    """Whether two sizes are equal by their form, which needs no guard."""
    return polynomial_of(a) == polynomial_of(b) if varies(a, b) else bool(a == b)


def same_shape(a: Sequence[Any], b: Sequence[Any]) -> bool:
    return len(a) == len(b) and all(map(same, a, b))


def smallest(a: Any, b: Any) -> Any:
    """As `min`, with no guard."""
    return _extreme(min, a, b)


def largest(a: Any, b: Any) -> Any:
    return _extreme(max, a, b)


def _extreme(pick: Callable[[int, int], int], a: Any, b: Any) -> Any:
    low, high = bounds(a - b)
    if high <= 0 or low >= 0:
        return a if (high <= 0) == (pick is min) else b
    unknowns = (a if isinstance(a, Size) else b).unknowns
    return unknowns.apply(pick, a, b, *map(pick, bounds(a), bounds(b)))


def rising(function: Callable[[int], int], size: Any) -> Any:
    """`function(size)`, for a function that never falls."""
    if not isinstance(size, Size):
        return function(size)
    return size.unknowns.apply(lambda it, _: function(it), size, 0, *map(function, size.bounds))


def common_shape(*shapes: Sequence[Any]) -> tuple[Any, ...]:
    """The shape that they broadcast to, with as few guards as can be."""
    rank = max(map(len, shapes))
    result: list[Any] = [1] * rank
    for shape in shapes:
        for axis, size in enumerate(shape, rank - len(shape)):
            other = result[axis]
            if same(size, 1) or same(size, other):
                continue
            if same(other, 1):
                result[axis] = size
            elif size == other:
                result[axis] = other if varies(size) else size
            elif other == 1:
                result[axis] = size
            elif size != 1:
                listed = " and ".join(str(list(shape)) for shape in shapes)
                raise TypeError(f"shapes {listed} do not broadcast")
    return tuple(result)
