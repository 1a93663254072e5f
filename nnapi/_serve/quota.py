"""A limit on the memory that one page can make this process hold."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from nnapi._errors import OperationError

MAX_PAGE_BYTES = 2**33
_OBJECT_BYTES = 2**10  # roughly what a node, an operand or a handle takes


class Quota:
    """The bytes of tensors and constants, by the id of the object that holds them."""

    def __init__(self) -> None:
        self.total = 0
        self._held: Counter[int] = Counter()

    def charge(self, id: int, nbytes: int = 0) -> None:
        with self.charging(id, nbytes):
            pass

    @contextmanager
    def charging(self, id: int, nbytes: int) -> Iterator[None]:
        """Refuses before the block, and charges only if it succeeds."""
        nbytes += _OBJECT_BYTES
        if self.total + nbytes > MAX_PAGE_BYTES:
            raise OperationError(
                f"a page may hold {MAX_PAGE_BYTES:,} bytes; destroy some graphs or tensors"
            )
        yield
        self._held[id] += nbytes
        self.total += nbytes

    def refund(self, id: int) -> int:
        nbytes = self._held.pop(id, 0)
        self.total -= nbytes
        return nbytes
