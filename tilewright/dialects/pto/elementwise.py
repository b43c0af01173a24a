"""Ops that compute each element of a vector tile from the same element of their inputs."""

from collections.abc import Iterator
from typing import ClassVar

from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_operand_def, prop_def

from tilewright.dialects.pto import detours, limits
from tilewright.dialects.pto.attributes import CmpAttr
from tilewright.dialects.pto.families import (
    BinaryOp,
    BinaryScratchOp,
    ScalarOp,
    ScalarScratchOp,
    TernaryOp,
    UnaryOp,
)
from tilewright.dialects.pto.instruction import NUMBER, TILE, TileOp
from tilewright.dialects.pto.operands import tile_of
from tilewright.dialects.pto.rules import (
    FLOATS,
    INTEGERS,
    NUMBERS,
    WORDS,
    WORDS_AND_BYTES,
    OperandTypes,
    Rule,
    element_kind,
    elements,
    located,
    row_major,
    same_element,
    same_valid,
    signed_on_a3,
    tiles_named,
)
from tilewright.dialects.pto.types import byte_width, element_type_of, space_of

_DATA = "src src0 src1 src2 dst"
_SAME_VALID = same_valid(_DATA)


def _alike(a3: str, a5: str | None = None, *, valid: Rule = _SAME_VALID) -> tuple[Rule, ...]:
    """The rules of an op whose tiles are alike, and hold one of these types."""
    return located(f"{_DATA} tmp mask", "vec"), same_element(_DATA), elements("dst", a3, a5), valid


def _over(a3: str, a5: str | None = None, *, valid: Rule = _SAME_VALID) -> tuple[Rule, ...]:
    return *_alike(a3, a5, valid=valid), signed_on_a3("dst")


def _bits_of(a3: str, a5: str | None = None) -> tuple[Rule, ...]:
    """For an op that moves or combines bits, and so takes unsigned types too."""
    return *_alike(a3, a5), row_major(_DATA)


def _rows_of(a3: str, a5: str | None = None) -> tuple[Rule, ...]:
    return *_over(a3, a5), row_major(_DATA)


# For the ops that a3 writes as one of its own instructions, repeated.
_REPEATED = limits.rows_with_gaps_fit
# For those that it starts by filling `dst` with the scalar.
_FILLS_FIRST = limits.apart("dst", "src")


def _within_destination(operands: OperandTypes, arch: str) -> Iterator[str]:
    for _, dst in tiles_named(operands, "dst"):
        for name, source in tiles_named(operands, "src0 src1"):
            if any(a is not None and b is not None and a > b for a, b in zip(source.valid, dst.valid)):
                yield f"needs the valid part of {name} to lie within that of dst"


TAbsOp = UnaryOp.define("tabs", "`dst = abs(src)`.", *_rows_of(FLOATS), _REPEATED)
TExpOp = UnaryOp.define("texp", "`dst = exp(src)`.", *_rows_of(FLOATS), _REPEATED)
TLogOp = UnaryOp.define("tlog", "`dst = log(src)`.", *_rows_of(FLOATS), _REPEATED)
TNegOp = UnaryOp.define("tneg", "`dst = -src`.", *_over(WORDS, NUMBERS), _REPEATED)
TNotOp = UnaryOp.define("tnot", "`dst = ~src`.", *_bits_of("i16", INTEGERS), _REPEATED)
TRecipOp = UnaryOp.define("trecip", "`dst = 1 / src`.", *_rows_of(FLOATS), _FILLS_FIRST)
TReluOp = UnaryOp.define("trelu", "`dst = max(src, 0)`.", *_rows_of("i32 f16 f32"), _REPEATED)
TSqrtOp = UnaryOp.define("tsqrt", "`dst = sqrt(src)`.", *_rows_of(FLOATS), _REPEATED)

TAddOp = BinaryOp.define("tadd", "`dst = src0 + src1`.", *_rows_of(WORDS, NUMBERS), _REPEATED)
TSubOp = BinaryOp.define("tsub", "`dst = src0 - src1`.", *_rows_of(WORDS, WORDS_AND_BYTES), _REPEATED)
TMulOp = BinaryOp.define("tmul", "`dst = src0 * src1`.", *_rows_of(WORDS), _REPEATED)
TDivOp = BinaryOp.define("tdiv", "`dst = src0 / src1`.", *_rows_of(FLOATS, WORDS), _REPEATED)
TFModOp = BinaryOp.define(
    "tfmod",
    "`dst = src0 - trunc(src0 / src1) * src1`, with each step rounded, so not the exact remainder.",
    *_rows_of("f32", WORDS),
    limits.apart("dst", "src0 src1"),
)
TMaxOp = BinaryOp.define("tmax", "`dst = max(src0, src1)`.", *_rows_of(WORDS, WORDS_AND_BYTES), _REPEATED)
TMinOp = BinaryOp.define("tmin", "`dst = min(src0, src1)`.", *_rows_of(WORDS, WORDS_AND_BYTES), _REPEATED)
TAndOp = BinaryOp.define("tand", "`dst = src0 & src1`.", *_bits_of("i8 i16", INTEGERS), _REPEATED)
TOrOp = BinaryOp.define("tor", "`dst = src0 | src1`.", *_bits_of("i8 i16", INTEGERS), _REPEATED)
TShlOp = BinaryOp.define("tshl", "`dst = src0 << src1`.", *_bits_of(INTEGERS), detours.BY_ELEMENT)
TShrOp = BinaryOp.define("tshr", "`dst = src0 >> src1`.", *_bits_of(INTEGERS), detours.BY_ELEMENT)
TXorOp = BinaryScratchOp.define(
    "txor", "`dst = src0 ^ src1`.", *_bits_of("i8 i16", INTEGERS), limits.apart("tmp", "src0 src1 dst")
)
TRemOp = BinaryScratchOp.define(
    "trem",
    "`dst = src0 - floor(src0 / src1) * src1`, with each step rounded, and then given the divisor's sign.",
    *_rows_of("i32 f32", WORDS),
    limits.apart("dst", "src0 src1"),
    same_element("tmp dst"),
)
TPReluOp = BinaryScratchOp.define(
    "tprelu", "`dst = src0 > 0 ? src0 : src0 * src1`.", *_rows_of(FLOATS), limits.apart("dst", "src0")
)
TAddCOp = TernaryOp.define("taddc", "`dst = src0 + src1 + src2`.", *_rows_of(WORDS, NUMBERS))
TSubCOp = TernaryOp.define("tsubc", "`dst = src0 - src1 + src2`.", *_rows_of(WORDS, WORDS_AND_BYTES))

_PARTIAL = _over(WORDS, NUMBERS, valid=_within_destination)
TPartAddOp = BinaryOp.define("tpartadd", "`tadd` that copies where only one input is valid.", *_PARTIAL)
TPartMaxOp = BinaryOp.define("tpartmax", "`tmax` that copies where only one input is valid.", *_PARTIAL)
TPartMinOp = BinaryOp.define("tpartmin", "`tmin` that copies where only one input is valid.", *_PARTIAL)
TPartMulOp = BinaryOp.define("tpartmul", "`tmul` that copies where only one input is valid.", *_PARTIAL)

TAddSOp = ScalarOp.define("tadds", "`dst = src + scalar`.", *_over(WORDS, NUMBERS), _REPEATED)
TSubSOp = ScalarOp.define(
    "tsubs", "`dst = src - scalar`.", *_over(WORDS, NUMBERS), limits.subtrahend_is_a_float, _REPEATED
)
TMulSOp = ScalarOp.define("tmuls", "`dst = src * scalar`.", *_over(WORDS, NUMBERS), _REPEATED)
TFModSOp = ScalarOp.define(
    "tfmods", "`tfmod` by a scalar.", *_rows_of("f32", WORDS), limits.apart("dst", "src")
)
TMaxSOp = ScalarOp.define("tmaxs", "`dst = max(src, scalar)`.", *_over(WORDS, WORDS_AND_BYTES), _REPEATED)
TMinSOp = ScalarOp.define("tmins", "`dst = min(src, scalar)`.", *_over(WORDS, NUMBERS), _REPEATED)
TAndSOp = ScalarOp.define(
    "tands", "`dst = src & scalar`.", *_bits_of("i8 i16", INTEGERS), _FILLS_FIRST, limits.fills_whole_rows
)
TOrSOp = ScalarOp.define(
    "tors", "`dst = src | scalar`.", *_bits_of("i8 i16", INTEGERS), _FILLS_FIRST, limits.fills_whole_rows
)
TShlSOp = ScalarOp.define("tshls", "`dst = src << scalar`.", *_bits_of("i16 i32", INTEGERS), _REPEATED)
TShrSOp = ScalarOp.define("tshrs", "`dst = src >> scalar`.", *_bits_of("i16 i32", INTEGERS), _REPEATED)
TLReluOp = ScalarOp.define("tlrelu", "`dst = src > 0 ? src : src * scalar`.", *_over(FLOATS), _REPEATED)
TAxpyOp = ScalarOp.define(
    "taxpy",
    "`dst = dst + src * scalar`.",
    located(_DATA, "vec"),
    elements(_DATA, FLOATS, "f16 bf16 f32"),
    same_valid(_DATA),
)
TXorSOp = ScalarScratchOp.define(
    "txors",
    "`dst = src ^ scalar`.",
    *_bits_of("i8 i16", INTEGERS),
    limits.apart("tmp", "src dst"),
    _FILLS_FIRST,
)
TRemSOp = ScalarScratchOp.define(
    "trems",
    "`trem` by a scalar.",
    *_rows_of("i32 f32", WORDS),
    limits.apart("dst", "src"),
    same_element("tmp dst"),
)


class _ScalarThenTileOp(TileOp):
    """Computes `dst` from `src0` and a scalar, and adds `src1`."""

    src0 = operand_def(TILE)
    scalar = operand_def(NUMBER)
    src1 = operand_def(TILE)
    dst = operand_def(TILE)

    def __init__(self, src0: SSAValue, scalar: SSAValue, src1: SSAValue, dst: SSAValue) -> None:
        super().__init__(operands=[src0, scalar, src1, dst])


TAddSCOp = _ScalarThenTileOp.define("taddsc", "`dst = src0 + scalar + src1`.", *_rows_of(WORDS, NUMBERS))
TSubSCOp = _ScalarThenTileOp.define(
    "tsubsc", "`dst = src0 - scalar + src1`.", *_rows_of(WORDS, NUMBERS), limits.subtrahend_is_a_float
)


@irdl_op_definition
class TRsqrtOp(TileOp):
    """One over the square root. With `tmp` it is more accurate."""

    name = "pto.trsqrt"
    src = operand_def(TILE)
    dst = operand_def(TILE)
    tmp = opt_operand_def(TILE)
    RULES: ClassVar = _rows_of(FLOATS)

    def __init__(self, src: SSAValue, dst: SSAValue, *, tmp: SSAValue | None = None) -> None:
        super().__init__(operands=[src, dst, tmp])


@irdl_op_definition
class TDivSOp(TileOp):
    """Divides a tile by a scalar, or a scalar by a tile. In place, a3 multiplies by the reciprocal."""

    name = "pto.tdivs"
    dividend = operand_def(TILE | NUMBER)
    divisor = operand_def(TILE | NUMBER)
    dst = operand_def(TILE)
    LIMITS: ClassVar = (limits.apart("dst", "divisor"),)
    DETOURS: ClassVar = detours.INTEGER_DIVISION

    def __init__(self, dividend: SSAValue, divisor: SSAValue, dst: SSAValue) -> None:
        super().__init__(operands=[dividend, divisor, dst])

    def pipes(self, arch: str) -> tuple[str, ...]:
        # On a5 the header ends without a flag back to the vector pipe.
        return ("PIPE_S", "PIPE_V") if arch == "a5" and self.detour(arch) else ("PIPE_V",)

    def faults(self, arch: str) -> Iterator[str]:
        tiles = [value.type for value in (self.dividend, self.divisor) if space_of(value.type)]
        if len(tiles) != 1:
            yield "needs one tile and one scalar"
            return
        for rule in _over(WORDS, WORDS_AND_BYTES):
            yield from rule({"src": tiles[0], "dst": self.dst.type}, arch)


_COMPARES = (
    located(_DATA, "vec"),
    signed_on_a3("src src0"),
    elements("dst", "i8", "i8 i32"),
    same_valid(_DATA, axes=(0,)),
)


class _CompareOp(TileOp):
    """Sets one bit of `dst` for each element, from the lowest bit up, with a row of bits for each row."""

    cmpMode = prop_def(CmpAttr, default_value=CmpAttr("eq"))
    ATTRIBUTES_INSIDE: ClassVar = True
    LIMITS: ClassVar[tuple[limits.Limit, ...]] = (limits.compares_within_memory,)

    def headroom(self, arch: str) -> int:
        source = tile_of(self.operands[0])
        ends_within_a_repeat = source.cols * byte_width(source.element) % limits.REPEAT_BYTES
        return limits.REPEAT_BYTES if arch == "a3" and ends_within_a_repeat else 0

    def faults(self, arch: str) -> Iterator[str]:
        yield from super().faults(arch)
        source = self.operands[0].type
        if arch == "a3" and element_kind(source) in ("i16", "i32") and self.cmpMode.data not in ("eq", "ne"):
            yield f"compares {element_type_of(source)} only for equality on a3"


@irdl_op_definition
class TCmpOp(_CompareOp):
    """Compares two tiles into a bit mask. On a3, i32 tiles can only be compared for equality."""

    name = "pto.tcmp"
    src0 = operand_def(TILE)
    src1 = operand_def(TILE)
    dst = operand_def(TILE)
    RULES: ClassVar = (
        *_COMPARES,
        same_element("src0 src1"),
        same_valid("src0 src1"),
        elements("src0", "i32 f16 f32", NUMBERS),
    )
    LIMITS: ClassVar = (*_CompareOp.LIMITS, limits.compares_one_pitch)

    def __init__(self, src0: SSAValue, src1: SSAValue, dst: SSAValue, mode: str) -> None:
        super().__init__(operands=[src0, src1, dst], properties={"cmpMode": CmpAttr(mode)})


@irdl_op_definition
class TCmpSOp(_CompareOp):
    """Compares a tile with a scalar, as `tcmp` does with a tile. a3 takes the bits of i16 for f16."""

    name = "pto.tcmps"
    src = operand_def(TILE)
    scalar = operand_def(NUMBER)
    dst = operand_def(TILE)
    RULES: ClassVar = (*_COMPARES, elements("src", WORDS, WORDS_AND_BYTES))

    def __init__(self, src: SSAValue, scalar: SSAValue, dst: SSAValue, mode: str) -> None:
        super().__init__(operands=[src, scalar, dst], properties={"cmpMode": CmpAttr(mode)})


@irdl_op_definition
class TSelOp(TileOp):
    """Takes `src0` where the mask's bit is set, and `src1` elsewhere."""

    name = "pto.tsel"
    mask = operand_def(TILE)
    src0 = operand_def(TILE)
    src1 = operand_def(TILE)
    tmp = operand_def(TILE)
    dst = operand_def(TILE)
    RULES: ClassVar = _bits_of(WORDS, WORDS_AND_BYTES)
    LIMITS: ClassVar = (limits.mask_is_bytes,)

    def __init__(self, mask: SSAValue, src0: SSAValue, src1: SSAValue, tmp: SSAValue, dst: SSAValue) -> None:
        super().__init__(operands=[mask, src0, src1, tmp, dst])


@irdl_op_definition
class TSelSOp(TileOp):
    """Takes `src` where the mask's bit is set, and the scalar elsewhere.

    On a3 the scalar unit first writes the scalar to `tmp`, without waiting for the vector pipe.
    """

    name = "pto.tsels"
    mask = operand_def(TILE)
    src = operand_def(TILE)
    tmp = operand_def(TILE)
    scalar = operand_def(NUMBER)
    dst = operand_def(TILE)
    RULES: ClassVar = _bits_of(WORDS, WORDS_AND_BYTES)
    DETOURS: ClassVar = (detours.SCALAR_CHOICE,)

    def __init__(self, mask: SSAValue, src: SSAValue, tmp: SSAValue, scalar: SSAValue, dst: SSAValue) -> None:
        super().__init__(operands=[mask, src, tmp, scalar, dst])

    def pipes(self, arch: str) -> tuple[str, ...]:
        return ("PIPE_S", "PIPE_V") if arch == "a3" else ("PIPE_V",)

    def accesses_on(self, pipe: str) -> list[tuple[SSAValue, bool]]:
        return [(self.tmp, True)] if pipe == "PIPE_S" else self.accesses()

    def hands_over(self, arch: str) -> bool:
        return arch == "a3"
