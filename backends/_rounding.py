"""Integer rounding for sizes of tiles, blocks and buffers."""


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)
