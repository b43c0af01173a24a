"""The rule for `tt.dot`: blocks of the result are held in registers for the whole of `k`."""

from collections.abc import Callable
from contextlib import ExitStack
from math import prod

from tilewright.dialects import tt
from tilewright.dialects.shapes import shape_of
from tilewright.lowering.llvm.code import Code, Index, Value, bytes_of
from tilewright.lowering.llvm.cursor import Cursor
from tilewright.lowering.llvm.program import Program, rule
from tilewright.lowering.llvm.tiles import Buffer, Column, Point, squeezed
from tilewright.lowering.llvm.wanted import wanted_lengths

MultiplyAdd = Callable[[Code, Value, Value, Value], Value]


def _float_step(code: Code, a: Value, b: Value, total: Value) -> Value:
    return code.intrinsic("fmuladd", a, b, total)


def _integer_step(code: Code, a: Value, b: Value, total: Value) -> Value:
    return code.binary("add", code.binary("mul", a, b), total)


def _bf16_pair_step(code: Code, a: Value, b: Value, total: Value) -> Value:
    pairs = (code.emit(f"bitcast {each} to <32 x bfloat>", "bfloat", 32) for each in code.unify(a, b))
    return code.call("llvm.x86.avx512bf16.dpbf16ps.512", [total, *pairs], "float", 16)


@rule("tt.dot")
def _dot(program: Program, op: tt.DotOp) -> None:
    code, (*batch, rows, columns), depth = program.code, shape_of(op.result.type), shape_of(op.a.type)[-1]
    program.work += prod(shape_of(op.result.type)) * depth // 4
    result = program.allocate(op.result, op)
    a, b = (
        program.buffers[op.a].shaped(*batch, rows, depth),
        program.buffers[op.b].shaped(*batch, depth, columns),
    )
    step = _float_step if result.element in ("float", "double") else _integer_step
    with ExitStack() as stack:
        if a.element != result.element:
            pairs = stack.enter_context(program.scratch("i32", (*batch, depth // 2, columns)))
            _pair_rows(program, b, pairs)
            a, b, step = a._replace(element="i32").shaped(*batch, rows, depth // 2), pairs, _bf16_pair_step
        with code.loops((0, length) for length in batch) as matrix:
            _Product(program, op, a, b, step, matrix).emit()


def _pair_rows(program: Program, b: Buffer, pairs: Buffer) -> None:
    """Put the two `bf16` that are neighbours along `k` in one word."""
    code, lanes, columns = program.code, program.target.lanes, b.lengths[-1]
    count = prod(pairs.lengths[:-1])
    with code.loop(0, count) as row, code.loop(0, columns, lanes) as start:
        column = Column(start, lanes)
        even, odd = (
            code.cast("zext", b.shaped(count, 2, columns).load((row, at, column)), "i32") for at in (0, 1)
        )
        pairs.shaped(count, columns).store(
            (row, column), code.binary("or", even, code.binary("shl", odd, 16))
        )


class _Product:
    def __init__(
        self, program: Program, op: tt.DotOp, a: Buffer, b: Buffer, step: MultiplyAdd, matrix: Point
    ) -> None:
        self._program, self._op, self._a, self._b, self._step, self._matrix = program, op, a, b, step, matrix
        target, columns = program.target, b.lengths[-1]
        self._lanes = min(target.lanes_along(columns), target.lanes * 4 // max(bytes_of(b.element), 4))
        # A block takes three quarters of the registers. The rest hold a row of `b` and an element of `a`.
        self._width = min(columns & -columns, self._lanes * target.registers // 8)
        self._height = min(target.registers * 3 // 4 * self._lanes // self._width, 8, a.lengths[-2])

    def emit(self) -> None:
        code, height = self._program.code, self._height
        across, (down, rest) = self._b.lengths[-1] // self._width, divmod(self._a.lengths[-2], height)
        *_, rows, columns = wanted_lengths(self._program, self._op.result)
        part = code.variable(0)
        with code.loop(0, columns, self._width) as left:
            with code.loop(0, code.least(rows, down * height), height) as top:
                for forecast in self._program.prefetches.hosted.get(self._op, ()):
                    forecast.fetch_part(part.get(), across * down)
                part.set(code.add(part.get(), 1))
                self._block(top, height, left)
            if rest:
                with code.when(code.test("slt", down * height, rows)):
                    self._block(down * height, rest, left)

    def _block(self, top: Index, height: int, left: Index) -> None:
        program, code, op, matrix = self._program, self._program.code, self._op, self._matrix
        rows = [code.add(top, row) for row in range(height)]
        columns = [Column(code.add(left, at), self._lanes) for at in range(0, self._width, self._lanes)]
        points = {
            (row, column): squeezed((*matrix, row, column), shape_of(op.c.type))
            for row in rows
            for column in columns
        }
        cursor = Cursor(program, ())
        totals = {
            key: code.variable(code.splat(cursor.at(op.c, point), self._lanes))
            for key, point in points.items()
        }
        with code.loop(0, self._a.lengths[-1]) as k:
            vectors = [self._b.load((*matrix, k, column)) for column in columns]
            for row in rows:
                element = code.splat(self._a.load((*matrix, row, k)), self._lanes)
                for column, vector in zip(columns, vectors):
                    total = totals[row, column]
                    total.set(self._step(code, element, vector, total.get()))
        for key, point in points.items():
            program.buffers[op.result].store(point, totals[key].get())
