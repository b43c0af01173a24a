"""How far a piecewise affine integer goes on in equal steps: scalar code, for the first element of a segment.

Each function gives how many further steps it takes before its next break, as an unsigned integer.
"""

from xdsl.ir import Operation, SSAValue

from tilewright.analysis.constants import literal, wrapped
from tilewright.dialects.shapes import bit_width
from tilewright.dialects.tts.index_lists import INDEX, Index
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder

SIGNED_DIVISIONS = (arith.DivSIOp, arith.RemSIOp)
_DIVISIONS = (*SIGNED_DIVISIONS, arith.DivUIOp, arith.RemUIOp)
_SHIFTS = (arith.ShRSIOp, arith.ShRUIOp)


def divisor_of(op: Operation) -> Index | None:
    """What a division, a remainder, a shift or a mask of low bits divides by."""
    if type(op) in _DIVISIONS:
        return literal(op.operands[1])
    if type(op) not in (*_SHIFTS, arith.AndIOp) or not isinstance(number := literal(op.operands[1]), int):
        return None
    if type(op) in _SHIFTS:
        return 1 << number if 0 <= number < bit_width(op.results[0].type) - 1 else None
    return number + 1 if number > 0 and not number & (number + 1) else None


def _ends(value: SSAValue, is_signed: bool) -> tuple[int, int]:
    half = 1 << bit_width(value.type) - 1
    return (-half, half - 1) if is_signed else (0, -1)


def _in_steps(b: TileBuilder, distance: SSAValue, step: int) -> SSAValue:
    return b.binary(arith.DivUIOp, distance, abs(step))


def until_quotient_changes(b: TileBuilder, op: Operation, step: int, *, may_wrap: bool) -> SSAValue:
    """For a dividend that rises."""
    dividend, divisor = op.operands
    if type(op) not in _DIVISIONS:
        low_bits = divisor_of(op)
        assert isinstance(low_bits, int)
        return _in_steps(b, b.binary(arith.AndIOp, b.logical_not(dividend), low_bits - 1), step)
    is_signed = type(op) in SIGNED_DIVISIONS
    rest = b.binary(arith.RemSIOp if is_signed else arith.RemUIOp, dividend, divisor)
    distance = b.sub(b.sub(divisor, 1), rest)
    if may_wrap:
        distance = b.binary(arith.MinUIOp, distance, b.sub(_ends(dividend, is_signed)[1], dividend))
    if is_signed and may_wrap:
        distance = b.select(b.compare("slt", dividend, 0), b.sub(0, rest), distance)
    return _in_steps(b, b.select(b.compare("sgt", divisor, 0), distance, 0), step)


def until_comparison_changes(
    b: TileBuilder, moving: SSAValue, predicate: str, bound: SSAValue, step: int
) -> SSAValue:
    """For `moving < bound` and its like. Once past the bound, it holds until `moving` wraps round."""
    sign = predicate[0]
    ordering = predicate[1:]
    least, greatest = _ends(moving, sign == "s")
    stops_short = (ordering in ("lt", "ge")) == (step > 0)
    towards = ("l" if step > 0 else "g") + ("t" if stops_short else "e")
    last = b.add(bound, -stops_short if step > 0 else stops_short)
    end = b.select(b.compare(sign + towards, moving, bound), last, greatest if step > 0 else least)
    return _in_steps(b, b.sub(end, moving) if step > 0 else b.sub(moving, end), step)


def until_wrap(b: TileBuilder, narrow: SSAValue, step: Index, length: int, *, is_signed: bool) -> SSAValue:
    """For a value that is widened. Where it is about to wrap round, the elements are taken one by one."""
    last = b.add(b.cast(narrow, INDEX, signed=is_signed), b.index(b.index_mul(step, length - 1)))
    fits = b.compare("eq", b.cast(b.cast(last, narrow.type), INDEX, signed=is_signed), last)
    return b.select(fits, b.index(length), 0)


def narrowed(b: TileBuilder, step: Index, value: SSAValue) -> Index:
    """The step, in the width of `value`."""
    return wrapped(step, value.type) if isinstance(step, int) else b.cast(b.cast(step, value.type), INDEX)
