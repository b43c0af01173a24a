"""Masked loads and stores, for the elements that the processor has none for."""

from dataclasses import dataclass

from tilewright.lowering.llvm.builder import Builder
from tilewright.lowering.llvm.routines import Routine, named
from tilewright.lowering.llvm.values import FALSE, Value, bytes_of, vector_type, zero
from tilewright.processors import Processor

_SMALLEST_PAGE = 4096


def _copy_lanes(code: Builder, target: Value, source: Value, element: str, mask: Value) -> None:
    left = code.variable(mask)
    with code.forever() as go_on_if:
        bits = left.get()
        go_on_if(code.compare("ne", bits, 0))
        distance = code.mul(code.intrinsic("cttz", bits, flags=[FALSE]), bytes_of(element))
        code.store(code.load(code.offset(source, distance), element), code.offset(target, distance))
        left.set(code.binary("and", bits, code.sub(bits, 1)))


@dataclass(frozen=True)
class MaskedLoad(Routine):
    """The mask has a bit for each lane. The lanes that are off get any value."""

    element: str
    lanes: int

    def parameters(self) -> list[Value]:
        return [*named("ptr", "address"), *named("i64", "mask")]

    def write(self, code: Builder, processor: Processor) -> Value:
        address, mask = self.parameters()
        within = code.binary("and", code.cast("ptrtoint", address, "i64"), _SMALLEST_PAGE - 1)
        is_one_page = code.compare("ule", within, _SMALLEST_PAGE - self.lanes * bytes_of(self.element))
        # One live lane shows that the page can be read.
        with code.when(code.all_of([is_one_page, code.compare("ne", mask, 0)])):
            code.leave(code.load(address, self.element, self.lanes))
        copy = code.stack_slot(vector_type(self.element, self.lanes))
        code.store(zero(self.element, self.lanes), copy)
        _copy_lanes(code, copy, address, self.element, mask)
        return code.load(copy, self.element, self.lanes)


@dataclass(frozen=True)
class MaskedStore(Routine):
    element: str
    lanes: int

    def parameters(self) -> list[Value]:
        return [Value("%value", self.element, self.lanes), *named("ptr", "address"), *named("i64", "mask")]

    def write(self, code: Builder, processor: Processor) -> None:
        value, address, mask = self.parameters()
        with code.when(code.compare("eq", mask, (1 << self.lanes) - 1)):
            code.store(value, address)
            code.leave()
        copy = code.stack_slot(value.type)
        code.store(value, copy)
        _copy_lanes(code, address, copy, self.element, mask)
