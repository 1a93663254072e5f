"""What contexts, graphs and tensors share: `with` destroys them."""

from typing import NoReturn, Self


class Destroyable:
    def destroy(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.destroy()

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"an {type(self).__name__} holds a backend's memory and cannot be copied")
