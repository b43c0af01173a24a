"""Ops that convert, quantise, sort or generate the contents of vector tiles."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from xdsl.dialects.builtin import I32, BoolAttr, IntegerAttr, IntegerType, VectorType, i32
from xdsl.ir import SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    var_operand_def,
)

from tilewright.dialects.pto import detours, limits
from tilewright.dialects.pto.attributes import QuantTypeAttr, RoundModeAttr, SaturationModeAttr
from tilewright.dialects.pto.families import BinaryOp, BinaryOptionalScratchOp, TernaryOp
from tilewright.dialects.pto.instruction import TILE, TileOp
from tilewright.dialects.pto.rules import (
    FLOATS,
    NUMBERS,
    WORDS,
    converts,
    element_kind,
    elements,
    located,
    only_a5,
    row_major,
    same_element,
    same_valid,
)
from tilewright.dialects.pto.types import element_type_of, space_of

_IN_VEC = located("src src0 src1 src2 fp offset tmp dst", "vec")
_FALSE = BoolAttr.from_bool(False)

# For each chip, the types that each type converts to. Unsigned types count as their signed twins.
CONVERSIONS = {
    "a3": "f32:f32,f16,bf16,i16,i32,i64 f16:f32,i8,i16,i32 bf16:f32,i32 i8:f16 i16:f16,f32 "
    "i32:f32,f16,i16,i64 i64:f32,i32",
    "a5": "f32:f32,f16,bf16,f8,i16,i32,i64 f16:f32,i8,i16,i32 bf16:f32,f16,i32 f8:f32 i8:f16,i16,i32 "
    "i16:f16,f32,i8,i32 i32:f32,i8,i16,i64 i64:f32,i32",
}
# The conversions that keep the low bits unless they are told to saturate. All others saturate by default.
_WRAPPING = {("f16", "i8"), ("f16", "i16"), ("f32", "i16"), ("i32", "i16"), ("i64", "i32")}


@irdl_op_definition
class TCvtOp(TileOp):
    """Converts each element to the type of `dst`. From f32 to f32 it rounds to a whole number.

    Without `sat_mode`, f16 to i8 or i16, f32 or i32 to i16, and i64 to i32 keep the low bits, and the others
    saturate. That includes f32 to f16 and bf16 on a5. On a3 those two overflow to infinity in either mode.
    """

    name = "pto.tcvt"
    src = operand_def(TILE)
    dst = operand_def(TILE)
    tmp = opt_operand_def(TILE)
    rmode = prop_def(RoundModeAttr, default_value=RoundModeAttr("CAST_RINT"))
    sat_mode = opt_prop_def(SaturationModeAttr)
    ATTRIBUTES_INSIDE: ClassVar = True
    RULES: ClassVar = (_IN_VEC, same_valid("src dst"), converts(CONVERSIONS["a3"], CONVERSIONS["a5"]))
    LIMITS: ClassVar = (limits.converts_signed_words, limits.converted_tails_fit)

    def __init__(
        self,
        src: SSAValue,
        dst: SSAValue,
        rounding: str = "CAST_RINT",
        *,
        saturate: bool | None = None,
        tmp: SSAValue | None = None,
    ) -> None:
        saturation = None if saturate is None else SaturationModeAttr("ON" if saturate else "OFF")
        super().__init__(
            operands=[src, dst, tmp], properties={"rmode": RoundModeAttr(rounding), "sat_mode": saturation}
        )

    def saturates(self, arch: str) -> bool:
        """Whether a value outside the range of `dst` becomes the nearest finite one."""
        source = element_kind(self.src.type)
        target = element_kind(self.dst.type)
        if target == "f32" or (arch == "a3" and not target.startswith("i")):
            return False
        wraps = (source, target) in _WRAPPING
        # Without `tmp`, a3 passes the mode on only for the conversions that wrap.
        if self.sat_mode is None or (arch == "a3" and not wraps and self.tmp is None):
            return not wraps
        return self.sat_mode.data == "ON"

    def uses_fixed_scratch(self) -> bool:
        return self.tmp is None and element_kind(self.dst.type) in ("i8", "i16")


@irdl_op_definition
class TQuantOp(TileOp):
    """Scales f32 to 8-bit integers: signed and symmetric, or unsigned with an offset. a3 needs `tmp`."""

    name = "pto.tquant"
    src = operand_def(TILE)
    fp = operand_def(TILE)
    offset = opt_operand_def(TILE)
    dst = operand_def(TILE)
    tmp = opt_operand_def(TILE)
    quant_type = prop_def(QuantTypeAttr)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    OUTS: ClassVar = ("dst", "tmp")
    RULES: ClassVar = (_IN_VEC, elements("src offset", "f32"))
    # The a3 headers scale `src` in place.
    WRITES: ClassVar = ("src", "dst", "tmp")

    def __init__(
        self,
        src: SSAValue,
        fp: SSAValue,
        dst: SSAValue,
        *,
        offset: SSAValue | None = None,
        tmp: SSAValue | None = None,
    ) -> None:
        kind = QuantTypeAttr("INT8_ASYM" if offset else "INT8_SYM")
        super().__init__(operands=[src, fp, offset, dst, tmp], properties={"quant_type": kind})

    def faults(self, arch: str) -> Iterator[str]:
        yield from super().faults(arch)
        kind = self.quant_type.data
        asymmetric = kind == "INT8_ASYM"
        if asymmetric != (self.offset is not None):
            yield f"takes {'an' if asymmetric else 'no'} offset for {kind}"
        if str(element_type_of(self.dst.type)) not in (wanted := ("ui8",) if asymmetric else ("i8", "si8")):
            yield f"writes {wanted[0]} for {kind}"


TDequantOp = TernaryOp.define(
    "tdequant",
    "`dst = (src0 - src2) * src1`, with a scale and an offset for each row.",
    _IN_VEC,
    elements("src0", "i8 i16"),
    elements("src1 src2 dst", "f32"),
    detours.BY_ROW,
)

TSort32Op = BinaryOptionalScratchOp.define(
    "tsort32",
    "Sorts each run of 32 values in `src0`, into pairs of a value and its index from `src1`.",
    _IN_VEC,
    same_element("src0 dst"),
    elements("dst", FLOATS),
    elements("src1", "i32"),
)


@irdl_op_definition
class TMrgSortOp(TileOp):
    """Merges sorted runs: four at a time within one tile, or one from each of two to four tiles."""

    name = "pto.tmrgsort"
    srcs = var_operand_def(TILE)
    blockLen = opt_operand_def(IntegerType)
    dsts = var_operand_def(TILE)
    tmp = opt_operand_def(TILE)
    excuted = opt_operand_def(VectorType)
    exhausted = prop_def(BoolAttr, default_value=_FALSE)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    OUTS: ClassVar = ("dsts", "excuted")
    WRITES: ClassVar = ("dsts", "tmp")
    ATTRIBUTES_INSIDE: ClassVar = True
    RULES: ClassVar = (
        located("srcs0 srcs1 srcs2 srcs3 tmp dsts0", "vec"),
        same_element("srcs0 srcs1 srcs2 srcs3 tmp dsts0"),
        elements("dsts0", FLOATS),
    )

    def __init__(self, src: SSAValue, block_length: SSAValue, dst: SSAValue) -> None:
        super().__init__(operands=[[src], block_length, [dst], None, None])

    @classmethod
    def name_operands(cls, ins: list[SSAValue], outs: list[SSAValue]) -> dict[str, SSAValue | list[SSAValue]]:
        named: dict[str, SSAValue | list[SSAValue]] = {"srcs": ins[:-1], "dsts": outs[:1]}
        named |= {"tmp" if space_of(last.type) else "blockLen": last for last in ins[-1:]}
        return named | dict(zip(["excuted"], outs[1:]))

    def printed_attributes(self) -> dict:
        return super().printed_attributes() | ({"exhausted": self.exhausted} if self.tmp else {})

    def faults(self, arch: str) -> Iterator[str]:
        yield from super().faults(arch)
        within_one = len(self.srcs) == 1 and self.blockLen and not self.tmp
        across = 2 <= len(self.srcs) <= 4 and self.tmp and self.excuted and not self.blockLen
        if len(self.dsts) != 1 or not (within_one or across):
            yield "needs one source and a block length, or two to four sources, tmp and a vector of counts"


@irdl_op_definition
class THistogramOp(BinaryOp):
    """Counts the high bytes in each row of `src0`, or the low bytes of those whose high byte is in `src1`."""

    name = "pto.thistogram"
    isMSB = prop_def(BoolAttr, default_value=BoolAttr.from_bool(True))
    RULES: ClassVar = (
        only_a5,
        _IN_VEC,
        elements("src0", "i16"),
        elements("src1", "i8"),
        elements("dst", "i32"),
    )


@irdl_op_definition
class TCIOp(TileOp):
    """Fills one row with consecutive integers."""

    name = "pto.tci"
    start = operand_def(IntegerType)
    dst = operand_def(TILE)
    descending = prop_def(BoolAttr, default_value=_FALSE)
    ATTRIBUTES_INSIDE: ClassVar = True
    RULES: ClassVar = (_IN_VEC, same_element("start dst"), elements("dst", "i16 i32"))
    DETOURS: ClassVar = (detours.COUNTING,)

    def __init__(self, start: SSAValue, dst: SSAValue, *, descending: bool = False) -> None:
        super().__init__(operands=[start, dst], properties={"descending": BoolAttr.from_bool(descending)})

    def pipes(self, arch: str) -> tuple[str, ...]:
        # It counts as a vector op, but the headers write the elements from the scalar unit.
        return "PIPE_S", "PIPE_V"


@irdl_op_definition
class TTriOp(TileOp):
    """Fills a tile with ones on and below a diagonal, or on and above it, and with zeros elsewhere."""

    name = "pto.ttri"
    diagonal = operand_def(IntegerType)
    dst = operand_def(TILE)
    upperOrLower = prop_def(IntegerAttr[I32], default_value=IntegerAttr(0, i32))
    ATTRIBUTES_INSIDE: ClassVar = True
    RULES: ClassVar = (_IN_VEC, row_major("dst"), elements("dst", WORDS, NUMBERS))

    def __init__(self, diagonal: SSAValue, dst: SSAValue, *, upper: bool = False) -> None:
        super().__init__(operands=[diagonal, dst], properties={"upperOrLower": IntegerAttr(int(upper), i32)})

    def faults(self, arch: str) -> Iterator[str]:
        yield from super().faults(arch)
        if self.upperOrLower.value.data not in (0, 1):
            yield "takes 0 (lower) or 1 (upper) as upperOrLower"


@irdl_op_definition
class TRandomOp(TileOp):
    """Fills a tile with Philox random bits."""

    name = "pto.trandom"
    key0 = operand_def(I32)
    key1 = operand_def(I32)
    counter0 = operand_def(I32)
    counter1 = operand_def(I32)
    counter2 = operand_def(I32)
    counter3 = operand_def(I32)
    dst = operand_def(TILE)
    rounds = prop_def(IntegerAttr[I32], default_value=IntegerAttr(10, i32))
    ATTRIBUTES_INSIDE: ClassVar = True
    RULES: ClassVar = (only_a5, _IN_VEC, row_major("dst"), elements("dst", "i32"))

    def __init__(self, key: Sequence[SSAValue], counter: Sequence[SSAValue], dst: SSAValue) -> None:
        super().__init__(operands=[*key, *counter, dst])

    def faults(self, arch: str) -> Iterator[str]:
        yield from super().faults(arch)
        if self.rounds.value.data not in (7, 10):
            yield "takes 7 or 10 rounds"
