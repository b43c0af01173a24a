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
from tilewright.lowering.linalg.rules import Lowered, Rules
from tilewright.lowering.linalg.tensors import extract, loop, reshape, uniform
from tilewright.rewriting import TileBuilder
from tilewright.syntax.diagnostics import source_position

ASSERT_RULES, PRINT_RULES = Rules(), Rules()

_PRINTF = llvm.LLVMFunctionType([llvm.LLVMPointerType()], i32, is_variadic=True)


@ASSERT_RULES.of(tt.AssertOp)
def _assert(b: TileBuilder, op: tt.AssertOp) -> Lowered:
    if (holds := uniform(op.operands[0])) is None:
        lanes = reshape(b, op.operands[0], [prod(shape_of(op.operands[0].type))])
        (holds,) = reduce(b, [lanes], [b.constant(1, i1)], 0, lambda b, x, y: [b.binary(arith.AndIOp, x, y)])
    b.insert(cf.AssertOp(holds, f"{source_position(op) or 'kernel'}: assertion failed: {op.message.data}"))
    return []


def _printf(b: TileBuilder, op: Operation, text: str, values: Sequence[SSAValue]) -> None:
    data = f"{text}\0".encode()
    name, type = f"printf.format.{sha256(data).hexdigest()[:16]}", llvm.LLVMArrayType(IntAttr(len(data)), i8)
    declare(b, op, name, llvm.GlobalOp(type, name, "private", constant=True, value=StringAttr(data.decode())))
    declare(b, op, "printf", llvm.FuncOp("printf", _PRINTF, llvm.LinkageAttr("external")))
    address = b.insert(llvm.AddressOfOp(name, llvm.LLVMPointerType())).result
    b.insert(llvm.CallOp("printf", address, *values, return_type=i32, var_callee_type=_PRINTF))


def _printable(b: TileBuilder, lane: SSAValue, is_hex: bool, is_signed: bool) -> tuple[str, SSAValue]:
    """A conversion of `printf`, and `lane` as the type that it takes."""
    width = bit_width(lane.type)
    if isinstance(lane.type, AnyFloat):
        if not is_hex:
            return "%f", b.cast(lane, f64)
        lane = b.make(arith.BitcastOp, [lane], IntegerType(width))
    if is_signed and not is_hex and width > 1:
        return "%lld", b.cast(lane, i64)
    wide = lane if width == 64 else b.make(arith.ExtUIOp, [lane], i64)
    return f"0x%0{max(width // 4, 2)}llx" if is_hex else "%llu", wide


@PRINT_RULES.of(tt.PrintOp)
def _print(b: TileBuilder, op: tt.PrintOp) -> Lowered:
    """One line for each lane, as Triton prints on a GPU."""
    program = [b.insert(tt.GetProgramIdOp(axis)).results[0] for axis in range(3)]
    heading, prefix = "pid (%d, %d, %d)", op.prefix.data.replace("%", "%%")
    if not op.operands:
        _printf(b, op, f"{heading}{prefix}\n", program)

    def print_lanes(b: TileBuilder, number: int, position: Sequence[SSAValue]) -> Sequence[SSAValue]:
        tile = op.operands[number]
        shape = shape_of(tile.type)
        if len(position) < len(shape):
            return loop(b, 0, shape[len(position)], [], lambda b, at: print_lanes(b, number, [*position, at]))
        lane = extract(b, tile, position) if shape else tile
        conversion, value = _printable(b, lane, bool(op.hex.value.data), op.signs[number])
        where = ", ".join(f"%{len(str(size - 1))}d" for size in shape)
        operand = f"(operand {number}) " if len(op.operands) > 1 else ""
        values = [*program, *(b.cast(at, i32) for at in position), value]
        _printf(b, op, f"{heading} idx ({where}){prefix}{operand}{conversion}\n", values)
        return []

    for number in range(len(op.operands)):
        print_lanes(b, number, [])
    return []
