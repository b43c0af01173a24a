"""Assertions and printing."""

from collections.abc import Sequence
from hashlib import sha256
from math import prod

from xdsl.dialects import cf, llvm
from xdsl.dialects.builtin import AnyFloat, IntAttr, IntegerType, StringAttr, f64, i1, i8, i32, i64
from xdsl.ir import Operation, SSAValue

from tilewright.dialects import tt
from tilewright.dialects.shapes import bit_width, shape_of
from tilewright.dialects.upstream import arith
from tilewright.lowering.linalg.combining import reduce
from tilewright.lowering.linalg.externals import declare
from tilewright.lowering.linalg.numbers import rewrites_numbers
from tilewright.lowering.linalg.tensors import extract, reshape, uniform
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.control_flow import for_loop
from tilewright.rewriting.patterns import Rewritten
from tilewright.syntax.diagnostics import source_position

_PRINTF = llvm.LLVMFunctionType([llvm.LLVMPointerType()], i32, is_variadic=True)


@rewrites_numbers(tt.AssertOp)
def lower_assert(b: TileBuilder, op: tt.AssertOp) -> Rewritten:
    if (holds := uniform(op.operands[0])) is None:
        elements = reshape(b, op.operands[0], [prod(shape_of(op.operands[0].type))])
        start = b.constant(1, i1)
        (holds,) = reduce(b, [elements], [start], 0, lambda b, x, y: [b.binary(arith.AndIOp, x, y)])
    b.insert(cf.AssertOp(holds, f"{source_position(op) or 'kernel'}: assertion failed: {op.message.data}"))
    return []


def _printf(b: TileBuilder, op: Operation, text: str, values: Sequence[SSAValue]) -> None:
    data = f"{text}\0".encode()
    name = f"printf.format.{sha256(data).hexdigest()[:16]}"
    type = llvm.LLVMArrayType(IntAttr(len(data)), i8)
    declare(b, op, name, llvm.GlobalOp(type, name, "private", constant=True, value=StringAttr(data.decode())))
    declare(b, op, "printf", llvm.FuncOp("printf", _PRINTF, llvm.LinkageAttr("external")))
    address = b.insert(llvm.AddressOfOp(name, llvm.LLVMPointerType())).result
    b.insert(llvm.CallOp("printf", address, *values, return_type=i32, var_callee_type=_PRINTF))


def _printable(b: TileBuilder, element: SSAValue, is_hex: bool, is_signed: bool) -> tuple[str, SSAValue]:
    """A conversion of `printf`, and `element` as the type that it takes."""
    width = bit_width(element.type)
    if isinstance(element.type, AnyFloat):
        if not is_hex:
            return "%f", b.cast(element, f64)
        element = b.make(arith.BitcastOp, [element], IntegerType(width))
    if is_signed and not is_hex and width > 1:
        return "%lld", b.cast(element, i64)
    wide = element if width == 64 else b.cast(element, i64, signed=False)
    return f"0x%0{max(width // 4, 2)}llx" if is_hex else "%llu", wide


@rewrites_numbers(tt.PrintOp)
def lower_print(b: TileBuilder, op: tt.PrintOp) -> Rewritten:
    """One line for each element, as Triton prints on a GPU."""
    program = [b.insert(tt.GetProgramIdOp(axis)).results[0] for axis in range(3)]
    heading = "pid (%d, %d, %d)"
    prefix = op.prefix.data.replace("%", "%%")
    if not op.operands:
        _printf(b, op, f"{heading}{prefix}\n", program)

    def print_elements(b: TileBuilder, number: int, position: Sequence[SSAValue]) -> Sequence[SSAValue]:
        tile = op.operands[number]
        shape = shape_of(tile.type)
        if len(position) < len(shape):
            size = shape[len(position)]
            return for_loop(b, 0, size, [], lambda b, at: print_elements(b, number, [*position, at])).results
        element = extract(b, tile, position) if shape else tile
        conversion, value = _printable(b, element, bool(op.hex.value.data), op.signs[number])
        where = ", ".join(f"%{len(str(size - 1))}d" for size in shape)
        operand = f"(operand {number}) " if len(op.operands) > 1 else ""
        values = [*program, *(b.cast(at, i32) for at in position), value]
        _printf(b, op, f"{heading} idx ({where}){prefix}{operand}{conversion}\n", values)
        return []

    for number in range(len(op.operands)):
        print_elements(b, number, [])
    return []
