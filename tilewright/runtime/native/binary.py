"""A compiled kernel, with all that launching it needs."""

import json
from typing import NamedTuple

from tilewright.errors import Position
from tilewright.runtime.signature import Signature


class Site(NamedTuple):
    """An assertion or a print in the kernel."""

    text: str
    position: Position | None
    operands: list[tuple[str, list[int], bool]]
    """What is printed: each element type, shape and whether it is signed."""
    hexadecimal: bool
    prints: bool


class Binary(NamedTuple):
    """Its bytes are only for caches: they fit one release and one `host_key`."""

    signature: Signature
    machine_code: bytes
    symbol: str
    arena_size: int
    group_size: int
    work: int
    sites: list[Site]

    def to_bytes(self) -> bytes:
        header = json.dumps([self.signature.to_json(), *self[2:]])
        return header.encode() + b"\n" + self.machine_code

    @classmethod
    def from_bytes(cls, data: bytes) -> "Binary":
        header, _, machine_code = data.partition(b"\n")
        signature, symbol, arena_size, group_size, work, fields = json.loads(header)
        sites = [Site(text, position and Position(*position), *rest) for text, position, *rest in fields]
        return cls(Signature.from_json(signature), machine_code, symbol, arena_size, group_size, work, sites)
