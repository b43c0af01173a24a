"""Ops that reach elements by index: gathers, scatters, and single elements on the scalar unit."""

from collections.abc import Iterator
from typing import ClassVar, Self

from xdsl.dialects.builtin import I32, IndexType, IntegerAttr, MemRefType
from xdsl.ir import SSAValue
from xdsl.irdl import (
    AnyOf,
    AttrSizedOperandSegments,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
)
from xdsl.printer import Printer

from tilewright.dialects.pto import detours, limits
from tilewright.dialects.pto.attributes import (
    CmpAttr,
    GatherOobAttr,
    MaskPatternAttr,
    ScatterAtomicOpAttr,
    ScatterOobAttr,
)
from tilewright.dialects.pto.families import BinaryOp
from tilewright.dialects.pto.instruction import NUMBER, TILE, TILE_OR_VIEW, Instruction, TileOp
from tilewright.dialects.pto.rules import (
    NUMBERS,
    WORDS,
    WORDS_AND_BYTES,
    elements,
    located,
    only_a5,
    row_major,
    same_element,
    same_width,
)
from tilewright.dialects.pto.types import PtrType, element_type_of

POINTER = AnyOf.get(PtrType, MemRefType)


@irdl_op_definition
class TGatherOp(TileOp):
    """Picks elements of `src`: at flat `indices`, by `maskPattern`, or by comparison with `kValue`."""

    name = "pto.tgather"
    src = operand_def(TILE)
    dst = operand_def(TILE)
    cdst = opt_operand_def(TILE)
    indices = opt_operand_def(TILE)
    tmp = opt_operand_def(TILE)
    kValue = opt_operand_def(NUMBER | TILE)
    maskPattern = opt_prop_def(MaskPatternAttr)
    cmpMode = opt_prop_def(CmpAttr)
    offset = opt_prop_def(IntegerAttr[I32])
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    OUTS: ClassVar = ("dst", "cdst")
    WRITES: ClassVar = ("dst", "cdst", "tmp")
    RULES: ClassVar = (located("src dst cdst indices tmp", "vec"), elements("indices", "i32", "i16 i32"))
    LIMITS: ClassVar = (limits.gather_has_scratch, limits.gathers_into_another_tile)

    def __init__(self, src: SSAValue, indices: SSAValue, tmp: SSAValue, dst: SSAValue) -> None:
        super().__init__(operands=[src, dst, None, indices, tmp, None])

    @classmethod
    def by_pattern(cls, src: SSAValue, dst: SSAValue, pattern: str) -> Self:
        operands = [src, dst, None, None, None, None]
        return cls.build(operands=operands, properties={"maskPattern": MaskPatternAttr(pattern)})

    @classmethod
    def name_operands(cls, ins: list[SSAValue], outs: list[SSAValue]) -> dict[str, SSAValue | list[SSAValue]]:
        names = ("src", "kValue" if len(outs) > 1 else "indices", "tmp")
        return dict([*zip(names, ins), *zip(cls.OUTS, outs)])

    def inputs(self) -> list[SSAValue]:
        return [value for value in (self.src, self.indices, self.kValue, self.tmp) if value]

    def print_inner_attributes(self, printer: Printer) -> bool:
        if self.maskPattern:
            printer.print_string(",")
            printer.print_op_attributes(self.printed_attributes())
        return self.maskPattern is not None

    def faults(self, arch: str) -> Iterator[str]:
        yield from super().faults(arch)
        types = {name: value.type for name, value in self.named_operands().items()}
        if self.maskPattern and types.keys() == {"src", "dst"}:
            rules = [same_width("src dst"), elements("dst", "i16 i32 f16 bf16 f32", f"{NUMBERS} f8")]
        elif types.keys() == {"src", "dst", "indices", "tmp"}:
            rules = [same_element("src dst"), elements("dst", WORDS, WORDS_AND_BYTES)]
        elif types.keys() == {"src", "dst", "cdst", "kValue", "tmp"}:
            equality = self.cmpMode is None or self.cmpMode.data == "eq"
            rules = [
                elements("src", "i32 f16 f32" if equality else "f16 f32", WORDS),
                elements("dst cdst", "i32"),
            ]
        else:
            yield "needs a maskPattern, or indices and tmp, or kValue, tmp and cdst"
            return
        for rule in rules:
            yield from rule(types, arch)


TGatherBOp = BinaryOp.define(
    "tgatherb",
    "Copies blocks of 32 bytes from `src0`, at the byte offsets in `src1`.",
    located("src0 src1 dst", "vec"),
    row_major("dst"),
    elements("dst", f"{NUMBERS} f8"),
    elements("src1", "i32"),
)


@irdl_op_definition
class TScatterOp(BinaryOp):
    """Writes each element of `src0` to `dst`, at the flat index in `src1`."""

    name = "pto.tscatter"
    RULES: ClassVar = (
        located("src0 src1 dst", "vec"),
        same_element("src0 dst"),
        elements("dst", NUMBERS),
        elements("src1", "i16 i32"),
    )
    DETOURS: ClassVar = (detours.BY_ELEMENT,)

    def pipes(self, arch: str) -> tuple[str, ...]:
        return ("PIPE_S", "PIPE_V") if arch == "a3" else ("PIPE_V",)


_TABLE = (only_a5, located("mem", "gm"), located("src idx dst", "vec"), same_element("src mem dst"))


@irdl_op_definition
class MGatherOp(TileOp):
    """Loads rows or elements of a table in global memory."""

    name = "pto.mgather"
    mem = operand_def(TILE_OR_VIEW)
    idx = operand_def(TILE)
    dst = operand_def(TILE)
    gatherOob = prop_def(GatherOobAttr, default_value=GatherOobAttr("undefined"))
    RULES: ClassVar = (*_TABLE, elements("idx", "i32"))

    def __init__(self, mem: SSAValue, idx: SSAValue, dst: SSAValue) -> None:
        super().__init__(operands=[mem, idx, dst])

    def pipes(self, arch: str) -> tuple[str, ...]:
        return "PIPE_V", "PIPE_MTE2"


@irdl_op_definition
class MScatterOp(TileOp):
    """Stores to rows or elements of a table in global memory."""

    name = "pto.mscatter"
    src = operand_def(TILE)
    idx = operand_def(TILE)
    mem = operand_def(TILE_OR_VIEW)
    scatterAtomicOp = prop_def(ScatterAtomicOpAttr, default_value=ScatterAtomicOpAttr("none"))
    scatterOob = prop_def(ScatterOobAttr, default_value=ScatterOobAttr("undefined"))
    OUTS: ClassVar = ("mem",)
    WRITES: ClassVar = ("mem",)
    RULES: ClassVar = MGatherOp.RULES

    def __init__(self, src: SSAValue, idx: SSAValue, mem: SSAValue) -> None:
        super().__init__(operands=[src, idx, mem])

    def pipes(self, arch: str) -> tuple[str, ...]:
        return "PIPE_V", "PIPE_MTE3"


class ScalarAccessOp(Instruction):
    """Reads or writes one element, on the scalar unit."""

    def pipes(self, arch: str) -> tuple[str, ...]:
        return ("PIPE_S",)

    def faults(self, arch: str) -> Iterator[str]:
        yield from super().faults(arch)
        element = element_type_of(self.operands[0].type)
        value = (self.results or self.operands)[-1]
        if str(value.type).lstrip("su") != str(element).lstrip("su"):
            yield f"moves {value.type}, but the memory holds {element}"


@irdl_op_definition
class LoadScalarOp(ScalarAccessOp):
    """Reads one element of global memory."""

    name = "pto.load_scalar"
    ptr = operand_def(POINTER)
    offset = operand_def(IndexType)
    value = result_def(NUMBER)
    assembly_format = "$ptr `[` $offset `]` attr-dict `:` type($ptr) `->` type($value)"
    RULES: ClassVar = (located("ptr", "gm"),)

    def __init__(self, ptr: SSAValue, offset: SSAValue) -> None:
        super().__init__(operands=[ptr, offset], result_types=[element_type_of(ptr.type)])


@irdl_op_definition
class StoreScalarOp(ScalarAccessOp):
    """Writes one element of global memory."""

    name = "pto.store_scalar"
    ptr = operand_def(POINTER)
    offset = operand_def(IndexType)
    value = operand_def(NUMBER)
    assembly_format = "$value `,` $ptr `[` $offset `]` attr-dict `:` type($ptr) `,` type($value)"
    WRITES: ClassVar = ("ptr",)
    RULES: ClassVar = LoadScalarOp.RULES

    def __init__(self, value: SSAValue, ptr: SSAValue, offset: SSAValue) -> None:
        super().__init__(operands=[ptr, offset, value])


@irdl_op_definition
class TGetValOp(ScalarAccessOp):
    """The element that lies `offset` elements after the start of a vector tile."""

    name = "pto.tgetval"
    src = operand_def(TILE)
    offset = operand_def(IndexType)
    value = result_def(NUMBER)
    assembly_format = (
        "`ins` `(` $src `,` $offset `:` type($src) `,` type($offset) `)` `outs` `:` type($value) attr-dict"
    )
    RULES: ClassVar = (located("src", "vec"),)

    def __init__(self, src: SSAValue, offset: SSAValue) -> None:
        super().__init__(operands=[src, offset], result_types=[element_type_of(src.type)])


@irdl_op_definition
class TSetValOp(ScalarAccessOp, TileOp):
    """Sets the element that lies `offset` elements after the start of a vector tile."""

    name = "pto.tsetval"
    dst = operand_def(TILE)
    offset = operand_def(IndexType)
    value = operand_def(NUMBER)
    RULES: ClassVar = (located("dst", "vec"),)

    def __init__(self, offset: SSAValue, value: SSAValue, dst: SSAValue) -> None:
        super().__init__(operands=[dst, offset, value])
