"""Recognising the reductions and scans whose body is one well-known op."""

import math

from xdsl.ir import Operation

from tilewright.dialects.shapes import bit_width
from tilewright.dialects.upstream import arith

_IDENTITIES: dict[type[Operation], float] = {
    arith.AddfOp: -0.0,
    arith.MulfOp: 1.0,
    arith.MaximumfOp: -math.inf,
    arith.MinimumfOp: math.inf,
    arith.MaxnumfOp: math.nan,
    arith.MinnumfOp: math.nan,
    arith.AddiOp: 0,
    arith.MuliOp: 1,
    arith.AndIOp: -1,
    arith.OrIOp: 0,
    arith.XOrIOp: 0,
    arith.MaxUIOp: 0,
    arith.MinUIOp: -1,
}
_COMBINERS = {*_IDENTITIES, arith.MaxSIOp, arith.MinSIOp}


def combiner_of(reduction: Operation) -> Operation | None:
    """The one op in the body of `reduction`, if it commutes, associates and has an identity."""
    body = reduction.regions[0].block
    op, *rest = body.ops
    if type(op) not in _COMBINERS or len(rest) != 1:
        return None
    is_whole_body = set(op.operands) == set(body.args) and tuple(rest[0].operands) == tuple(op.results)
    return op if is_whole_body else None


def identity_of(combiner: Operation) -> float:
    """The operand with which `combiner` gives its other operand."""
    half = 1 << (bit_width(combiner.results[0].type) - 1)
    if isinstance(combiner, arith.MaxSIOp):
        return -half
    if isinstance(combiner, arith.MinSIOp):
        return half - 1
    return _IDENTITIES[type(combiner)]
