"""Simpler values for single ops: integer constants and identities, and less work on repeated lanes."""

import math
import operator
from collections.abc import Callable

from xdsl.dialects import tensor
from xdsl.dialects.builtin import IndexType, TensorType
from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.dialects import tt, tts
from tilewright.dialects.shapes import bit_width, element_of, shape_of, tile_type
from tilewright.dialects.upstream import arith
from tilewright.transforms.builder import TileBuilder, pass_on_attributes


def literal(value: SSAValue | int) -> SSAValue | int:
    """An integer constant as a Python number. Anything else stays as it is."""
    number = None if isinstance(value, int) else arith.constant_value(value)
    return value if number is None else int(number)


def _signed(number: int, type: Attribute) -> int:
    half = 1 << (bit_width(type) - 1)
    return (number + half) % (2 * half) - half


def _integer(value: SSAValue) -> int | None:
    number = arith.constant_value(value)
    return _signed(number, value.type) if isinstance(number, int) else None


def exact_constant(value: SSAValue) -> int | float | None:
    """A constant that can be built again exactly, which a NaN with its payload cannot."""
    number = arith.constant_value(value)
    return None if number is None or math.isnan(number) else number


def _if_both_positive(operation: Callable[[int, int], int]) -> Callable[[int, int], int | None]:
    """Signed and unsigned division agree with Python's only there."""
    return lambda left, right: operation(left, right) if left >= 0 and right > 0 else None


_BINARY: dict[type[Operation], tuple[Callable[[int, int], int | None], int | None, int | None]] = {
    arith.AddiOp: (operator.add, 0, None),
    arith.SubiOp: (operator.sub, 0, None),
    arith.MuliOp: (operator.mul, 1, 0),
    arith.AndIOp: (operator.and_, -1, 0),
    arith.OrIOp: (operator.or_, 0, -1),
    arith.XOrIOp: (operator.xor, 0, None),
    arith.MinSIOp: (min, None, None),
    arith.MaxSIOp: (max, None, None),
    arith.DivSIOp: (_if_both_positive(operator.floordiv), 1, None),
    arith.DivUIOp: (_if_both_positive(operator.floordiv), 1, None),
    arith.RemSIOp: (_if_both_positive(operator.mod), None, None),
}
"""How to evaluate each op, the operand that changes nothing, and the operand that decides the result."""
_ORDERED = (arith.SubiOp, arith.DivSIOp, arith.DivUIOp, arith.RemSIOp)


def _fold_binary(op: Operation) -> SSAValue | None:
    evaluate, neutral, absorbing = _BINARY[type(op)]
    lhs, rhs = op.operands
    left, right = _integer(lhs), _integer(rhs)
    if left is not None and right is not None:
        number = evaluate(left, right)
        return None if number is None else TileBuilder(op).constant(_signed(number, lhs.type), lhs.type)
    if left is not None and not isinstance(op, _ORDERED):
        lhs, rhs, right = rhs, lhs, left
    if right is None:
        return None
    if right == 1 and isinstance(op, arith.RemSIOp):
        return TileBuilder(op).constant(0, lhs.type)
    return lhs if right == neutral else rhs if right == absorbing else None


def _fold_resize(op: Operation) -> SSAValue | None:
    """Sign extension, truncation and `index_cast`. One that follows a widening starts from its source."""
    source, type = op.operands[0], op.results[0].type
    if (number := _integer(source)) is not None:
        return TileBuilder(op).constant(_signed(number, type), type)
    earlier = source.owner
    if not isinstance(earlier, (arith.ExtSIOp, arith.IndexCastOp)):
        return None
    origin = earlier.operands[0]
    is_widening = 1 < bit_width(origin.type) <= bit_width(source.type)
    return TileBuilder(op).cast(origin, element_of(type)) if is_widening and bit_width(type) > 1 else None


def _fold_comparison(op: Operation) -> SSAValue | None:
    assert isinstance(op, arith.CmpiOp)
    left, right = map(_integer, op.operands)
    if left is None or right is None or op.predicate_name.startswith("u"):
        return None
    return TileBuilder(op).constant(getattr(operator, op.predicate_name[-2:])(left, right), op.result.type)


def _fold_select(op: Operation) -> SSAValue | None:
    condition, chosen, other = op.operands
    number = arith.constant_value(condition)
    if number is None:
        return chosen if chosen is other else None
    return chosen if number else other


def _repeated_constant(op: Operation) -> SSAValue | None:
    """The result of an op that only repeats or picks the lanes of a constant."""
    number = exact_constant(op.operands[0])
    return None if number is None else TileBuilder(op).constant(number, op.results[0].type)


def _fold_rearrangement(op: Operation) -> SSAValue | None:
    source, type = op.operands[0], op.results[0].type
    if source.type == type and not isinstance(op, tt.TransOp):
        return source
    earlier = source.owner
    if isinstance(earlier, tt.SplatOp):
        return TileBuilder(op).splat(earlier.operands[0], shape_of(type))
    if isinstance(op, (tt.ReshapeOp, tt.BroadcastOp)) and isinstance(earlier, op.__class__):
        return TileBuilder(op).make(op.__class__, earlier.operands, type)
    return _repeated_constant(op)


def _fold_extract(op: Operation) -> SSAValue | None:
    earlier = op.operands[0].owner
    return earlier.operands[0] if isinstance(earlier, tt.SplatOp) else _repeated_constant(op)


def _fold_view(op: Operation) -> SSAValue | None:
    """Constant operands become literals."""
    assert isinstance(op, tts.ViewOp)
    numbers = (value for value in op.operands if isinstance(value.type, IndexType))
    if not any(arith.constant_value(value) is not None for value in numbers if value not in op.indices):
        return None
    view = tts.ViewOp(
        tile_type(op.shape, op.element),
        op.base,
        offset=literal(op.offset),
        strides=[*map(literal, op.strides)],
        lower=[*map(literal, op.lower)],
        upper=[*map(literal, op.upper)],
        indices=op.indices,
        masks=op.masks,
        runs=op.runs,
    )
    return TileBuilder(op).insert(view).result


_REPEATERS = (tt.SplatOp, tt.BroadcastOp, tt.ReshapeOp)


def _computed_first(op: Operation) -> SSAValue | None:
    """An elementwise op on values that are all splat, broadcast or reshaped alike, done on their sources."""
    type = op.results[0].type
    if not isinstance(type, TensorType) or len(op.results) > 1:
        return None
    movers = [value.owner for value in op.operands]
    if not all(mover.__class__ in (*_REPEATERS, arith.ConstantOp) for mover in movers):
        return None
    movers = [value.owner for value in op.operands if exact_constant(value) is None]
    if not movers or not all(mover.__class__ in _REPEATERS for mover in movers):
        return None
    sources: dict[SSAValue, SSAValue] = {
        mover.results[0]: mover.operands[0] for mover in movers if isinstance(mover, Operation)
    }
    moves = {(value.owner.__class__, shape_of(source.type)) for value, source in sources.items()}
    moves.discard((tt.SplatOp, ()))
    if len(moves) > 1:
        return None
    b, (kind, shape) = TileBuilder(op), moves.pop() if moves else (tt.SplatOp, ())
    operands = [
        b.broadcast(sources[value], shape)
        if (number := exact_constant(value)) is None
        else b.constant(number, tile_type(shape, element_of(value.type)))
        for value in op.operands
    ]
    early = b.make(op.__class__, operands, tile_type(shape, element_of(type)), **op.properties)
    pass_on_attributes(op, early.owner)
    return (b.reshape if kind is tt.ReshapeOp else b.broadcast)(early, shape_of(type))


_RULES: dict[type[Operation], Callable[[Operation], SSAValue | None]] = {
    **dict.fromkeys(_BINARY, _fold_binary),
    **dict.fromkeys((arith.ExtSIOp, arith.TruncIOp, arith.IndexCastOp), _fold_resize),
    **dict.fromkeys((tt.BroadcastOp, tt.ExpandDimsOp, tt.ReshapeOp, tt.TransOp), _fold_rearrangement),
    **dict.fromkeys((tensor.ExtractOp, tt.UnsplatOp), _fold_extract),
    arith.CmpiOp: _fold_comparison,
    arith.SelectOp: _fold_select,
    tt.SplatOp: _repeated_constant,
    tts.ViewOp: _fold_view,
}


def folded(op: Operation) -> SSAValue | None:
    """A simpler value for the one result of the pure `op`. What it needs is inserted before `op`."""
    rule = _RULES.get(type(op))
    value = rule and rule(op)
    if value is None and op.name.startswith(("arith.", "math.")):
        return _computed_first(op)
    return value
