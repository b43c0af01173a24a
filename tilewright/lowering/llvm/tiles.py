"""The rules for constants, and for ops on whole tiles. The work is in routines."""

from contextlib import ExitStack
from math import prod

from xdsl.dialects import tensor
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, TensorType
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.cpu.layouts import PADDING_BYTES, size_in_bytes
from tilewright.analysis.cpu.memo_tables import MemoTable
from tilewright.analysis.cpu.micro_kernels import MICRO_KERNELS, MicroKernel
from tilewright.analysis.flow import terminator
from tilewright.dialects import cpu
from tilewright.dialects.shapes import row_major_strides, shape_of
from tilewright.dialects.upstream import arith
from tilewright.lowering.llvm import host
from tilewright.lowering.llvm.elementwise import llvm_element, number
from tilewright.lowering.llvm.emitter import ARENA, Emitter, emit
from tilewright.lowering.llvm.routines import Routine
from tilewright.lowering.llvm.routines.lookup import STATE_WORDS, Lookup
from tilewright.lowering.llvm.routines.matmul import InnerProducts, Matmul
from tilewright.lowering.llvm.routines.transpose import Transpose
from tilewright.lowering.llvm.values import FALSE, Index, Value, bytes_of, constant
from tilewright.syntax.diagnostics import error_at


def _element_bytes(tile: SSAValue, op: Operation) -> int:
    return bytes_of(llvm_element(tile.type, op))


@emit.register
def _constant(op: arith.ConstantOp, emitter: Emitter) -> None:
    if not isinstance(op.result.type, TensorType) and (known := arith.constant_value(op.result)) is not None:
        emitter.values[op.result] = number(known, op.result.type, op)
        return
    if not isinstance(op.value, DenseIntOrFPElementsAttr):
        raise error_at(op, "holds a value that the native engine does not support")
    llvm_element(op.result.type, op)
    declarations = emitter.code.declarations
    data = op.value.data.data
    data = data * (size_in_bytes(op.result.type) // len(data)) + bytes(PADDING_BYTES)
    symbol = f"tile.{len(declarations)}"
    escaped = "".join(f"\\{byte:02X}" for byte in data)
    declarations[symbol] = f'@{symbol} = private constant [{len(data)} x i8] c"{escaped}"'
    emitter.values[op.result] = Value(f"@{symbol}", "ptr")


@emit.register
def _empty(op: tensor.EmptyOp, emitter: Emitter) -> None:
    """Its type says where it is."""


@emit.register
def _copy(op: cpu.CopyOp, emitter: Emitter) -> None:
    size = constant(size_in_bytes(op.result.type))
    emitter.code.call(
        "llvm.memcpy.p0.p0.i64", [emitter.value(op.result), emitter.value(op.source), size, FALSE]
    )


@emit.register
def _transpose(op: cpu.TransposeOp, emitter: Emitter) -> None:
    code = emitter.code
    shape = op.shape
    order = op.order
    size = _element_bytes(op.source, op) * op.group
    source_strides = [stride * size for stride in row_major_strides(shape)]
    turned = row_major_strides([shape[axis] for axis in order])
    result_strides = [turned[order.index(axis)] * size for axis in range(len(shape))]
    down = order[-1]
    across = len(shape) - 1
    source = emitter.value(op.source)
    result = emitter.value(op.result)
    with ExitStack() as stack:
        for axis in (axis for axis in range(across) if axis != down):
            place = stack.enter_context(code.counted(0, shape[axis]))
            source = code.offset(source, code.mul(place, source_strides[axis]))
            result = code.offset(result, code.mul(place, result_strides[axis]))
        numbers = (shape[down], shape[across], source_strides[down], result_strides[across])
        emitter.call(Transpose(size, op.block.value.data), [source, result, *map(constant, numbers)])


@emit.register
def _matmul(op: cpu.MatmulOp, emitter: Emitter) -> None:
    code = emitter.code
    if (kernel := MICRO_KERNELS.get(op.kernel.data)) is None:
        raise error_at(op, f"names no micro-kernel: {', '.join(MICRO_KERNELS)}")
    routine, rest = (_inner_products if op.takes_columns else _outer_products)(op, emitter, kernel)
    count = prod(shape_of(op.result.type)[:-2])
    with code.counted(0, count) as matrix:
        addresses = [
            code.offset(emitter.value(tile), code.mul(matrix, size_in_bytes(tile.type) // count))
            for tile in (op.a, op.b, op.result)
        ]
        emitter.call(routine, [*addresses, *map(constant, rest)])


_Call = tuple[Routine, list[Index]]
"""A routine, and its arguments after the three tiles."""


def _inner_products(op: cpu.MatmulOp, emitter: Emitter, kernel: MicroKernel) -> _Call:
    return InnerProducts(kernel.name, *op.block), [
        emitter.index(op.rows),
        emitter.index(op.columns),
        op.depth // kernel.group,
        _element_bytes(op.result, op) * shape_of(op.result.type)[-1],
        int(op.c is not None),
    ]


def _outer_products(op: cpu.MatmulOp, emitter: Emitter, kernel: MicroKernel) -> _Call:
    code = emitter.code
    *_, rows, columns = shape_of(op.result.type)
    height, width = op.block
    panel = op.panel.value.data
    depth = op.depth // kernel.group
    word = _element_bytes(op.a, op) * kernel.group
    upcoming = code.stack_slot(f"[{len(op.upcoming)} x i64]") if op.upcoming else Value("null", "ptr")
    for position, value in enumerate(op.upcoming):
        code.store(emitter.value(value), code.offset(upcoming, 8 * position))
    # With more steps in a trip, LLVM loads so far ahead that it spills. A register of lanes holds four.
    unrolled = min(depth & -depth, 4 if emitter.processor.multiplies_by_lane else 2)
    a_stride = word * (rows if op.transposed else depth)
    return Matmul(kernel.name, height, width, bool(op.transposed), unrolled, a_stride), [
        upcoming,
        emitter.index(op.rows),
        emitter.index(op.columns),
        depth,
        word * panel,
        word * width * (depth if panel == width else 1),
        _element_bytes(op.result, op) * columns,
        int(op.c is not None),
        len(op.upcoming) // 4,
    ]


@emit.register
def _memoize(op: cpu.MemoizeOp, emitter: Emitter) -> None:
    code = emitter.code
    if op.table is None:
        raise error_at(op, "has no table in the arena")
    table = MemoTable.of(op)
    memos = emitter.module.memos
    state = host.field(code, host.Field.MEMOS + STATE_WORDS * memos.setdefault(op, len(memos)))
    keys = code.stack_slot(f"[{len(op.keys)} x i64]")
    for position, key in enumerate(map(emitter.value, op.keys)):
        bits = code.cast("ptrtoint", key, "i64") if key.element == "ptr" else key
        word = code.resize(
            code.reinterpret(bits, bits.element.replace("float", "i32").replace("double", "i64")), "i64"
        )
        code.store(word, code.offset(keys, 8 * position))
    sizes = map(constant, (table.slots, table.buckets, table.tile_bytes))
    found = emitter.call(
        Lookup(len(op.keys)), [state, code.offset(ARENA, op.table.value.data), keys, *sizes], "i64"
    )
    address = code.cast("inttoptr", code.binary("and", found, -2), "ptr")
    is_new = emitter.values[op.is_new] = code.cast("trunc", found, "i1")
    with code.when(is_new):
        emitter.values[terminator(op.body.block).operands[0]] = address
        emitter.emit_ops(op.body.block)
    emitter.values[op.result] = address
