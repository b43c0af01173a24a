"""Making one loop of the grid loop and the loop that sums a program's products.

No flag reaches into a loop, so all of a loop waits for whatever any part of it must. In one loop, a program's
first products run while the last program's sums are still being stored.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import IndexType, IntegerType, ModuleOp, UnitAttr
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.analysis.flow import blocks_of, operands_behind, operations, terminator, traced
from tilewright.analysis.pto.estimate import is_rare
from tilewright.dialects import pto
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder, apply_patterns, rewrites
from tilewright.rewriting.control_flow import for_loop, if_else, repeated


def _instructions(ops: Sequence[Operation]) -> list[pto.Instruction]:
    return [each for op in ops for each in op.walk() if isinstance(each, pto.Instruction)]


def _is_slow_path(op: Operation) -> bool:
    return isinstance(op, scf.IfOp) and not op.results and all(map(is_rare, blocks_of(op)))


def _sum_loop(grid: scf.ForOp) -> scf.ForOp | None:
    """The one loop of a program that does nothing else but store after it."""
    *ops, _ = grid.body.block.ops
    loops = [op for op in operations(grid) if isinstance(op, scf.ForOp | scf.WhileOp)]
    if len(loops) != 1 or not isinstance(loop := loops[0], scf.ForOp) or loop not in ops:
        return None
    before = [op for op in ops[: ops.index(loop)] if not _is_slow_path(op)]
    after = ops[ops.index(loop) + 1 :]
    if _instructions(before) or not all(isinstance(op, pto.TStoreOp) for op in _instructions(after)):
        return None
    if any(op.regions and op.results for op in after) or any(
        isinstance(op, pto.TStoreOp) for op in operations(loop)
    ):
        return None
    return loop if all(isinstance(type, IntegerType | IndexType) for type in loop.result_types) else None


def _hoist_bounds(b: TileBuilder, grid: scf.ForOp, loop: scf.ForOp) -> bool:
    """Says whether they are the same in every program."""
    needed = {value.owner for value in traced([loop.lb, loop.ub, loop.step], operands_behind)}
    inside = [op for op in grid.body.block.ops if op in needed]
    if grid.body.block in needed or any(op.dialect_name() != "arith" for op in inside):
        return False
    for op in inside:
        b.move(op)
    return True


def _trips(b: TileBuilder, loop: scf.ForOp) -> SSAValue:
    return b.binary(arith.DivSIOp, b.add(b.sub(loop.ub, loop.lb), b.sub(loop.step, 1)), loop.step)


def _flattened(b: TileBuilder, grid: scf.ForOp, loop: scf.ForOp, trips: SSAValue) -> None:
    *ops, _ = grid.body.block.ops
    position = ops.index(loop)
    tiles = repeated(b, [op for op in ops[:position] if isinstance(op, pto.AllocTileOp)], {})
    before = [op for op in ops[:position] if not isinstance(op, pto.AllocTileOp) and not _is_slow_path(op)]
    counter, *carried = loop.body.block.args

    def iterate(b: TileBuilder, number: SSAValue, *passed: SSAValue) -> list[SSAValue]:
        program = b.binary(arith.DivSIOp, number, trips)
        trip = b.sub(number, b.mul(program, trips))
        values = repeated(
            b, before, {**tiles, grid.body.block.args[0]: b.add(grid.lb, b.mul(program, grid.step))}
        )
        is_first = b.compare("eq", trip, 0)
        values[counter] = b.add(loop.lb, b.mul(trip, loop.step))
        for argument, start, value in zip(carried, loop.iter_args, passed):
            values[argument] = b.select(is_first, values.get(start, start), value)
        repeated(b, list(loop.body.block.ops)[:-1], values)
        results = [values.get(each, each) for each in terminator(loop.body.block).operands]
        values.update(zip(loop.results, results))
        is_last = b.compare("eq", b.add(trip, 1), trips)
        for op in ops[position + 1 :]:
            place = (
                b.at_start(if_else(b, is_last, lambda b: []).true_region.block)
                if op.regions or _instructions([op])
                else b
            )
            repeated(place, [op], values)
        return results

    starts = [b.constant(0, type) for type in loop.result_types]
    flat = for_loop(b, 0, b.mul(_trips(b, grid), trips), starts, iterate)
    # A store comes in a program's last iteration, and so after all of that program's loads.
    marks = pto.PROGRAMS_ATTRIBUTE, pto.SOURCE_LOOP_ATTRIBUTE, pto.FLATTENED_ATTRIBUTE
    flat.attributes |= dict.fromkeys(marks, UnitAttr())


@rewrites(scf.ForOp)
def flatten_grid_loop(b: TileBuilder, grid: scf.ForOp) -> list[SSAValue] | None:
    is_whole_program = (
        pto.PROGRAMS_ATTRIBUTE in grid.attributes and pto.SOURCE_LOOP_ATTRIBUTE in grid.attributes
    )
    if not is_whole_program or pto.core_kind(grid) != "cube" or (loop := _sum_loop(grid)) is None:
        return None
    if not _hoist_bounds(b, grid, loop):
        return None
    trips = _trips(b, loop)
    branch = if_else(b, b.compare("slt", loop.lb, loop.ub), lambda b: [], lambda b: [])
    _flattened(b.before(terminator(branch.true_region.block)), grid, loop, trips)
    b.replace(loop, *loop.iter_args)
    empty = b.before(terminator(branch.false_region.block))
    empty.insert(pto.BarrierOp())
    empty.insert(grid.clone()).attributes.pop(pto.SOURCE_LOOP_ATTRIBUTE)
    return []


@dataclass(frozen=True)
class FlattenLoopsPass(ModulePass):
    """On the cube core, run the products of all programs in one loop, if each program has as many.

    ```mlir
    scf.for %program { scf.for %k { products }  stores } {tilewright.programs, tilewright.source_loop}
    // becomes, where there is at least one %k,
    scf.for %program_and_k { products  scf.if %is_last_k { stores } }
    ```
    """

    name = "pto-flatten-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_patterns(op, flatten_grid_loop)
