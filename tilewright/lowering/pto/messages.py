"""`tt.print` and `tt.assert`."""

from xdsl.dialects.builtin import AnyFloat, IntegerType, i1, i32, i64
from xdsl.ir import SSAValue

from tilewright.dialects import pto, tt
from tilewright.dialects.shapes import bit_width, element_of, shape_of
from tilewright.dialects.upstream import arith
from tilewright.lowering.pto.pto_builder import PTOBuilder
from tilewright.lowering.pto.vector import VectorLowering
from tilewright.syntax.diagnostics import error_at


def _print_text(code: PTOBuilder, text: str) -> None:
    code.emit(pto.PrintOp(text.replace("%", "%%"), code.constant(0, i32)))


def _print_program(core: VectorLowering) -> None:
    for pattern, number in zip(("pid (%d", ", %d", ", %d)"), core.program):
        core.code.emit(pto.PrintOp(pattern, number))


def _print_number(core: VectorLowering, number: SSAValue, is_signed: bool, in_hex: bool) -> None:
    code = core.code
    bits = bit_width(number.type)
    if in_hex:
        wide = code.cast(core.bitcast(number, IntegerType(bits)), i64, signed=False)
        _print_text(code, "0x")
        for shift in (32, 0) if bits == 64 else (0,):
            word = code.cast(code.value(arith.ShRUIOp(wide, code.constant(shift, i64))), i32)
            code.emit(pto.PrintOp(f"%0{max(min(bits, 32), 8) // 4}lx", code.cast(word, i64, signed=False)))
    elif isinstance(number.type, AnyFloat):
        code.emit(pto.PrintOp("%f", core.as_f32(number)))
    else:
        code.emit(pto.PrintOp("%ld" if is_signed else "%lu", code.cast(number, i64, is_signed and bits > 1)))


def lower_print(core: VectorLowering, op: tt.PrintOp) -> None:
    code = core.code
    if not op.args:
        _print_program(core)
        _print_text(code, f"{op.prefix.data}\n")
    for position, (value, is_signed) in enumerate(zip(op.args, op.signs)):
        shape = shape_of(value.type)
        element = element_of(value.type)
        if not isinstance(element, IntegerType) and bit_width(element) not in (16, 32):
            raise error_at(op, f"cannot print a {element} on an Ascend core")
        core.fetch([value])
        with core.each_position([0] * len(shape), shape, "has no vector instruction") as at:
            _print_program(core)
            _print_text(code, " idx (")
            for axis, (index, size) in enumerate(zip(at, shape)):
                code.emit(pto.PrintOp(f"{', ' * bool(axis)}%{len(str(size - 1))}d", code.cast(index, i32)))
            _print_text(code, f"){op.prefix.data}" + f"(operand {position}) " * (len(op.args) > 1))
            _print_number(core, core.element(value, at), bool(is_signed), bool(op.hex.value.data))
            _print_text(code, "\n")


def lower_assert(core: VectorLowering, op: tt.AssertOp) -> None:
    """The condition has been reduced to one boolean."""
    code = core.code
    with code.when(code.value(arith.XOrIOp(core.scalars[op.condition], code.constant(1, i1)))):
        _print_program(core)
        _print_text(code, f": assertion failed: {op.message.data}\n")
        code.emit(pto.TrapOp())
