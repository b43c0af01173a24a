"""What the native back end knows of a processor."""

from collections.abc import Collection
from typing import NamedTuple


class Processor(NamedTuple):
    triple: str
    lanes: int
    """How many 32-bit elements fill a vector register."""
    registers: int
    converts_half: bool = False
    masked_widths: tuple[int, ...] = ()
    """The widths of element, in bits, that it loads and stores under a mask."""
    gathers: bool = False
    """Whether it has masked gathers and scatters that beat a lane at a time."""
    permutes: bool = False
    """Whether one instruction picks a register's 32-bit lanes by the numbers in another."""
    dots: tuple[str, ...] = ()
    """Its instructions for sums of narrow products, as `analysis.cpu.micro_kernels` names them."""
    multiplies_by_lane: bool = False
    """Whether a factor may be one lane of a register, which then needs no broadcast."""
    has_fma: bool = True
    keeps_signalling_nans: bool = False
    """Whether its minimum and maximum pass over quiet NaNs only."""

    @classmethod
    def of(cls, triple: str, features: Collection[str]) -> "Processor":
        """From LLVM's names for the machine and its features."""
        if triple.startswith("x86_64"):
            return _x86(triple, features)
        return _neon(triple, features) if is_arm(triple) else cls(triple, lanes=4, registers=32)


def is_arm(triple: str) -> bool:
    return triple.startswith(("aarch64", "arm64"))


def _neon(triple: str, features: Collection[str]) -> Processor:
    dots = ["smlal"]
    dots += ["sdot"] * ("dotprod" in features)
    dots += ["fmlal"] * ("fp16fml" in features)
    # Nothing shows that it beats `f32` on Apple's cores, and it rounds less well.
    dots += ["bfdot"] * ("bf16" in features and "apple" not in triple)
    return Processor(
        triple,
        4,
        32,
        converts_half=True,
        dots=tuple(dots),
        multiplies_by_lane=True,
        keeps_signalling_nans=True,
    )


def _x86(triple: str, features: Collection[str]) -> Processor:
    converts_half = "f16c" in features
    if "avx512bw" in features:
        dots = ["pmaddwd"]
        dots += ["dpbusd"] * ("avx512vnni" in features)
        dots += ["dpbf16ps"] * ("avx512bf16" in features)
        return Processor(
            triple, 16, 32, converts_half, (8, 16, 32, 64), gathers=True, permutes=True, dots=tuple(dots)
        )
    if "avx2" in features:
        dots = ["pmaddwd"]
        dots += ["dpbusd"] * ("avxvnni" in features)
        return Processor(triple, 8, 16, converts_half, (32, 64), permutes=True, dots=tuple(dots))
    return Processor(triple, 4, 16, converts_half, dots=("pmaddwd",), has_fma="fma" in features)
