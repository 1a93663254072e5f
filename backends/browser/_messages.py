"""What travels between Python and a page: JSON, and buffers as bytes. See page/messages.js.

A message is a little-endian uint32 length, that many bytes of JSON `[body, [size, ...]]`, and
buffers of those sizes, each of which starts at a multiple of 8.
"""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nnapi._graph.data_types import Array

Buffer: TypeAlias = bytes | memoryview

MAX_JSON_BYTES = 2**26
_ALIGNMENT = 8


class Message(NamedTuple):
    body: Any
    buffers: Sequence[Buffer] = ()


def bytes_of(array: Array) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def encode(message: Message) -> bytes:
    text = json.dumps([message.body, [len(it) for it in message.buffers]]).encode()
    parts: list[Buffer] = [len(text).to_bytes(4, "little"), text]
    end = 4 + len(text)
    for buffer in message.buffers:
        parts += [bytes(-end % _ALIGNMENT), buffer]
        end += -end % _ALIGNMENT + len(buffer)
    return b"".join(parts)


def decode(data: bytes) -> Message:
    """Raises `ValueError` if it is not a message."""
    end = 4 + int.from_bytes(data[:4], "little")
    if end > min(len(data), MAX_JSON_BYTES):
        raise ValueError("the message's JSON is cut short or too long")
    try:
        body, sizes = json.loads(data[4:end])
        buffers = []
        for size in sizes:
            if size < 0:
                raise ValueError("a buffer's size is negative")
            start = end + -end % _ALIGNMENT
            end = start + size
            buffers.append(memoryview(data)[start:end])
    except (TypeError, RecursionError):
        raise ValueError("the message's JSON is not a body and a list of sizes") from None
    if end != len(data):
        raise ValueError(f"the message has {len(data):,} bytes, and declares {end:,}")
    return Message(body, buffers)
