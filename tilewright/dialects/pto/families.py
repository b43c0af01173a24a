"""The operand lists that many tile ops share. Constructors take the inputs, then `dst`."""

from xdsl.ir import SSAValue
from xdsl.irdl import operand_def, opt_operand_def

from tilewright.dialects.pto.instruction import NUMBER, TILE, TileOp


class UnaryOp(TileOp):
    """Computes `dst` from one tile."""

    src = operand_def(TILE)
    dst = operand_def(TILE)

    def __init__(self, src: SSAValue, dst: SSAValue) -> None:
        super().__init__(operands=[src, dst])


class UnaryScratchOp(TileOp):
    """Computes `dst` from one tile, and overwrites `tmp`."""

    src = operand_def(TILE)
    tmp = operand_def(TILE)
    dst = operand_def(TILE)

    def __init__(self, src: SSAValue, tmp: SSAValue, dst: SSAValue) -> None:
        super().__init__(operands=[src, tmp, dst])


class BinaryOp(TileOp):
    """Computes `dst` from two tiles."""

    src0 = operand_def(TILE)
    src1 = operand_def(TILE)
    dst = operand_def(TILE)

    def __init__(self, src0: SSAValue, src1: SSAValue, dst: SSAValue) -> None:
        super().__init__(operands=[src0, src1, dst])


class BinaryScratchOp(TileOp):
    """Computes `dst` from two tiles, and overwrites `tmp`."""

    src0 = operand_def(TILE)
    src1 = operand_def(TILE)
    tmp = operand_def(TILE)
    dst = operand_def(TILE)

    def __init__(self, src0: SSAValue, src1: SSAValue, tmp: SSAValue, dst: SSAValue) -> None:
        super().__init__(operands=[src0, src1, tmp, dst])


class BinaryOptionalScratchOp(TileOp):
    """Computes `dst` from two tiles, and overwrites `tmp` if there is one."""

    src0 = operand_def(TILE)
    src1 = operand_def(TILE)
    tmp = opt_operand_def(TILE)
    dst = operand_def(TILE)

    def __init__(self, src0: SSAValue, src1: SSAValue, dst: SSAValue, *, tmp: SSAValue | None = None) -> None:
        super().__init__(operands=[src0, src1, tmp, dst])


class TernaryOp(TileOp):
    """Computes `dst` from three tiles."""

    src0 = operand_def(TILE)
    src1 = operand_def(TILE)
    src2 = operand_def(TILE)
    dst = operand_def(TILE)

    def __init__(self, src0: SSAValue, src1: SSAValue, src2: SSAValue, dst: SSAValue) -> None:
        super().__init__(operands=[src0, src1, src2, dst])


class ScalarOp(TileOp):
    """Computes `dst` from a tile and a scalar."""

    src = operand_def(TILE)
    scalar = operand_def(NUMBER)
    dst = operand_def(TILE)

    def __init__(self, src: SSAValue, scalar: SSAValue, dst: SSAValue) -> None:
        super().__init__(operands=[src, scalar, dst])


class ScalarScratchOp(TileOp):
    """Computes `dst` from a tile and a scalar, and overwrites `tmp`."""

    src = operand_def(TILE)
    scalar = operand_def(NUMBER)
    tmp = operand_def(TILE)
    dst = operand_def(TILE)

    def __init__(self, src: SSAValue, scalar: SSAValue, tmp: SSAValue, dst: SSAValue) -> None:
        super().__init__(operands=[src, scalar, tmp, dst])
