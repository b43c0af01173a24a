"""Views: one way to say any access, from a strided tile to a masked gather."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import BoolAttr, DenseArrayBase, IndexType, IntegerAttr, i1, i32
from xdsl.ir import Attribute, Operation, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect, Pure

from tilewright.dialects.forms import (
    CustomSyntaxOp,
    parse_after,
    parse_operands,
    parse_types,
    print_parts,
    require,
    require_type,
)
from tilewright.dialects.shapes import element_of, shape_of
from tilewright.dialects.traits import HasFolds
from tilewright.dialects.tt.atomics import require_kind_fits
from tilewright.dialects.tt.keywords import RMW_KINDS
from tilewright.dialects.tt.memory import FALSE, ReadsUnlessVolatile
from tilewright.dialects.tt.types import PointerType, accessed_type, is_integer, is_tile
from tilewright.dialects.tts.index_lists import (
    STATIC_LIST,
    Index,
    i32_array,
    merged,
    parse_index,
    parse_labelled_integers,
    parse_labelled_list,
    require_list,
    split,
)

_LISTS = ("offset", "strides", "lower", "upper")


@irdl_attr_definition
class ViewType(ParametrizedAttribute, TypeAttribute):
    """The addresses and the live elements of an access to a `tile`, which may be a scalar."""

    name = "tts.view"

    tile: Attribute

    def verify(self) -> None:
        require(is_tile(self.tile), "a view is of a scalar, or of a tensor with a static shape")


def _tile_of(view: SSAValue) -> Attribute:
    assert isinstance(view.type, ViewType)
    return view.type.tile


@irdl_op_definition
class ViewOp(CustomSyntaxOp):
    """Element `i` is at `base + offset + sum(i[d] * strides[d]) + sum(index[i] for index in indices)`.

    The sum counts elements, or bytes from address zero if there is no base. An element is live if
    `lower[d] <= i[d] < upper[d]` on every axis and all `masks` hold; `0 <= lower <= upper <= size` always.
    Indices and masks have length one on the axes that they do not depend on. `runs` names the axes along
    which the indices are piecewise affine.
    """

    name = "tts.view"

    base = opt_operand_def(PointerType)
    dynamic_offset = var_operand_def(IndexType)
    dynamic_strides = var_operand_def(IndexType)
    dynamic_lower = var_operand_def(IndexType)
    dynamic_upper = var_operand_def(IndexType)
    indices = var_operand_def()
    masks = var_operand_def()
    static_offset = prop_def(STATIC_LIST)
    static_strides = prop_def(STATIC_LIST)
    static_lower = prop_def(STATIC_LIST)
    static_upper = prop_def(STATIC_LIST)
    run_axes = prop_def(DenseArrayBase.constr(i32), prop_name="runs")
    result = result_def(ViewType)

    traits = traits_def(Pure(), HasFolds())
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def __init__(
        self,
        tile: Attribute,
        base: SSAValue | None,
        *,
        offset: Index = 0,
        strides: Sequence[Index] | None = None,
        lower: Sequence[Index] | None = None,
        upper: Sequence[Index] | None = None,
        indices: Sequence[SSAValue] = (),
        masks: Sequence[SSAValue] = (),
        runs: Sequence[int] = (),
    ) -> None:
        """Strides default to zero, and the bounds to the whole tile."""
        shape = shape_of(tile)
        zeros = [0] * len(shape)
        lists = [split(each) for each in ([offset], strides or zeros, lower or zeros, upper or shape)]
        properties = {f"static_{name}": static for name, (static, _) in zip(_LISTS, lists)}
        groups = [[] if base is None else [base], *(dynamic for _, dynamic in lists), indices, masks]
        properties["runs"] = i32_array(*runs)
        properties["operandSegmentSizes"] = i32_array(*map(len, groups))
        # IRDL's constructor takes several times as long, and each access gets a view more than once.
        operands = [SSAValue.get(value) for group in groups for value in group]
        Operation.__init__(self, operands=operands, result_types=[ViewType(tile)], properties=properties)

    @property
    def offset(self) -> Index:
        return merged(self.static_offset, self.dynamic_offset)[0]

    @property
    def strides(self) -> list[Index]:
        return merged(self.static_strides, self.dynamic_strides)

    @property
    def lower(self) -> list[Index]:
        return merged(self.static_lower, self.dynamic_lower)

    @property
    def upper(self) -> list[Index]:
        return merged(self.static_upper, self.dynamic_upper)

    @property
    def runs(self) -> tuple[int, ...]:
        return self.run_axes.get_values()

    @property
    def shape(self) -> tuple[int, ...]:
        return shape_of(_tile_of(self.result))

    @property
    def element(self) -> Attribute:
        return element_of(_tile_of(self.result))

    def verify_(self) -> None:
        shape = self.shape
        require_list("offset", self.static_offset, self.dynamic_offset, 1)
        require_list("strides", self.static_strides, self.dynamic_strides, len(shape))
        require_list("lower bounds", self.static_lower, self.dynamic_lower, len(shape))
        require_list("upper bounds", self.static_upper, self.dynamic_upper, len(shape))
        for *bounds, size in zip(self.lower, self.upper, shape):
            known = [0, *(bound for bound in bounds if isinstance(bound, int)), size]
            require(known == sorted(known), "the bounds must lie in order within the tile")
        require(
            not self.base or accessed_type(self.base.type) == self.element, "the base must point to elements"
        )
        for value in (*self.indices, *self.masks):
            own = shape_of(value.type)
            fits = len(own) == len(shape) and all(length in (1, size) for length, size in zip(own, shape))
            require(fits and is_tile(value.type), "indices and masks must broadcast to the tile")
        is_index = [
            is_integer(index.type) or isinstance(element_of(index.type), IndexType) for index in self.indices
        ]
        require(all(is_index), "indices must be integers")
        require(all(element_of(mask.type) == i1 for mask in self.masks), "masks must be i1")
        require(all(0 <= axis < len(shape) for axis in self.runs), "runs must name axes")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        base = parser.parse_optional_unresolved_operand()
        with parser.in_square_brackets():
            offset = parse_index(parser)
        strides, lower, upper = (_parse_optional_list(parser, label) for label in _LISTS[1:])
        indices, masks = (_parse_typed_values(parser, label) for label in ("indices", "masks"))
        runs = parse_labelled_integers(parser, "runs") if _is_next(parser, "runs") else []
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        pointer = None
        if base is not None:
            pointer = parser.resolve_operand(base, parser.parse_type())
            parser.parse_punctuation("->")
        type = parser.parse_type()
        if not isinstance(type, ViewType):
            parser.raise_error(f"expected a !tts.view, not {type}")
        op = cls(
            type.tile,
            pointer,
            offset=offset,
            strides=strides,
            lower=lower,
            upper=upper,
            indices=indices,
            masks=masks,
            runs=runs,
        )
        op.attributes |= attributes
        return op

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.base, "[", self.offset, "]")
        zeros = [0] * len(self.shape)
        for label, entries, default in (
            ("strides", self.strides, []),
            ("lower", self.lower, zeros),
            ("upper", self.upper, list(self.shape)),
        ):
            if entries != default:
                print_parts(printer, f" {label}: [", entries, "]")
        for label, values in (("indices", self.indices), ("masks", self.masks)):
            if values:
                print_parts(printer, f" {label}(", values, " : ", [value.type for value in values], ")")
        if self.runs:
            print_parts(printer, " runs: [", self.runs, "]")
        printer.print_op_attributes(self.attributes)
        print_parts(printer, " : ", self.base and self.base.type, self.base and " -> ", self.result.type)


def _is_next(parser: Parser, keyword: str) -> bool:
    return parser.lexer.input.content.startswith(keyword, parser.pos)


def _parse_optional_list(parser: Parser, label: str) -> list[Index] | None:
    return parse_labelled_list(parser, label) if _is_next(parser, label) else None


def _parse_typed_values(parser: Parser, label: str) -> Sequence[SSAValue]:
    if parser.parse_optional_keyword(label) is None:
        return ()
    with parser.in_parens():
        values = parse_operands(parser)
        parser.parse_punctuation(":")
        return parser.resolve_operands(values, parse_types(parser), parser.pos)


class ViewAccessOp(CustomSyntaxOp):
    """An access through a view, whose type gives those of the values and the result."""

    view = operand_def(ViewType)

    def verify_(self) -> None:
        for value in (*self.operands[1:], *self.results):
            require_type("each value", value, _tile_of(self.view))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        kind = None
        if "atomic_rmw_op" in cls.get_irdl_definition().properties:
            kind = RMW_KINDS.parse(parser)
            parser.parse_punctuation(",")
        operands = parse_operands(parser)
        attributes = parser.parse_optional_attr_dict()
        view = parse_after(parser, ":")
        if not isinstance(view, ViewType):
            parser.raise_error(f"expected a !tts.view, not {view}")
        value = parser.parse_type() if parser.parse_optional_punctuation(",") else view.tile
        results = [view.tile] * len(cls.get_irdl_definition().results)
        types = [view, *[value] * (len(operands) - 1)]
        return cls.assemble(parser, operands, types, results, attributes, atomic_rmw_op=kind)

    def print(self, printer: Printer) -> None:
        if isinstance(kind := self.properties.get("atomic_rmw_op"), IntegerAttr):
            print_parts(printer, " ", RMW_KINDS.name_of(kind), ",")
        print_parts(printer, " ", self.operands)
        self.print_attributes(printer, ["atomic_rmw_op"])
        print_parts(printer, " : ", self.view.type)
        if (last := self.operands[-1].type) not in (self.view.type, _tile_of(self.view)):
            print_parts(printer, ", ", last)


@irdl_op_definition
class ReadOp(ViewAccessOp):
    """Reads the live elements. The others give `other`, a scalar or a tile, or else zero."""

    name = "tts.read"

    view = operand_def(ViewType)
    other = opt_operand_def()
    volatile = prop_def(BoolAttr, default_value=FALSE, prop_name="isVolatile")
    result = result_def()

    traits = traits_def(ReadsUnlessVolatile())

    def __init__(self, view: SSAValue, other: SSAValue | None = None, *, volatile: bool = False) -> None:
        properties = {"isVolatile": BoolAttr.from_bool(True)} if volatile else {}
        super().__init__(operands=[view, other], result_types=[_tile_of(view)], properties=properties)

    @property
    def is_volatile(self) -> bool:
        return self.volatile != FALSE

    def verify_(self) -> None:
        tile = _tile_of(self.view)
        require_type("the result", self.result, tile)
        require(
            not self.other or self.other.type in (tile, element_of(tile)),
            "`other` must be a tile or an element",
        )


@irdl_op_definition
class WriteOp(ViewAccessOp):
    """Writes the live elements."""

    name = "tts.write"

    view = operand_def(ViewType)
    value = operand_def()

    traits = traits_def(MemoryWriteEffect())

    def __init__(self, view: SSAValue, value: SSAValue) -> None:
        super().__init__(operands=[view, value])


@irdl_op_definition
class AtomicRMWOp(ViewAccessOp):
    """`tt.atomic_rmw` on the live elements. The others give zero."""

    name = "tts.atomic_rmw"

    view = operand_def(ViewType)
    value = operand_def()
    atomic_rmw_op = prop_def(IntegerAttr)
    result = result_def()

    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())

    def __init__(self, kind: str, view: SSAValue, value: SSAValue) -> None:
        properties = {"atomic_rmw_op": RMW_KINDS[kind]}
        super().__init__(operands=[view, value], result_types=[value.type], properties=properties)

    @property
    def kind(self) -> str:
        return RMW_KINDS.name_of(self.atomic_rmw_op)

    def verify_(self) -> None:
        ViewAccessOp.verify_(self)
        require_kind_fits(self.kind, self.value.type)


@irdl_op_definition
class AtomicCASOp(ViewAccessOp):
    """`tt.atomic_cas` on the live elements. The others give zero."""

    name = "tts.atomic_cas"

    view = operand_def(ViewType)
    expected = operand_def()
    value = operand_def()
    result = result_def()

    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())

    def __init__(self, view: SSAValue, expected: SSAValue, value: SSAValue) -> None:
        super().__init__(operands=[view, expected, value], result_types=[value.type])
