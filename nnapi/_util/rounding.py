"""Integer rounding for sizes."""


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)
