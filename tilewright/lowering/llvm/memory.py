"""The rules for ops that fill a tile, store one, or update memory atomically."""

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, bf16, f16
from xdsl.ir import Operation, SSAValue

from tilewright.dialects import tts
from tilewright.dialects.shapes import element_of
from tilewright.dialects.upstream import arith
from tilewright.lowering.llvm.access import Access
from tilewright.lowering.llvm.code import Code, Condition, Index, Value, bits_of, bytes_of, zero
from tilewright.lowering.llvm.elementwise import llvm_element, number
from tilewright.lowering.llvm.fusion import is_tile
from tilewright.lowering.llvm.program import FILL, Program, rule
from tilewright.lowering.llvm.sweep import Sweep, sweep
from tilewright.lowering.llvm.tiles import Buffer, Point, lengths_of
from tilewright.syntax.diagnostics import error_at

_ATOMIC_WORK = 64


def define(program: Program, result: SSAValue, point: Point, value: Value) -> None:
    """Give a result, whose memory exists if it is a tile, its lanes at `point`."""
    if is_tile(result):
        program.buffers[result].store(point, value)
    else:
        program.scalars[result] = value


def allocate_results(program: Program, op: Operation) -> None:
    for result in filter(is_tile, op.results):
        program.allocate(result, op)


@rule(FILL, "tts.read", "tt.splat")
def _fill(program: Program, op: Operation) -> None:
    allocate_results(program, op)
    is_volatile = isinstance(op, tts.ReadOp) and op.is_volatile
    if is_volatile:
        program.work += _ATOMIC_WORK
        program.code.do("fence acq_rel")
    for cursor, _ in sweep(program, op, lengths_of(op.results[0])).steps():
        define(program, op.results[0], cursor.point, cursor.compute(op, cursor.point))
    if is_volatile:
        program.code.do("fence acquire")


@rule("arith.constant")
def _constant(program: Program, op: arith.ConstantOp) -> None:
    if (known := arith.constant_value(op.result)) is not None:
        program.scalars[op.result] = number(known, op.result.type, op)
        return
    if not isinstance(op.value, DenseIntOrFPElementsAttr):
        raise error_at(op, "holds a value that the native engine does not support")
    code, data = program.code, op.value.data.data
    symbol, escaped = f"tile.{len(code.declarations)}", "".join(f"\\{byte:02X}" for byte in data)
    code.declarations[symbol] = f'@{symbol} = private constant [{len(data)} x i8] c"{escaped}"'
    element = llvm_element(op.result.type, op)
    program.buffers[op.result] = Buffer(code, Value(f"@{symbol}", "ptr"), element, lengths_of(op.result))


@rule("tts.write")
def _write(program: Program, op: tts.WriteOp) -> None:
    code, store, lengths = program.code, Access(program, op), lengths_of(op.value)
    fused = sweep(program, op, lengths, store)
    # All of a load comes before the store after it, so one loop does both only if they cannot meet.
    is_safe = not lengths or code.all_of(_cannot_meet(store, load) for load in fused.loads)
    for is_direct in code.branches(is_safe):
        if is_direct:
            for cursor, segment in fused.steps():
                store.write(cursor, cursor.vector(op.value), segment)
            continue
        with program.scratch(store.element, lengths) as staged:
            for cursor, _ in fused.steps(is_rare=True):
                staged.store(cursor.point, cursor.vector(op.value))
            for cursor, _ in fused.steps(is_rare=True):
                store.write(cursor, staged.load(cursor.point))


def _extent(access: Access) -> tuple[Index, Index]:
    """The first byte within bounds, and the one past the last."""
    code = access.code
    low: Index = code.cast("ptrtoint", access.origin, "i64")
    high = code.add(low, bytes_of(access.element))
    for axis in access.axes:
        stride = code.mul(axis.stride, bytes_of(access.unit))
        ends = code.mul(axis.lower, stride), code.mul(code.sub(axis.upper, 1), stride)
        low, high = code.add(low, code.least(*ends)), code.add(high, code.fold("smax", *ends))
    return low, high


def _cannot_meet(store: Access, load: Access) -> Condition:
    """Whether no lane of `store` writes what another lane of `load` reads."""
    code, (store_low, store_high), (load_low, load_high) = store.code, _extent(store), _extent(load)
    apart = [code.test("sle", store_high, load_low), code.test("sle", load_high, store_low)]
    if not bytes_of(store.element) == bytes_of(load.element) == bytes_of(store.unit) == bytes_of(load.unit):
        return code.any_of(apart)
    in_step: list[Condition] = [code.compare("eq", store.origin, load.origin)]
    span: Index = 1
    for written, read in zip(reversed(store.axes), reversed(load.axes)):
        in_step += [code.test("eq", written.stride, read.stride), code.test("sle", span, written.stride)]
        span = code.add(span, code.mul(written.stride, code.sub(written.upper, 1)))
    return code.any_of([*apart, code.all_of(in_step)])


@rule("tts.atomic_rmw", "tts.atomic_cas")
def _atomic(program: Program, op: tts.AtomicRMWOp | tts.AtomicCASOp) -> None:
    code, access = program.code, Access(program, op)
    program.work += _ATOMIC_WORK
    allocate_results(program, op)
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
