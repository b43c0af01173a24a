"""A compiled kernel, with all that launching it needs."""

import json
from collections.abc import Sequence
from io import BytesIO
from typing import Literal, NamedTuple

from tilewright.errors import Position
from tilewright.runtime.signature import Signature


class Site(NamedTuple):
    """An assertion, a print or a waiting loop in the kernel."""

    text: str
    position: Position | None
    operands: list[tuple[str, list[int], bool]]
    """What is printed: each element type, shape and whether it is signed."""
    hexadecimal: bool
    kind: Literal["assertion", "print", "wait"]


class Binary(NamedTuple):
    """Its bytes are only for caches: they fit one release and one `host_key`."""

    signature: Signature
    objects: list[bytes]
    """The kernel's object file, and one for each routine that it calls."""
    symbol: str
    arena_size: int
    group_size: int
    order: Sequence[int]
    """The grid's axes, the fastest first."""
    work: int
    sites: list[Site]

    def to_bytes(self) -> bytes:
        header = json.dumps([self.signature.to_json(), list(map(len, self.objects)), *self[2:]])
        return b"".join([header.encode(), b"\n", *self.objects])

    @classmethod
    def from_bytes(cls, data: bytes) -> "Binary":
        stream = BytesIO(data)
        signature, lengths, symbol, arena_size, group_size, order, work, fields = json.loads(
            stream.readline()
        )
        objects = list(map(stream.read, lengths))
        sites = [Site(text, position and Position(*position), *rest) for text, position, *rest in fields]
        return cls(
            Signature.from_json(signature), objects, symbol, arena_size, group_size, order, work, sites
        )
