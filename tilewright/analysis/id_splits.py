"""Where a kernel takes a program id apart with `/` and `%` to make addresses, as in `row = id // columns`."""

from dataclasses import dataclass, field

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.effects import is_speculable
from tilewright.analysis.flow import blocks_of, contributors, operations
from tilewright.analysis.offsets import OFFSET_WIDTH, is_integer
from tilewright.dialects import tt
from tilewright.dialects.shapes import bit_width
from tilewright.dialects.upstream import arith

QUOTIENT_OF: dict[type[Operation], type[Operation]] = {
    arith.RemSIOp: arith.DivSIOp,
    arith.RemUIOp: arith.DivUIOp,
}
_DIVISIONS = (*QUOTIENT_OF, *QUOTIENT_OF.values())


@dataclass
class IdSplits:
    axes: dict[Operation, int] = field(default_factory=dict)
    """The divisions and remainders, each with the axis whose id its dividend follows one for one.

    The divisors are the same for all programs that agree on the earlier quotients.
    """
    recipe: list[Operation] = field(default_factory=list)
    """Scalar ops that work them out from the ids and the arguments alone, in order. They are among them."""


def find_id_splits(function: Operation) -> IdSplits:
    ops = operations(function)
    splits = IdSplits()
    accesses = (op for op in ops if isinstance(op, (tt.LoadOp, tt.StoreOp, tt.AtomicRMWOp)))
    in_addresses = contributors(function, (op.ptr for op in accesses if isinstance(op.ptr.type, TensorType)))
    fixed: set[SSAValue] = set(blocks_of(function)[0].args)
    moving: dict[SSAValue, int] = {}
    for op in filter(_is_scalar_arithmetic, ops):
        result = op.results[0]
        if isinstance(op, tt.GetProgramIdOp):
            moving[result] = op.axis_number
        elif fixed.issuperset(op.operands):
            fixed.add(result)
        elif len(others := [value for value in op.operands if value not in fixed]) == 1:
            if (axis := moving.get(others[0])) is None or bit_width(result.type) < OFFSET_WIDTH:
                continue
            is_split = isinstance(op, _DIVISIONS) and op.operands[1] in fixed and result in in_addresses
            if is_split:
                splits.axes[op] = axis
            if is_split and type(op) not in QUOTIENT_OF:
                fixed.add(result)
            elif is_split or _keeps_the_step(op, others[0]):
                moving[result] = axis
    needed = contributors(function, (op.results[0] for op in splits.axes))
    splits.recipe = [op for op in ops if op.results and op.results[0] in needed]
    return splits


def _is_scalar_arithmetic(op: Operation) -> bool:
    types = (*op.operand_types, *op.result_types)
    is_scalar = all(is_integer(type) and not isinstance(type, TensorType) for type in types)
    return len(op.results) == 1 and is_scalar and is_speculable(op)


def _keeps_the_step(op: Operation, moving: SSAValue) -> bool:
    if isinstance(op, arith.ExtSIOp):
        # A sum may wrap round between two programs, and once widened that is a jump.
        return isinstance(moving.owner, (tt.GetProgramIdOp, arith.RemSIOp))
    if isinstance(op, arith.SubiOp):
        return moving is op.lhs
    return isinstance(op, (arith.AddiOp, arith.TruncIOp))
