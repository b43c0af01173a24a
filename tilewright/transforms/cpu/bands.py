"""Taking the grid in bands, so that programs that are close in time use the same memory."""

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.flow import dependents, operations
from tilewright.dialects import cpu, tt
from tilewright.dialects.shapes import shape_of
from tilewright.dialects.tts.index_lists import Index
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.control_flow import if_else
from tilewright.transforms.cpu.grid import moving_views, reorderable_program
from tilewright.transforms.cpu.hoisting import Hoister
from tilewright.transforms.cpu.kernel_pass import KernelPass

_ROWS_PER_BAND = 256
"""Of an operand of a product. With a depth of a thousand they fill a second-level cache."""


class _Bands(NamedTuple):
    """Program numbers are seen as a matrix, and each band of its rows is taken column by column."""

    columns: Index
    height: Index


def _sizes(b: TileBuilder, program: cpu.ProgramOp) -> list[SSAValue]:
    """Of the grid, the fastest axis first."""
    return [b.index(b.insert(tt.GetNumProgramsOp(axis)).result) for axis in program.order]


def _is_divided(value: SSAValue) -> bool:
    return any(isinstance(use.operation, arith.DivSIOp | arith.RemSIOp) for use in value.uses)


def _coordinates(program: cpu.ProgramOp) -> tuple[SSAValue, SSAValue, SSAValue | None]:
    """The fastest and the next, and the divisor if the kernel makes both of one id."""
    fastest, second, _ = (program.results[axis] for axis in program.order)
    divisions = {type(use.operation): use.operation for use in fastest.uses if use.index == 0}
    remainder = divisions.get(arith.RemSIOp)
    quotient = divisions.get(arith.DivSIOp)
    if remainder and quotient and remainder.operands[1] is quotient.operands[1]:
        return remainder.results[0], quotient.results[0], remainder.operands[1]
    return fastest, second, None


def _for_products(
    b: TileBuilder, program: cpu.ProgramOp, dots: list[tt.DotOp], hoister: Hoister
) -> _Bands | None:
    """Where each row of programs would stream all of one operand past a strip of the other."""
    grid = program.parent_op()
    assert grid is not None
    fast, slow, divisor = _coordinates(program)
    # A kernel that divides again has bands of its own.
    if _is_divided(fast) or _is_divided(slow) or (divisor and not hoister.is_available(divisor, grid)):
        return None
    across = dependents([fast])
    down = dependents([slow])
    for dot in dots:
        for (kept, streamed), axis in (((dot.a, dot.b), -2), ((dot.b, dot.a), -1)):
            height = _ROWS_PER_BAND // shape_of(dot.result.type)[axis]
            if height > 1 and kept in down - across and streamed in across - down:
                return _Bands(b.index(divisor) if divisor else _sizes(b, program)[0], height)
    return None


def _for_strides(b: TileBuilder, program: cpu.ProgramOp, function: Operation) -> _Bands | None:
    """Where only the arguments say which axis moves the largest tile along its rows."""
    view, _, steps = max(moving_views(function, program), key=lambda each: each[1], default=(None, 0, {}))
    later = [axis for axis in program.order[1:] if axis in steps and steps[axis].arguments]
    if view is None or not later or not isinstance(stride := (view.strides or [1])[-1], int):
        return None
    span = stride * (view.shape or [1])[-1]
    sizes = _sizes(b, program)
    columns = b.index(1)
    height = b.index(1)
    for place, axis in reversed(list(enumerate(program.order))):
        if axis in steps:
            step = reduce(b.mul, map(b.index, steps[axis].arguments), b.index(steps[axis].number))
            is_along_rows = b.compare("ult", b.sub(step, 1), span)
            columns = b.select(is_along_rows, reduce(b.mul, sizes[:place], b.index(1)), columns)
            height = b.select(is_along_rows, sizes[place], height)
    return _Bands(columns, height)


def _renumber(outside: TileBuilder, program: cpu.ProgramOp, bands: _Bands) -> None:
    number = program.number
    columns, height = map(outside.index, bands)
    rows = outside.binary(arith.DivUIOp, reduce(outside.mul, _sizes(outside, program)), columns)
    # One column is in order already, and so are the programs past the last whole row.
    end = outside.select(outside.compare("eq", columns, 1), 0, outside.mul(rows, columns))

    def renumbered(b: TileBuilder) -> list[SSAValue]:
        top = b.mul(b.binary(arith.DivUIOp, number, b.mul(columns, height)), height)
        place = b.sub(number, b.mul(top, columns))
        own_height = b.binary(arith.MinUIOp, height, b.sub(rows, top))
        column = b.binary(arith.DivUIOp, place, own_height)
        row = b.add(top, b.sub(place, b.mul(column, own_height)))
        return [b.add(b.mul(row, columns), column)]

    b = TileBuilder(program)
    program.operands = if_else(b, b.compare("ult", number, end), renumbered, lambda _: [number]).results


@dataclass(frozen=True)
class BandGridPass(KernelPass):
    """See the programs as a matrix, and take each band of its rows column by column.

        0 1 2 3          0 2 4 6
        4 5 6 7    ->    1 3 5 7

    The programs of a band share the operands of a product, as if their tiles were one that fills the cache.
    With no product, a band is a whole axis: the one that turns out to move tiles along their rows.
    """

    name = "cpu-band-grid"

    def run_on(self, function: Operation) -> None:
        program = reorderable_program(function)
        if program is None or isinstance(program.number.owner, scf.IfOp):
            return
        grid = program.parent_op()
        assert grid is not None
        b = TileBuilder(grid)
        if dots := [op for op in operations(function) if isinstance(op, tt.DotOp)]:
            bands = _for_products(b, program, dots, Hoister(function))
        else:
            bands = _for_strides(b, program, function)
        if bands is not None:
            _renumber(b, program, bands)
