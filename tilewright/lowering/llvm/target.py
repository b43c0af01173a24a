"""What code generation needs to know of a CPU."""

from collections.abc import Collection
from typing import NamedTuple


class Target(NamedTuple):
    triple: str
    lanes: int
    """How many 32-bit elements fill a vector register. Loops over all types take this many at a time."""
    registers: int
    converts_half: bool
    multiplies_bf16: bool

    @classmethod
    def of(cls, triple: str, features: Collection[str]) -> "Target":
        if not triple.startswith("x86_64"):
            return cls(triple, 4, 32, triple.startswith(("aarch64", "arm64")), False)
        if "avx512bw" in features:
            return cls(triple, 16, 32, True, "avx512bf16" in features)
        return cls(triple, 8 if "avx2" in features else 4, 16, "f16c" in features, False)

    def lanes_along(self, length: int, vectors: int = 1) -> int:
        """The widest step that divides `length`, so that no loop over a tile has a remainder."""
        return min(length & -length, self.lanes * vectors)
