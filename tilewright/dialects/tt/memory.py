"""Loads, stores and block pointers."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import BoolAttr, DenseArrayBase, IntegerAttr, i1, i32, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    SameVariadicOperandSize,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import EffectInstance, MemoryEffect, MemoryEffectKind, MemoryWriteEffect, Pure

from tilewright.dialects.forms import (
    CustomSyntaxOp,
    parse_after,
    parse_bracketed_operands,
    parse_operands,
    print_parts,
    require,
    require_type,
)
from tilewright.dialects.shapes import element_of, shape_of, tile_type, with_element
from tilewright.dialects.tt.keywords import CACHE_MODIFIERS, EVICTION_POLICIES, PADDINGS
from tilewright.dialects.tt.types import (
    PointerType,
    accessed_type,
    is_block_pointer,
    parse_short_type,
    print_short_type,
    require_axis,
)

FALSE = BoolAttr.from_bool(False)


class ReadsUnlessVolatile(MemoryEffect):
    """A volatile read counts as a write, so that nothing merges, moves or drops it."""

    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance]:
        is_volatile = op.properties.get("isVolatile", FALSE) != FALSE
        return {EffectInstance(MemoryEffectKind.WRITE if is_volatile else MemoryEffectKind.READ)}


class CacheHintedOp(CustomSyntaxOp):
    """An access with hints for a GPU's caches, in the spellings of all Triton releases."""

    cache = prop_def(IntegerAttr, default_value=CACHE_MODIFIERS["none"])
    evict = prop_def(IntegerAttr, default_value=EVICTION_POLICIES["evict_normal"])
    cache_policy = opt_prop_def(Attribute, prop_name="cachePolicy")

    @staticmethod
    def parse_hints(parser: Parser) -> dict[str, Attribute]:
        """The hints and the attr-dict."""
        cache = CACHE_MODIFIERS.parse_setting(parser, "cacheModifier")
        evict = EVICTION_POLICIES.parse_setting(parser, "evictionPolicy")
        hints = {"cache": cache or CACHE_MODIFIERS.parse_setting(parser, "cacheModifier"), "evict": evict}
        return parser.parse_optional_attr_dict() | {
            key: hint for key, hint in hints.items() if hint is not None
        }

    def print_hints(self, printer: Printer) -> None:
        if (cache := CACHE_MODIFIERS.name_of(self.cache)) != "none":
            print_parts(printer, " cacheModifier = ", cache)
        if (evict := EVICTION_POLICIES.name_of(self.evict)) != "evict_normal":
            print_parts(printer, " evictionPolicy = ", evict)
        self.print_attributes(printer, ["cache", "evict"])

    def verify_hints(self) -> None:
        CACHE_MODIFIERS.verify(self.cache)
        EVICTION_POLICIES.verify(self.evict)


class _PointerAccessOp(CacheHintedOp):
    boundary_check = prop_def(
        DenseArrayBase.constr(i32), default_value=DenseArrayBase.from_list(i32, []), prop_name="boundaryCheck"
    )

    @property
    def checked_axes(self) -> tuple[int, ...]:
        """The axes of a block pointer along which elements outside the array are switched off."""
        return self.boundary_check.get_values()

    def verify_access(self, data: SSAValue, mask: SSAValue | None) -> None:
        pointers = self.operands[0].type
        require_type("the value", data, accessed_type(pointers))
        require_type("the mask", mask, with_element(data.type, i1))
        if is_block_pointer(pointers):
            require(mask is None, "takes no mask with a block pointer")
            for axis in self.checked_axes:
                require_axis(axis, len(shape_of(data.type)))
        self.verify_hints()

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.operands)
        self.print_hints(printer)
        print_parts(printer, " : ", self.operands[0].type)


@irdl_op_definition
class LoadOp(_PointerAccessOp):
    """Reads memory. An element that `mask` switches off touches none, and gives `other` or zero."""

    name = "tt.load"

    ptr = operand_def()
    mask = opt_operand_def()
    other = opt_operand_def()
    padding = opt_prop_def(IntegerAttr)
    volatile = prop_def(BoolAttr, default_value=FALSE, prop_name="isVolatile")
    result = result_def()

    traits = traits_def(ReadsUnlessVolatile())
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def __init__(
        self,
        ptr: SSAValue,
        mask: SSAValue | None = None,
        other: SSAValue | None = None,
        *,
        volatile: bool = False,
    ) -> None:
        super().__init__(
            operands=[ptr, mask, other],
            result_types=[accessed_type(ptr.type)],
            properties={"isVolatile": BoolAttr.from_bool(volatile)},
        )

    @property
    def is_volatile(self) -> bool:
        return self.volatile != FALSE

    @property
    def pads_with_nan(self) -> bool:
        return self.padding is not None and PADDINGS.name_of(self.padding) == "nan"

    def verify_(self) -> None:
        self.verify_access(self.result, self.mask)
        require(self.other is None or self.mask is not None, "takes `other` only with a mask")
        require_type("`other`", self.other, self.result.type)
        PADDINGS.verify(self.padding)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = parse_operands(parser)
        attributes = cls.parse_hints(parser)
        pointers = parse_after(parser, ":")
        result = accessed_type(pointers)
        types = [pointers, with_element(result, i1), result][: len(operands)]
        sizes = _LOAD_SEGMENTS[len(types)]
        return cls.assemble(parser, operands, types, [result], attributes, operandSegmentSizes=sizes)


_LOAD_SEGMENTS = [DenseArrayBase.from_list(i32, [int(at < count) for at in range(3)]) for count in range(4)]


@irdl_op_definition
class StoreOp(_PointerAccessOp):
    """Writes the elements that `mask` leaves on."""

    name = "tt.store"

    ptr = operand_def()
    value = operand_def()
    mask = opt_operand_def()
    ignore_cta = opt_prop_def(Attribute)

    traits = traits_def(MemoryWriteEffect())

    def __init__(self, ptr: SSAValue, value: SSAValue, mask: SSAValue | None = None) -> None:
        super().__init__(operands=[ptr, value, mask])

    def verify_(self) -> None:
        self.verify_access(self.value, self.mask)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = parse_operands(parser)
        attributes = cls.parse_hints(parser)
        pointers = parse_after(parser, ":")
        value = accessed_type(pointers)
        types = [pointers, value, with_element(value, i1)][: len(operands)]
        return cls.assemble(parser, operands, types, [], attributes)


def require_scalars(role: str, values: Sequence[SSAValue], count: int, type: Attribute) -> None:
    fits = len(values) == count and all(value.type == type for value in values)
    require(fits, f"needs {count} {role} of type {type}")


def _block_of(pointer: SSAValue) -> Attribute:
    require(is_block_pointer(pointer.type), "works on a block pointer")
    return accessed_type(pointer.type)


@irdl_op_definition
class MakeTensorPtrOp(CustomSyntaxOp):
    """A block pointer: a block at `offsets` in a strided array. `order` is only a hint."""

    name = "tt.make_tensor_ptr"

    base = operand_def(PointerType)
    shape = var_operand_def()
    strides = var_operand_def()
    offsets = var_operand_def()
    order = prop_def(DenseArrayBase.constr(i32))
    result = result_def()

    traits = traits_def(Pure())
    irdl_options = (SameVariadicOperandSize(),)

    def __init__(
        self,
        base: SSAValue,
        shape: Sequence[SSAValue],
        strides: Sequence[SSAValue],
        offsets: Sequence[SSAValue],
        block_shape: Sequence[int],
    ) -> None:
        super().__init__(
            operands=[base, shape, strides, offsets],
            result_types=[PointerType(tile_type(block_shape, accessed_type(base.type)))],
            properties={"order": DenseArrayBase.from_list(i32, range(len(block_shape))[::-1])},
        )

    def verify_(self) -> None:
        block = _block_of(self.result)
        rank = len(shape_of(block))
        require(
            accessed_type(self.base.type) == element_of(block), "the base must point to the block's elements"
        )
        require_scalars("sizes", self.shape, rank, i64)
        require_scalars("strides", self.strides, rank, i64)
        require_scalars("offsets", self.offsets, rank, i32)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = [parser.parse_unresolved_operand()]
        types = []
        for type in (i64, i64, i32):
            parser.parse_punctuation(",")
            operands += (group := parse_bracketed_operands(parser))
            types += [type] * len(group)
        attributes = parser.parse_optional_attr_dict()
        result = parse_after(parser, ":", lambda: parse_short_type(parser))
        base = PointerType(element_of(accessed_type(result)))
        return cls.assemble(parser, operands, [base, *types], [result], attributes)

    def print(self, printer: Printer) -> None:
        print_parts(
            printer, " ", self.base, ", [", self.shape, "], [", self.strides, "], [", self.offsets, "]"
        )
        self.print_attributes(printer)
        printer.print_string(" : ")
        print_short_type(printer, self.result.type)


@irdl_op_definition
class AdvanceOp(CustomSyntaxOp):
    """Moves a block pointer along each axis."""

    name = "tt.advance"

    ptr = operand_def()
    offsets = var_operand_def()
    result = result_def()

    traits = traits_def(Pure())

    def __init__(self, ptr: SSAValue, offsets: Sequence[SSAValue]) -> None:
        super().__init__(operands=[ptr, offsets], result_types=[ptr.type])

    def verify_(self) -> None:
        require_scalars("offsets", self.offsets, len(shape_of(_block_of(self.ptr))), i32)
        require_type("the result", self.result, self.ptr.type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        pointer = parser.parse_unresolved_operand()
        parser.parse_punctuation(",")
        offsets = parse_bracketed_operands(parser)
        attributes = parser.parse_optional_attr_dict()
        type = parse_after(parser, ":", lambda: parse_short_type(parser))
        return cls.assemble(parser, [pointer, *offsets], [type, *[i32] * len(offsets)], [type], attributes)

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.ptr, ", [", self.offsets, "]")
        self.print_attributes(printer)
        printer.print_string(" : ")
        print_short_type(printer, self.result.type)
