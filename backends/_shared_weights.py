"""One copy of each packed constant for all the graphs of a context."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import Generic, TypeVar

Upload = TypeVar("Upload")


class SharedWeights(Generic[Upload]):
    """Uploads counted by key, such as a view's `constant_key` with the name of its packing."""

    def __init__(self, free: Callable[[Upload], None]) -> None:
        self._free = free
        self._uploads: dict[Hashable, Upload] = {}
        self._users: Counter[Hashable] = Counter()

    def __contains__(self, key: Hashable) -> bool:
        return key in self._uploads

    def acquire(self, key: Hashable, upload: Callable[[], Upload]) -> Upload:
        if key not in self._uploads:
            self._uploads[key] = upload()
        self._users[key] += 1
        return self._uploads[key]

    def release(self, keys: Iterable[Hashable]) -> None:
        """Undo one `acquire` for each key."""
        for key in keys:
            self._users[key] -= 1
            if not self._users[key]:
                del self._users[key]
                self._free(self._uploads.pop(key))
