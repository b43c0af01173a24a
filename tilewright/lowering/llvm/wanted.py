"""How much of a tile ever reaches memory. The edge tiles of a product need not be computed past that."""

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue, Use

from tilewright.analysis.flow import Slot, channels
from tilewright.analysis.views import view_of
from tilewright.dialects import tt, tts
from tilewright.dialects.shapes import shape_of
from tilewright.dialects.upstream import arith
from tilewright.lowering.llvm import elementwise
from tilewright.lowering.llvm.code import Index, Value
from tilewright.lowering.llvm.program import Program

_MOST_VALUES_FOLLOWED = 200


def wanted_lengths(program: Program, tile: SSAValue) -> list[Index]:
    """For each axis, a place from which on no lane of `tile` can change what the program does."""
    shape, stores = shape_of(tile.type), _stores_of(tile)
    if not stores or len(stores) > 1:
        return list(shape)
    known: dict[SSAValue, Value | None] = {}
    bounds = (
        each if isinstance(each, int) else _early(program, each, known) for each in view_of(*stores).upper
    )
    return [length if bound is None else bound for length, bound in zip(shape, bounds)]


def _stores_of(tile: SSAValue) -> set[Operation] | None:
    """The stores that `tile` goes to, if it goes nowhere else and each lane keeps its place on the way."""
    stores: set[Operation] = set()
    pending, seen = [tile], {tile}
    while pending:
        for use in pending.pop().uses:
            if isinstance(use.operation, tts.WriteOp):
                stores.add(use.operation)
            elif (results := _lane_for_lane(use)) and len(seen) < _MOST_VALUES_FOLLOWED:
                pending += set(results) - seen
                seen.update(results)
            else:
                return None
    return stores


def _lane_for_lane(use: Use) -> list[SSAValue]:
    user = use.operation
    if user.name in elementwise.RULES or (isinstance(user, tt.DotOp) and use.index == 2):
        return list(user.results)
    if isinstance(user, scf.YieldOp) and isinstance(loop := user.parent_op(), scf.ForOp):
        return Slot(channels(loop)[0], use.index).targets
    return []


def _early(program: Program, scalar: SSAValue, known: dict[SSAValue, Value | None]) -> Value | None:
    """A scalar that follows from the arguments and the program id, computed here whatever its own place."""
    op = scalar.owner
    if not isinstance(op, Operation):
        return program.scalars[scalar] if isinstance(op.parent_op(), tt.FuncOp) else None
    if isinstance(op, tt.GetProgramIdOp):
        return program.launch.program_id[op.axis_number]
    if (number := arith.constant_value(scalar)) is not None:
        return elementwise.number(number, scalar.type, op)
    if scalar not in known and op.name in elementwise.RULES and len(known) < _MOST_VALUES_FOLLOWED:
        known[scalar] = None
        operands = [value for operand in op.operands if (value := _early(program, operand, known))]
        if len(operands) == len(op.operands):
            known[scalar] = elementwise.RULES[op.name](program.code, op, operands)
    return known.get(scalar)
