"""Why a line or a kernel takes its time, and what would help."""

from typing import NamedTuple


class Cause(NamedTuple):
    name: str
    advice: str


MEMORY = Cause(
    "contiguous memory",
    "Only moving fewer bytes helps: a narrower type, or fusing this kernel with its neighbour.",
)
GATHER = Cause(
    "gather",
    "Each element has an address of its own. Index whole rows, with the last axis contiguous.",
)
SCATTER = Cause("scatter", GATHER.advice)
ATOMIC = Cause(
    "atomic, element by element",
    "Each element is a locked instruction. Reduce within the program first, or store partial results.",
)
LOCKED_ATOMIC = Cause(
    "atomic add, row by row",
    "Each row is read and written back under a lock. Use tl.store where one program owns the elements.",
)
MATMUL = Cause("matmul", "It runs on the micro-kernel. Only fewer or narrower products help.")
NARROW_MATMUL = Cause("narrow matmul", "The result's rows do not fill a vector. Use a wider block.")
TRANSPOSE = Cause(
    "transpose",
    "The tile is turned in registers. Lay the tensor out so that its last axis is contiguous.",
)
TILES = Cause(
    "tile traffic",
    "Tiles are kept in memory between loops. Smaller ones stay in the nearest cache.",
)
SHUFFLE = Cause(
    "tile rearranged",
    "Elements move within a tile one at a time. Keep the last axis in place.",
)
SCAN = Cause(
    "scan", "A scan along the last axis takes several shuffles for each vector. One along rows does not."
)
SCALAR = Cause("scalar code", "This runs once for each program, row or element. Use a longer last axis.")
ARITHMETIC = Cause("vector arithmetic", "It runs on whole vectors. Only fewer operations help.")
DOUBLES = Cause("f64 arithmetic", "A vector holds half as many f64 as f32. Use f32 where it is enough.")
FLOAT_DIVISION = Cause(
    "division or square root",
    "Each takes as long as a dozen multiplications. Multiply by a reciprocal that is taken once.",
)
INTEGER_DIVISION = Cause(
    "integer division",
    "It is done in f64, or by element. Make the divisor a tl.constexpr, or give the grid another axis.",
)


def strided(distance: int, size: int, line_bytes: int) -> Cause:
    used = max(line_bytes // distance, 1) * size
    return Cause(
        "strided access",
        f"Elements lie {distance} bytes apart, so a cache line of {line_bytes} bytes gives it {used}. "
        "Make the last axis contiguous.",
    )


def library_call(function: str, type: str) -> Cause:
    remedy = (
        "In f32 it runs on vectors." if type == "f64" and function != "remf" else "Use it on fewer elements."
    )
    return Cause(
        f"{type} {function}, element by element", f"Each element is a call to the C library. {remedy}"
    )
