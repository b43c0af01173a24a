"""The slow path of masked loads and stores, for the elements that the processor has none for."""

from dataclasses import dataclass

from tilewright.lowering.llvm.builder import Builder
from tilewright.lowering.llvm.routines import Routine, named
from tilewright.lowering.llvm.values import FALSE, Value, bytes_of
from tilewright.processors import Processor

MOST_ELEMENTS = 64
_RUN = 4


@dataclass(frozen=True)
class MaskedCopy(Routine):
    """The mask has a bit for each element. Runs of four, as in the tail of a row, go together."""

    element: str

    def parameters(self) -> list[Value]:
        return [*named("ptr", "target source"), *named("i64", "mask")]

    def write(self, code: Builder, processor: Processor) -> None:
        target, source, mask = self.parameters()
        left = code.variable(mask)
        with code.forever() as go_on_if:
            bits = left.get()
            go_on_if(code.compare("ne", bits, 0))
            first = code.intrinsic("cttz", bits, flags=[FALSE])
            distance = code.mul(first, bytes_of(self.element))
            whole_run = (1 << _RUN) - 1
            ahead = code.binary("and", code.binary("lshr", bits, first), whole_run)
            for is_run in code.branches(code.compare("eq", ahead, whole_run)):
                count = _RUN if is_run else 1
                elements = code.load(code.offset(source, distance), self.element, count)
                code.store(elements, code.offset(target, distance))
                left.set(code.binary("xor", bits, code.binary("shl", (1 << count) - 1, first)))
