"""Matrix products on the cube core. The `gemv` forms have one valid row."""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

from xdsl.ir import SSAValue
from xdsl.irdl import operand_def

from tilewright.dialects.pto import limits
from tilewright.dialects.pto.instruction import TILE, TileOp
from tilewright.dialects.pto.rules import (
    NZ,
    ZN,
    OperandTypes,
    converts,
    elements,
    laid_out,
    located,
    on,
    only_a5,
    same_element,
    tiles_named,
)

_LARGEST_SIDE = 4095


def _shapes_multiply(operands: OperandTypes, arch: str) -> Iterator[str]:
    tiles = [tile for _, tile in tiles_named(operands, "lhs rhs dst")]
    if len(tiles) == 3:
        lhs, rhs, dst = tiles
        if (lhs.rows, lhs.cols, rhs.cols) != (dst.rows, rhs.rows, dst.cols):
            yield "cannot multiply {}x{} by {}x{} into {}x{}".format(*lhs.shape, *rhs.shape, *dst.shape)
        if any(size is not None and not 1 <= size <= _LARGEST_SIDE for size in lhs.valid + rhs.valid):
            yield f"needs valid sizes from 1 to {_LARGEST_SIDE}"


def _one_row(operands: OperandTypes, arch: str) -> Iterator[str]:
    for name, tile in tiles_named(operands, "lhs dst"):
        if tile.valid[0] not in (1, None):
            yield f"needs {name} to have one valid row"


_PLACES = (
    located("lhs", "left"),
    located("rhs", "right"),
    located("acc_in dst", "acc"),
    located("bias", "bias"),
    located("lhs_scale rhs_scale", "scaling"),
    on("a5", laid_out("rhs", ZN)),
    on("a5", laid_out("dst", NZ)),
)
_PRODUCTS = "i8:i32 f16:f32 bf16:f32 f32:f32"
_PLAIN = (
    *_PLACES,
    same_element("lhs rhs"),
    same_element("acc_in bias dst"),
    converts(_PRODUCTS, f"{_PRODUCTS} f8:f32", names="lhs dst"),
)
_SCALED = (only_a5, *_PLACES, elements("lhs rhs", "f8"), elements("dst", "f32"))


class MatmulOp(TileOp):
    """`dst = lhs @ rhs`."""

    lhs = operand_def(TILE)
    rhs = operand_def(TILE)
    dst = operand_def(TILE)
    RULES: ClassVar = _PLAIN

    def __init__(self, lhs: SSAValue, rhs: SSAValue, dst: SSAValue) -> None:
        super().__init__(operands=[lhs, rhs, dst])


class MatmulAccOp(TileOp):
    """`dst = acc_in + lhs @ rhs`."""

    acc_in = operand_def(TILE)
    lhs = operand_def(TILE)
    rhs = operand_def(TILE)
    dst = operand_def(TILE)
    RULES: ClassVar = _PLAIN
    LIMITS: ClassVar = (limits.accumulates_in_place,)

    def __init__(self, acc_in: SSAValue, lhs: SSAValue, rhs: SSAValue, dst: SSAValue) -> None:
        super().__init__(operands=[acc_in, lhs, rhs, dst])


class MatmulBiasOp(TileOp):
    """`dst = lhs @ rhs + bias`, where the bias is one row."""

    lhs = operand_def(TILE)
    rhs = operand_def(TILE)
    bias = operand_def(TILE)
    dst = operand_def(TILE)
    RULES: ClassVar = _PLAIN

    def __init__(self, lhs: SSAValue, rhs: SSAValue, bias: SSAValue, dst: SSAValue) -> None:
        super().__init__(operands=[lhs, rhs, bias, dst])


_Scaled = tuple[SSAValue, SSAValue]


class _MxOp(TileOp):
    """A product of 8-bit floats, each side with its tile of block scales."""

    lhs = operand_def(TILE)
    lhs_scale = operand_def(TILE)
    rhs = operand_def(TILE)
    rhs_scale = operand_def(TILE)
    dst = operand_def(TILE)
    RULES: ClassVar = _SCALED

    def __init__(self, lhs: _Scaled, rhs: _Scaled, dst: SSAValue) -> None:
        super().__init__(operands=[*lhs, *rhs, dst])


class _MxAccOp(TileOp):
    """A scaled product, added to `acc_in`."""

    acc_in = operand_def(TILE)
    lhs = operand_def(TILE)
    lhs_scale = operand_def(TILE)
    rhs = operand_def(TILE)
    rhs_scale = operand_def(TILE)
    dst = operand_def(TILE)
    RULES: ClassVar = _SCALED
    # ptoas compiles this op with two accumulators, and its tests rely on that.
    LIMITS: ClassVar = (replace(limits.accumulates_in_place, is_verified=False),)

    def __init__(self, acc_in: SSAValue, lhs: _Scaled, rhs: _Scaled, dst: SSAValue) -> None:
        super().__init__(operands=[acc_in, *lhs, *rhs, dst])


class _MxBiasOp(TileOp):
    """A scaled product, plus a row of biases."""

    lhs = operand_def(TILE)
    lhs_scale = operand_def(TILE)
    rhs = operand_def(TILE)
    rhs_scale = operand_def(TILE)
    bias = operand_def(TILE)
    dst = operand_def(TILE)
    RULES: ClassVar = _SCALED

    def __init__(self, lhs: _Scaled, rhs: _Scaled, bias: SSAValue, dst: SSAValue) -> None:
        super().__init__(operands=[*lhs, *rhs, bias, dst])


TMatmulOp = MatmulOp.define("tmatmul", "`dst = lhs @ rhs`.", _shapes_multiply)
TMatmulAccOp = MatmulAccOp.define("tmatmul.acc", "`dst = acc_in + lhs @ rhs`.", _shapes_multiply)
TMatmulBiasOp = MatmulBiasOp.define("tmatmul.bias", "`dst = lhs @ rhs + bias`.", _shapes_multiply)
TMatmulMxOp = _MxOp.define("tmatmul.mx", "`tmatmul` of 8-bit floats with block scales.")
TMatmulMxAccOp = _MxAccOp.define("tmatmul.mx.acc", "`tmatmul.acc` of 8-bit floats with block scales.")
TMatmulMxBiasOp = _MxBiasOp.define("tmatmul.mx.bias", "`tmatmul.bias` of 8-bit floats with block scales.")
TGemvOp = MatmulOp.define("tgemv", "`dst = lhs @ rhs`, for one row.", _one_row)
TGemvAccOp = MatmulAccOp.define("tgemv.acc", "`dst = acc_in + lhs @ rhs`, for one row.", _one_row)
TGemvBiasOp = MatmulBiasOp.define("tgemv.bias", "`dst = lhs @ rhs + bias`, for one row.", _one_row)
TGemvMxOp = _MxOp.define("tgemv.mx", "`tgemv` of 8-bit floats with block scales.", _one_row)
TGemvMxAccOp = _MxAccOp.define("tgemv.mx.acc", "`tgemv.acc` of 8-bit floats with block scales.", _one_row)
TGemvMxBiasOp = _MxBiasOp.define("tgemv.mx.bias", "`tgemv.bias` of 8-bit floats with block scales.", _one_row)
