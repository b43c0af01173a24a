"""The rules for ops that fill a tile or store one."""

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr
from xdsl.ir import Operation, SSAValue

from tilewright.dialects import tts
from tilewright.dialects.upstream import arith
from tilewright.lowering.llvm.access import Access
from tilewright.lowering.llvm.code import Condition, Index, Value, bytes_of
from tilewright.lowering.llvm.elementwise import llvm_element, number
from tilewright.lowering.llvm.fusion import is_tile
from tilewright.lowering.llvm.program import FILL, Program, rule
from tilewright.lowering.llvm.sweep import sweep
from tilewright.lowering.llvm.tails import sweep_end
from tilewright.lowering.llvm.tiles import Buffer, Point, lengths_of
from tilewright.syntax.diagnostics import error_at

ATOMIC_WORK = 64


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
        program.work += ATOMIC_WORK
        program.code.do("fence acq_rel")
    result, end = op.results[0], sweep_end(program, op, op.results)
    for cursor, _ in sweep(program, op, lengths_of(result)).steps(end=end):
        define(program, result, cursor.point, cursor.compute(op, cursor.point))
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
