"""Ops that broadcast along an axis of a vector tile, or reduce one."""

from collections.abc import Iterator
from typing import ClassVar

from xdsl.dialects.builtin import BoolAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_operand_def, prop_def
from xdsl.printer import Printer

from tilewright.dialects.pto import detours, limits
from tilewright.dialects.pto.families import BinaryOp, BinaryOptionalScratchOp, UnaryOp, UnaryScratchOp
from tilewright.dialects.pto.instruction import NUMBER, TILE, TileOp
from tilewright.dialects.pto.limits import Limit
from tilewright.dialects.pto.operands import tile_of
from tilewright.dialects.pto.rules import (
    FLOATS,
    NUMBERS,
    ROW_MAJOR,
    WORDS,
    WORDS_AND_BYTES,
    OperandTypes,
    Rule,
    elements,
    laid_out,
    located,
    row_major,
    same_element,
    same_valid,
    signed_on_a3,
    tiles_named,
)

_DATA = "src src0 src1 dst"
_IN_VEC = located(f"{_DATA} tmp", "vec")


def _along(kept_axis: int, a3: str, a5: str | None = None) -> tuple[Rule, ...]:
    # A plain broadcast only copies, and takes every type.
    signs = [] if a3 == NUMBERS else [signed_on_a3("dst")]
    return _IN_VEC, same_element(_DATA), elements("dst", a3, a5), *signs, same_valid(_DATA, axes=(kept_axis,))


def _per_row(a3: str, a5: str | None = None) -> tuple[Rule, ...]:
    return *_along(0, a3, a5), row_major("dst")


def _per_column(a3: str, a5: str | None = None) -> tuple[Rule, ...]:
    return *_along(1, a3, a5), laid_out(_DATA, ROW_MAJOR)


def _one_valid_column(operands: OperandTypes, arch: str) -> Iterator[str]:
    if any(tile.valid[1] not in (1, None) for _, tile in tiles_named(operands, "dst")):
        yield "needs dst to have one valid column"


@irdl_op_definition
class TExpandsOp(TileOp):
    """Fills the valid part of `dst` with a scalar."""

    name = "pto.texpands"
    scalar = operand_def(NUMBER)
    dst = operand_def(TILE)
    RULES: ClassVar = (
        located("dst", "vec mat"),
        same_element("scalar dst"),
        elements("dst", "i16 i32 f16 bf16 f32", NUMBERS),
    )
    LIMITS: ClassVar = (limits.fills_whole_rows,)

    def __init__(self, scalar: SSAValue, dst: SSAValue) -> None:
        super().__init__(operands=[scalar, dst])


class RowBroadcastOp(BinaryOptionalScratchOp):
    """Combines a tile with one value for each row: a column-major column, or rows of 32 bytes that repeat."""

    LIMITS: ClassVar = (limits.row_broadcast_fits, limits.short_rows_have_one_pitch)

    def uses_fixed_scratch(self) -> bool:
        return self.tmp is None

    def spreads_to_fixed_scratch(self, arch: str) -> bool:
        """Whether the op writes the top of the vector buffer and reads it back, as the next one may too."""
        has_column = any(tile_of(each).blayout == "col_major" for each in (self.src0, self.src1))
        return arch == "a3" and self.tmp is None and has_column


class ColumnBroadcastOp(BinaryOp):
    """Combines a tile with one value for each column."""

    LIMITS: ClassVar = (limits.column_broadcast_fits,)


TRowExpandOp = UnaryOp.define(
    "trowexpand", "`dst[i, j] = src[i, 0]`.", *_per_row(NUMBERS), detours.ROW_EXPANSION
)
TRowExpandAddOp = RowBroadcastOp.define(
    "trowexpandadd",
    "`dst = src0 + src1`, where one input has a value for each row.",
    *_per_row(WORDS, WORDS_AND_BYTES),
)
TRowExpandSubOp = RowBroadcastOp.define(
    "trowexpandsub",
    "`dst = src0 - src1`, where one input has a value for each row.",
    *_per_row(WORDS, WORDS_AND_BYTES),
)
TRowExpandMulOp = RowBroadcastOp.define(
    "trowexpandmul",
    "`dst = src0 * src1`, where one input has a value for each row.",
    *_per_row(WORDS, WORDS_AND_BYTES),
)
TRowExpandDivOp = RowBroadcastOp.define(
    "trowexpanddiv", "`dst = src0 / src1`, where one input has a value for each row.", *_per_row(FLOATS)
)
TRowExpandMaxOp = RowBroadcastOp.define(
    "trowexpandmax",
    "`dst = max(src0, src1)`, where one input has a value for each row.",
    *_per_row(WORDS, WORDS_AND_BYTES),
)
TRowExpandMinOp = RowBroadcastOp.define(
    "trowexpandmin",
    "`dst = min(src0, src1)`, where one input has a value for each row.",
    *_per_row(WORDS, WORDS_AND_BYTES),
)
TRowExpandExpdifOp = RowBroadcastOp.define(
    "trowexpandexpdif",
    "`dst = exp(src0 - src1)`, where one input has a value for each row.",
    *_per_row(FLOATS),
)

TColExpandOp = UnaryOp.define("tcolexpand", "`dst[i, j] = src[0, j]`.", *_per_column(NUMBERS))
TColExpandAddOp = ColumnBroadcastOp.define(
    "tcolexpandadd", "`dst[i, j] = src0[i, j] + src1[0, j]`.", *_per_column(WORDS, WORDS_AND_BYTES)
)
TColExpandSubOp = ColumnBroadcastOp.define(
    "tcolexpandsub", "`dst[i, j] = src0[i, j] - src1[0, j]`.", *_per_column(WORDS, WORDS_AND_BYTES)
)
TColExpandMulOp = ColumnBroadcastOp.define(
    "tcolexpandmul", "`dst[i, j] = src0[i, j] * src1[0, j]`.", *_per_column(WORDS, WORDS_AND_BYTES)
)
TColExpandDivOp = ColumnBroadcastOp.define(
    "tcolexpanddiv", "`dst[i, j] = src0[i, j] / src1[0, j]`.", *_per_column(FLOATS)
)
TColExpandMaxOp = ColumnBroadcastOp.define(
    "tcolexpandmax", "`dst[i, j] = max(src0[i, j], src1[0, j])`.", *_per_column(WORDS, WORDS_AND_BYTES)
)
TColExpandMinOp = ColumnBroadcastOp.define(
    "tcolexpandmin", "`dst[i, j] = min(src0[i, j], src1[0, j])`.", *_per_column(WORDS, WORDS_AND_BYTES)
)
TColExpandExpdifOp = ColumnBroadcastOp.define(
    "tcolexpandexpdif", "`dst[i, j] = exp(src0[i, j] - src1[0, j])`.", *_per_column(FLOATS)
)

_ROW_REDUCTION = (laid_out("src", ROW_MAJOR), signed_on_a3("src"), _one_valid_column)
_ROW_SUM = (limits.row_reduction_has_scratch(pairwise=True), detours.INTEGER_ROW_REDUCTION)
_ROW_EXTREME = (limits.row_reduction_has_scratch(pairwise=False), detours.INTEGER_ROW_REDUCTION)
TRowSumOp = UnaryScratchOp.define(
    "trowsum", "The sum of each row.", *_along(0, WORDS), *_ROW_REDUCTION, *_ROW_SUM
)
TRowProdOp = UnaryScratchOp.define(
    "trowprod", "The product of each row.", *_along(0, WORDS), *_ROW_REDUCTION, detours.BY_ROW
)
TRowMaxOp = UnaryScratchOp.define(
    "trowmax", "The maximum of each row.", *_along(0, WORDS), *_ROW_REDUCTION, *_ROW_EXTREME
)
TRowMinOp = UnaryScratchOp.define(
    "trowmin", "The minimum of each row.", *_along(0, WORDS), *_ROW_REDUCTION, *_ROW_EXTREME
)
_ROW_ARG = (_IN_VEC, elements("src", WORDS), elements("dst", "i32"), same_valid(_DATA, axes=(0,)))
TRowArgMaxOp = UnaryScratchOp.define(
    "trowargmax", "The index of the maximum of each row.", *_ROW_ARG, *_ROW_REDUCTION
)
TRowArgMinOp = UnaryScratchOp.define(
    "trowargmin", "The index of the minimum of each row.", *_ROW_ARG, *_ROW_REDUCTION
)

TColProdOp = UnaryOp.define(
    "tcolprod", "The product of each column.", *_per_column(WORDS, "i16 i32 f16 bf16 f32")
)
TColMaxOp = UnaryOp.define("tcolmax", "The maximum of each column.", *_per_column(WORDS, NUMBERS))
TColMinOp = UnaryOp.define("tcolmin", "The minimum of each column.", *_per_column(WORDS, NUMBERS))
_COLUMN_ARG = (_IN_VEC, elements("src", FLOATS), elements("dst", "i32"), same_valid(_DATA, axes=(1,)))
TColArgMaxOp = UnaryScratchOp.define(
    "tcolargmax", "The index of the maximum of each column.", *_COLUMN_ARG, laid_out(_DATA, ROW_MAJOR)
)
TColArgMinOp = UnaryScratchOp.define(
    "tcolargmin", "The index of the minimum of each column.", *_COLUMN_ARG, laid_out(_DATA, ROW_MAJOR)
)


@irdl_op_definition
class TColSumOp(TileOp):
    """Sums each column. With `tmp` and `isBinary` it adds rows pairwise."""

    name = "pto.tcolsum"
    src = operand_def(TILE)
    tmp = opt_operand_def(TILE)
    dst = operand_def(TILE)
    isBinary = prop_def(BoolAttr, default_value=BoolAttr.from_bool(False))
    RULES: ClassVar = _per_column(WORDS, NUMBERS)
    LIMITS: ClassVar = (limits.column_sum_has_scratch,)

    def __init__(self, src: SSAValue, dst: SSAValue, *, tmp: SSAValue | None = None) -> None:
        super().__init__(
            operands=[src, tmp, dst], properties={"isBinary": BoolAttr.from_bool(tmp is not None)}
        )

    def limits_on(self, arch: str) -> list[Limit]:
        return super().limits_on(arch) if self.isBinary.value.data else []

    def print_inner_attributes(self, printer: Printer) -> bool:
        if self.tmp:
            attributes: dict[str, Attribute] = {"isBinary": self.isBinary}
            printer.print_op_attributes(attributes | self.attributes)
        return self.tmp is not None
