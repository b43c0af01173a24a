"""Transposing a matrix, a square of registers at a time."""

from dataclasses import dataclass

from tilewright.lowering.llvm.builder import Builder
from tilewright.lowering.llvm.routines import Routine, named
from tilewright.lowering.llvm.values import Value
from tilewright.processors import Processor

_ELEMENTS = {1: "i8", 2: "i16", 4: "float", 8: "double"}


@dataclass(frozen=True)
class Transpose(Routine):
    """Strides are in bytes."""

    element_bytes: int
    block: int

    def parameters(self) -> list[Value]:
        return [*named("ptr", "source result"), *named("i64", "rows columns source_stride result_stride")]

    def write(self, code: Builder, processor: Processor) -> None:
        source, result, rows, columns, source_stride, result_stride = self.parameters()
        size = self.element_bytes
        block = self.block
        with code.counted(0, rows, block) as top, code.counted(0, columns, block) as left:
            corner = code.offset(source, code.mul(top, source_stride), code.mul(left, size))
            places = [code.offset(corner, code.mul(source_stride, row)) for row in range(block)]
            corner = code.offset(result, code.mul(left, result_stride), code.mul(top, size))
            for row, vector in enumerate(_load_transposed(code, places, _ELEMENTS[size], size)):
                code.store(vector, code.offset(corner, code.mul(result_stride, row)))


def _load_transposed(code: Builder, places: list[Value], element: str, size: int) -> list[Value]:
    """Swaps the off-diagonal blocks of each size in turn. Loads do the largest, which would cross lanes."""
    count = len(places)
    half = count // 2
    rows = []
    for at in range(count):
        halves = (code.offset(places[at % half + down], at // half * half * size) for down in (0, half))
        first, second = (code.load(place, element, half) for place in halves)
        rows.append(code.shuffle(first, second, range(count)))
    for block in (1 << power for power in range(half.bit_length() - 1)):
        upper = [count + lane - block if lane & block else lane for lane in range(count)]
        lower = [pick + block for pick in upper]
        rows = [
            code.shuffle(rows[at & ~block], rows[at | block], lower if at & block else upper)
            for at in range(count)
        ]
    return rows
