"""Ops that move tiles, or parts of them, between memories."""

from collections.abc import Iterator
from math import prod
from typing import ClassVar

from xdsl.dialects.builtin import I64, BoolAttr, IndexType
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from tilewright.dialects.pto import detours, limits
from tilewright.dialects.pto.attributes import (
    AccToVecModeAttr,
    AtomicTypeAttr,
    PadModeAttr,
    ReluPreModeAttr,
    StPhaseAttr,
)
from tilewright.dialects.pto.families import BinaryOp, UnaryOp, UnaryScratchOp
from tilewright.dialects.pto.instruction import TILE, TILE_OR_VIEW, TileOp, print_with_type
from tilewright.dialects.pto.operands import constant_of
from tilewright.dialects.pto.rules import (
    NUMBERS,
    NZ,
    ROW_MAJOR,
    ZN,
    OperandTypes,
    converts,
    elements,
    laid_out,
    located,
    moves,
    on,
    only_a5,
    row_major,
    same_element,
    same_shape,
    same_valid,
    same_width,
    tiles_named,
    where,
)
from tilewright.dialects.pto.types import (
    PartitionTensorViewType,
    TileBufType,
    byte_width,
    element_type_of,
    space_of,
)

_STORABLE = "i8 i16 i32 i64 f16 bf16 f32"
_LOADS = (located("src", "gm"), located("dst", "vec mat"), same_width("src dst"))
_QUANTISES = (located("src", "acc"), located("fp", "scaling"), elements("src", "i32 f32"))
_QUANTISES_TO_MAT = (*_QUANTISES, located("dst", "mat"), laid_out("src dst", NZ))
_QUANTISED_PAIRS = converts("f32:i8 i32:i8,f16,i16", "f32:i8,f8,f16,bf16,f32 i32:i8,f16,bf16")


_DMA = (limits.strides_fit_a_dma, limits.rows_fit_a_dma)


def _stores_the_valid_part(operands: OperandTypes, arch: str) -> Iterator[str]:
    view = operands["dst"]
    for _, tile in tiles_named(operands, "src"):
        if isinstance(view, PartitionTensorViewType) and all((*view.shape, *tile.valid)):
            stored, valid = (prod(filter(None, sizes)) for sizes in (view.shape, tile.valid))
            if stored != valid:
                yield f"needs as many elements in dst as are valid in src, not {stored} and {valid}"


@irdl_op_definition
class TLoadOp(TileOp):
    """Copies a view of global memory into the valid part of a tile."""

    name = "pto.tload"
    src = operand_def(TILE_OR_VIEW)
    dst = operand_def(TILE)
    pad_value = opt_operand_def()
    left_padding_num = opt_operand_def(IndexType)
    right_padding_num = opt_operand_def()
    init_condition = opt_operand_def()
    pad_mode = opt_prop_def(PadModeAttr)
    init_out_buffer = opt_prop_def(BoolAttr)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    RULES: ClassVar = (*_LOADS, elements("dst", _STORABLE, f"{_STORABLE} f8"))
    LIMITS: ClassVar = (*_DMA, limits.matrix_fits_a_dma)
    # These follow the attributes, as `name = value`. No chip acts on them.
    OPTIONS: ClassVar = (
        "pad_mode",
        "pad_value",
        "left_padding_num",
        "init_out_buffer",
        "right_padding_num",
        "init_condition",
    )

    def __init__(self, src: SSAValue, dst: SSAValue) -> None:
        super().__init__(operands=[src, dst, None, None, None, None])

    @classmethod
    def parse_suffix(cls, parser: Parser, attributes: dict[str, Attribute]) -> dict[str, SSAValue]:
        operands: dict[str, SSAValue] = {}
        while option := parser.parse_optional_keyword_in(cls.OPTIONS):
            parser.parse_punctuation("=")
            if option == "pad_mode":
                attributes[option] = PadModeAttr(PadModeAttr.parse_parameter(parser))
            elif option == "init_out_buffer":
                attributes[option] = parser.parse_attribute()
            else:
                operand = parser.parse_unresolved_operand()
                parser.parse_punctuation(":")
                operands[option] = parser.resolve_operand(operand, parser.parse_type())
        return operands

    def inputs(self) -> list[SSAValue]:
        return [self.src]

    def printed_attributes(self) -> dict[str, Attribute]:
        return self.attributes

    def print(self, printer: Printer) -> None:
        super().print(printer)
        for option in self.OPTIONS:
            if isinstance(value := getattr(self, option), SSAValue):
                printer.print_string(f" {option} = ")
                print_with_type(printer, value)
            elif value is not None:
                printer.print_string(f" {option} = {value}")


@irdl_op_definition
class TPrefetchOp(TileOp):
    """Loads a view only to warm the cache. `dst` is left with no defined value."""

    name = "pto.tprefetch"
    src = operand_def(TILE_OR_VIEW)
    dst = operand_def(TILE)
    RULES: ClassVar = _LOADS

    def __init__(self, src: SSAValue, dst: SSAValue) -> None:
        super().__init__(operands=[src, dst])


class _FromAccumulatorOp(TileOp):
    """A move that can scale and clamp at zero when it reads the accumulator."""

    reluPreMode = prop_def(ReluPreModeAttr, default_value=ReluPreModeAttr("no_relu"))
    TYPES_INTERLEAVED: ClassVar = True

    @property
    def relu(self) -> bool:
        return self.reluPreMode.data != "no_relu"

    def faults(self, arch: str) -> Iterator[str]:
        yield from super().faults(arch)
        if (self.relu or len(self.operands) > 2) and space_of(self.operands[0].type) != "acc":
            yield "can apply relu or a scale only when src is in acc memory"


@irdl_op_definition
class TStoreOp(_FromAccumulatorOp):
    """Copies the valid part of a tile to a view of global memory, or adds it atomically."""

    name = "pto.tstore"
    src = operand_def(TILE)
    dst = operand_def(TILE_OR_VIEW)
    preQuantScalar = opt_operand_def(I64)
    stPhase = prop_def(StPhaseAttr, default_value=StPhaseAttr("unspecified"))
    atomicType = prop_def(AtomicTypeAttr, default_value=AtomicTypeAttr("atomic_none"))
    RULES: ClassVar = (
        moves("vec:gm mat:gm acc:gm", "vec:gm acc:gm"),
        where("src", "vec", same_width("src dst"), elements("src", _STORABLE, f"{_STORABLE} f8")),
        where("src", "mat", same_width("src dst")),
        where(
            "src",
            "acc",
            converts("f32:f32,f16,bf16,i8 i32:i32,f16,i8", "f32:f32,f16,bf16,i8 i32:i32,f16,bf16,i8"),
        ),
        _stores_the_valid_part,
    )
    LIMITS: ClassVar = _DMA

    def __init__(self, src: SSAValue, dst: SSAValue, *, atomic_add: bool = False, relu: bool = False) -> None:
        properties = {
            "atomicType": AtomicTypeAttr("atomic_add" if atomic_add else "atomic_none"),
            "reluPreMode": ReluPreModeAttr("normal_relu" if relu else "no_relu"),
        }
        super().__init__(operands=[src, dst, None], properties=properties)


@irdl_op_definition
class TMovOp(_FromAccumulatorOp):
    """Copies a tile to another on-chip tile, changing its layout to that of `dst`."""

    name = "pto.tmov"
    src = operand_def(TILE)
    dst = operand_def(TILE)
    fp = opt_operand_def(TILE)
    preQuantScalar = opt_operand_def(I64)
    accToVecMode = opt_prop_def(AccToVecModeAttr)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    RULES: ClassVar = (
        moves(
            "mat:left,right,bias,scaling vec:vec acc:mat,vec",
            "mat:left,right,bias,scaling vec:vec,mat acc:mat,vec",
        ),
        located("fp", "scaling"),
        on("a3", same_shape("src dst")),
        where("src", "mat", same_shape("src dst")),
        where("src", "vec", same_width("src dst")),
    )

    def __init__(self, src: SSAValue, dst: SSAValue) -> None:
        super().__init__(operands=[src, dst, None, None])

    @classmethod
    def name_operands(cls, ins: list[SSAValue], outs: list[SSAValue]) -> dict[str, SSAValue | list[SSAValue]]:
        scales = {"fp" if space_of(value.type) else "preQuantScalar": value for value in ins[1:]}
        return super().name_operands(ins[:1], outs) | scales

    def faults(self, arch: str) -> Iterator[str]:
        yield from super().faults(arch)
        if self.fp and self.preQuantScalar:
            yield "takes a tile of scales or one scale, not both"
        if self.accToVecMode and (space_of(self.src.type), space_of(self.dst.type)) != ("acc", "vec"):
            yield "takes accToVecMode only from acc to vec memory"


class _ScaledMoveOp(TileOp):
    """Moves an accumulator, scaling each column by an entry of `fp`."""

    src = operand_def(TILE)
    fp = operand_def(TILE)
    dst = operand_def(TILE_OR_VIEW)

    def __init__(self, src: SSAValue, fp: SSAValue, dst: SSAValue) -> None:
        super().__init__(operands=[src, fp, dst])


TMovFpOp = _ScaledMoveOp.define(
    "tmov.fp", "Moves an accumulator, scaling each column by an entry of `fp`.", *_QUANTISES_TO_MAT
)


@irdl_op_definition
class TStoreFpOp(_ScaledMoveOp):
    """Stores an accumulator, scaling each column by an entry of `fp`."""

    name = "pto.tstore_fp"
    RULES: ClassVar = (*_QUANTISES, located("dst", "gm"))


class _AtPositionOp(TileOp):
    """Copies between a whole tile and a window of a larger one."""

    def faults(self, arch: str) -> Iterator[str]:
        yield from super().faults(arch)
        named = self.named_operands()
        small, large = ("dst", "src") if "extract" in self.name else ("src", "dst")
        window = named[small].type
        whole = named[large].type
        if isinstance(window, TileBufType) and isinstance(whole, TileBufType):
            for axis, index in enumerate(("row", "col")):
                start = constant_of(named[index]) or 0
                if not 0 <= start <= whole.data.shape[axis] - window.data.shape[axis]:
                    yield f"places {small} outside {large}, at {index} {start}"


class WindowOp(_AtPositionOp):
    """`textract` reads `src` from a row and column on. `tinsert` writes `dst` from there on."""

    src = operand_def(TILE)
    row = operand_def(IndexType)
    col = operand_def(IndexType)
    dst = operand_def(TILE)

    def __init__(self, src: SSAValue, row: SSAValue, col: SSAValue, dst: SSAValue) -> None:
        super().__init__(operands=[src, row, col, dst])


class _ScaledWindowOp(_AtPositionOp):
    """`textract` or `tinsert` from the accumulator, scaling each column by an entry of `fp`."""

    src = operand_def(TILE)
    fp = operand_def(TILE)
    row = operand_def(IndexType)
    col = operand_def(IndexType)
    dst = operand_def(TILE)

    def __init__(self, src: SSAValue, fp: SSAValue, row: SSAValue, col: SSAValue, dst: SSAValue) -> None:
        super().__init__(operands=[src, fp, row, col, dst])


TExtractOp = WindowOp.define(
    "textract",
    "Fills `dst` from a row and column of `src` on.",
    moves("mat:left,right", "mat:left,right,scaling vec:vec,mat"),
    same_element("src dst"),
    elements("dst", "i8 f16 bf16 f32", "i8 i32 f8 f16 bf16 f32"),
    where("dst", "right", laid_out("dst", ZN)),
    where("dst", "vec", laid_out("src dst", ROW_MAJOR)),
)
TInsertOp = WindowOp.define(
    "tinsert",
    "Writes `src` from a row and column of `dst` on.",
    moves("acc:mat", "acc:mat vec:mat,vec"),
    where("src", "acc", laid_out("src dst", NZ), converts("f32:f16,bf16", "f32:f16,bf16,f32 i32:i32")),
    where("src", "vec", same_element("src dst"), elements("dst", "i8 i32 f8 f16 bf16 f32")),
    where("dst", "vec", laid_out("src dst", ROW_MAJOR)),
)
TExtractFpOp = _ScaledWindowOp.define(
    "textract_fp",
    "`textract` from the accumulator, scaling each column by an entry of `fp`.",
    *_QUANTISES_TO_MAT,
    _QUANTISED_PAIRS,
)
TInsertFpOp = _ScaledWindowOp.define(
    "tinsert_fp",
    "`tinsert` from the accumulator, scaling each column by an entry of `fp`.",
    *_QUANTISES_TO_MAT,
    _QUANTISED_PAIRS,
)


def _pads_a_larger_tile(operands: OperandTypes, arch: str) -> Iterator[str]:
    for _, dst in tiles_named(operands, "dst"):
        if dst.pad == "null" and dst.space == "vec":
            yield "needs a pad value in the type of dst"
        if any(src.rows > dst.rows or src.cols > dst.cols for _, src in tiles_named(operands, "src")):
            yield "needs dst to be at least as large as src"


_PADS = (
    moves("vec:vec mat:mat"),
    same_width("src dst"),
    elements("dst", f"{NUMBERS} f8"),
    _pads_a_larger_tile,
    limits.pads_its_own_columns,
    limits.padded_blocks_fit,
    detours.BYTE_PADDING,
)
TFillPadOp = UnaryOp.define(
    "tfillpad",
    "Copies the valid part of `src`, and fills the rest of the valid rows of `dst` with its pad value. "
    "If `src` has the same pad value, a3 takes the block in which a row ends to be padded already.",
    *_PADS,
    same_shape("src dst"),
)
TFillPadInplaceOp = UnaryOp.define(
    "tfillpad_inplace", "`tfillpad` within one buffer.", *_PADS, same_shape("src dst")
)
TFillPadExpandOp = UnaryOp.define("tfillpad_expand", "`tfillpad` into a tile that may be larger.", *_PADS)

_REARRANGES = (located("src src0 src1 tmp dst", "vec"), elements("dst", f"{NUMBERS} f8"))
TTransOp = UnaryScratchOp.define(
    "ttrans",
    "`dst = transpose(src)`.",
    *_REARRANGES,
    same_element("src dst"),
    on("a3", row_major("src")),
    limits.transposition_has_scratch,
    detours.SHORT_TRANSPOSITION,
)
TConcatOp = BinaryOp.define(
    "tconcat",
    "The columns of `src0`, then those of `src1`.",
    *_REARRANGES,
    same_element("src0 src1 dst"),
    same_valid("src0 src1 dst", axes=(0,)),
)


def _narrows(operands: OperandTypes, arch: str) -> Iterator[str]:
    if not 4 >= byte_width(element_type_of(operands["src"])) > byte_width(element_type_of(operands["dst"])):
        yield "needs elements of 16 or 32 bits in src, and narrower ones in dst"


TPackOp = UnaryOp.define(
    "tpack", "Keeps the low bits of each element.", only_a5, *_REARRANGES, same_valid("src dst"), _narrows
)


@irdl_op_definition
class TGetScaleAddrOp(UnaryOp):
    """Points `dst` at the block scales that go with the operand tile `src`."""

    name = "pto.tget_scale_addr"
    RULES: ClassVar = (only_a5, located("dst", "scaling"), same_shape("src dst"))

    def accesses(self) -> list[tuple[SSAValue, bool]]:
        return []

    def pipes(self, arch: str) -> tuple[str, ...]:
        return ("PIPE_S",)
