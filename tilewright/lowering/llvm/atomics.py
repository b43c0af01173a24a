"""The rules for ops that update memory atomically, a lane at a time."""

from xdsl.dialects.builtin import bf16, f16
from xdsl.ir import Operation

from tilewright.dialects import tts
from tilewright.dialects.shapes import element_of
from tilewright.lowering.llvm.access import Access
from tilewright.lowering.llvm.code import Code, Value, bits_of, zero
from tilewright.lowering.llvm.cursor import Cursor
from tilewright.lowering.llvm.memory import ATOMIC_WORK, allocate_results, define
from tilewright.lowering.llvm.program import Program, rule
from tilewright.lowering.llvm.sweep import Sweep, sweep
from tilewright.lowering.llvm.tiles import lengths_of
from tilewright.syntax.diagnostics import error_at


@rule("tts.atomic_rmw", "tts.atomic_cas")
def _atomic(program: Program, op: tts.AtomicRMWOp | tts.AtomicCASOp) -> None:
    code, access = program.code, Access(program, op)
    program.work += ATOMIC_WORK
    allocate_results(program, op)
    if total := program.totals.get(op):
        is_on = code.all_of([access.is_on, *(Cursor(program, ()).vector(mask) for mask in access.view.masks)])
        total.aim_at(access.origin, is_on, [axis[1:] for axis in access.axes])
        for cursor, _ in sweep(program, op, lengths_of(op.result)).steps():
            total.add(cursor.point, cursor.vector(op.operands[1]))
        return
    for cursor, _ in Sweep(program, op, lengths_of(op.result), 1).steps():
        address, live, old = (
            access.first_addresses(cursor),
            access.live(cursor),
            code.variable(zero(access.element)),
        )
        values = [cursor.vector(operand) for operand in op.operands[1:]]
        with code.when(live):
            old.set(
                _swap_if(code, address, *values)
                if len(values) == 2
                else _update(program, op, address, *values)
            )
        define(program, op.result, cursor.point, old.get())


def _swap_if(code: Code, address: Value, expected: Value, value: Value) -> Value:
    bits = f"i{bits_of(value.element)}"
    operands = ", ".join(str(code.cast("bitcast", each, bits)) for each in (expected, value))
    pair = code.emit(f"cmpxchg {address}, {operands} seq_cst seq_cst", f"{{{bits}, i1}}")
    return code.cast("bitcast", code.emit(f"extractvalue {pair}, 0", bits), value.element)


def _update(program: Program, op: Operation, address: Value, value: Value) -> Value:
    assert isinstance(op, tts.AtomicRMWOp)
    code, element = program.code, element_of(op.result.type)
    if op.kind != "fadd" or value.element in ("float", "double"):
        return code.emit(
            f"atomicrmw {op.kind.replace('exch', 'xchg')} {address}, {value} seq_cst", value.element
        )
    if element == f16 and program.target.converts_half:
        old = code.emit(f"atomicrmw fadd {address}, {code.cast('bitcast', value, 'half')} seq_cst", "half")
        return code.cast("bitcast", old, "i16")
    if element != bf16:
        raise error_at(op, f"cannot add {element} atomically on this CPU")
    guess = code.variable(code.emit(f"load atomic i16, {address} monotonic, align 2", "i16"))

    def fails() -> Value:
        expected = guess.get()
        guess.set(found := _swap_if(code, address, expected, _add_bf16(code, expected, value)))
        return code.compare("ne", found, expected)

    with code.repeat(fails):
        pass
    return guess.get()


def _add_bf16(code: Code, *terms: Value) -> Value:
    widened = (
        code.cast("bitcast", code.binary("shl", code.cast("zext", each, "i32"), 16), "float")
        for each in terms
    )
    bits = code.cast("bitcast", code.binary("fadd", *widened), "i32")
    # To nearest, ties to even. The low half of a NaN that comes of two bf16 is zero, so it stays one.
    bias = code.add(code.binary("and", code.binary("lshr", bits, 16), 1), 0x7FFF)
    return code.cast("trunc", code.binary("lshr", code.add(bits, bias), 16), "i16")
