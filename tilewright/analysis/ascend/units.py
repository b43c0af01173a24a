"""What the scalar unit and the vector unit have an instruction for."""

from math import prod

from xdsl.dialects.builtin import f32, i1, i32
from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.analysis.kinds import is_arithmetic
from tilewright.analysis.reductions import combiner_of
from tilewright.dialects import tt
from tilewright.dialects.shapes import shape_of
from tilewright.dialects.upstream import arith

_REDUCTIONS: dict[Attribute, dict[type[Operation], str]] = {
    f32: {
        arith.AddfOp: "sum",
        arith.MulfOp: "prod",
        arith.MaximumfOp: "max",
        arith.MinimumfOp: "min",
        arith.MaxnumfOp: "max",
        arith.MinnumfOp: "min",
    },
    i32: {arith.AddiOp: "sum", arith.MuliOp: "prod", arith.MaxSIOp: "max", arith.MinSIOp: "min"},
    i1: {arith.OrIOp: "max", arith.AndIOp: "min"},
}


def is_single(value: SSAValue) -> bool:
    """Whether `value` has one element. The scalar unit holds all such values."""
    return prod(shape_of(value.type)) == 1


def runs_on_scalar_unit(op: Operation) -> bool:
    """Whether the scalar unit has an instruction for an element of `op`. It has no math functions."""
    return isinstance(op, tt.BitcastOp) or (is_arithmetic(op) and op.dialect_name() != "math")


def reduction_instruction(op: tt.ReduceOp) -> str | None:
    """What `op` computes, if the vector unit has an instruction for its body."""
    combiner = combiner_of(op)
    return _REDUCTIONS.get(combiner.results[0].type, {}).get(type(combiner)) if combiner else None
