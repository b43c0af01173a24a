"""Computing on a matrix as it lies in memory, where transposing it first would only be undone or reduced."""

from xdsl.ir import Operation, SSAValue

from tilewright.dialects import tt
from tilewright.dialects.shapes import element_of, shape_of, tile_type
from tilewright.dialects.upstream import arith
from tilewright.lowering.llvm import elementwise
from tilewright.lowering.llvm.fusion import is_generator, is_tile
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.edits import replace_op

_MOST_OPS_TURNED = 64


def is_turned(*values: SSAValue) -> bool:
    """Whether these matrices are computed lane by lane from transposes, and from no other matrix."""
    pending, seen, has_transpose = list(values), set[SSAValue](), False
    while pending and len(seen) < _MOST_OPS_TURNED:
        value = pending.pop()
        op, shape = value.owner, shape_of(value.type)
        if value in seen or not shape or (len(shape) == 2 and 1 in shape):
            continue
        seen.add(value)
        if len(shape) != 2 or not isinstance(op, Operation):
            return False
        if isinstance(op, tt.TransOp) and op.order.get_values() == (1, 0):
            has_transpose = True
        elif op.name in elementwise.RULES or isinstance(op, tt.BroadcastOp):
            pending += op.operands
        elif not is_generator(op):
            return False
    return has_transpose and not pending


def turn_back(op: tt.TransOp | tt.ReduceOp) -> None:
    if not is_turned(*op.operands) or (isinstance(op, tt.TransOp) and op.order.get_values() != (1, 0)):
        return
    b, known = TileBuilder(op), dict[SSAValue, SSAValue]()
    turned = [_transposed(b, value, known) for value in op.operands]
    if isinstance(op, tt.ReduceOp):
        turned = list(b.insert(tt.ReduceOp(turned, 1 - op.axis.value.data, op.detach_region(0))).results)
    replace_op(op, *turned)


def _transposed(b: TileBuilder, value: SSAValue, known: dict[SSAValue, SSAValue]) -> SSAValue:
    if not is_tile(value):
        return value
    if value not in known:
        op, shape = value.owner, shape_of(value.type)[::-1]
        type = tile_type(shape, element_of(value.type))
        if 1 in shape:
            known[value] = b.reshape(value, shape)
        elif isinstance(op, tt.TransOp):
            known[value] = op.src
        elif (number := arith.constant_value(value)) is not None:
            known[value] = b.constant(number, type)
        else:
            assert isinstance(op, Operation)
            operands = [_transposed(b, operand, known) for operand in op.operands]
            known[value] = b.located(op).make(op.__class__, operands, type, **op.properties)
    return known[value]
