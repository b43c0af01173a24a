"""Triton's types and attributes."""

from collections.abc import Sequence
from typing import get_args

from xdsl.dialects.builtin import (
    AnyFloat,
    ArrayAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    Signedness,
    StringAttr,
    TensorType,
    i64,
)
from xdsl.ir import Attribute, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from tilewright.dialects.forms import print_parts, require
from tilewright.dialects.shapes import element_of, shape_of, with_element

_GLOBAL = IntegerAttr(1, i64)
_FLOATS = frozenset(get_args(AnyFloat))


@irdl_attr_definition
class PointerType(ParametrizedAttribute, TypeAttribute):
    """The address of a scalar. If it points to a tensor, it is a block pointer."""

    name = "tt.ptr"

    pointee: Attribute
    address_space: Attribute

    def __init__(self, pointee: Attribute, address_space: Attribute = _GLOBAL) -> None:
        super().__init__(pointee, address_space)

    def verify(self) -> None:
        # An index has no size in memory.
        if not is_tile(self.pointee) or isinstance(element_of(self.pointee), IndexType):
            raise VerifyException(f"a pointer cannot point to {self.pointee}")

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            pointee = parser.parse_type()
            return pointee, parser.parse_attribute() if parser.parse_optional_punctuation(",") else _GLOBAL

    def print_parameters(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_attribute(self.pointee)
            if (space := self.address_space) != _GLOBAL:
                print_parts(printer, ", ", space.value.data if isinstance(space, IntegerAttr) else space)


@irdl_attr_definition
class TensorDescType(ParametrizedAttribute, TypeAttribute):
    """A tensor descriptor: a strided array that is read and written in blocks of one shape."""

    name = "tt.tensordesc"

    block: TensorType

    def verify(self) -> None:
        if not (is_tile(with_element(self.block, self.element)) and is_number(self.element)):
            raise VerifyException(f"a descriptor cannot have blocks of {self.block}")

    @property
    def element(self) -> Attribute:
        """The type of the values read. That of `block` may have a sign."""
        element = self.block.element_type
        return IntegerType(element.bitwidth) if isinstance(element, IntegerType) else element

    @property
    def is_unsigned(self) -> bool:
        element = self.block.element_type
        return isinstance(element, IntegerType) and element.signedness.data == Signedness.UNSIGNED

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            if (block := parser.parse_optional_type()) is not None:
                return [block]
            # Triton 3.8 and later leave out the word `tensor`.
            shape, element = parser.parse_ranked_shape()
            return [TensorType(element, shape)]


@irdl_attr_definition
class CachePolicyAttr(ParametrizedAttribute):
    """How a GPU should cache an access: a hint, kept as its keys and values in turn."""

    name = "tt.cache_policy"

    words: ArrayAttr[StringAttr]

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        def setting() -> tuple[str, str]:
            key = parser.parse_identifier()
            parser.parse_punctuation("=")
            return key, parser.parse_identifier()

        settings = parser.parse_comma_separated_list(parser.Delimiter.ANGLE, setting)
        return [ArrayAttr(StringAttr(word) for pair in settings for word in pair)]

    @property
    def settings(self) -> dict[str, str]:
        words = [word.data for word in self.words]
        return dict(zip(words[::2], words[1::2]))

    def print_parameters(self, printer: Printer) -> None:
        print_parts(printer, "<", [f"{key} = {value}" for key, value in self.settings.items()], ">")


def is_integer(type: Attribute) -> bool:
    """Whether the elements of `type` are signless integers."""
    element = element_of(type)
    return isinstance(element, IntegerType) and element.signedness.data == Signedness.SIGNLESS


def is_float(type: Attribute) -> bool:
    return element_of(type).__class__ in _FLOATS


def is_number(type: Attribute) -> bool:
    return is_integer(type) or is_float(type)


def is_plain_pointer(type: Attribute) -> bool:
    """Whether the elements of `type` point to scalars."""
    element = element_of(type)
    return isinstance(element, PointerType) and not isinstance(element.pointee, TensorType)


def is_block_pointer(type: Attribute) -> bool:
    return isinstance(type, PointerType) and isinstance(type.pointee, TensorType)


def is_tile(type: Attribute) -> bool:
    """Whether `type` is a number or a pointer, or a tensor of them with a static shape."""
    if isinstance(type, TensorType) and min(type.get_shape(), default=1) < 1:
        return False
    return is_number(type) or is_plain_pointer(type) or isinstance(element_of(type), IndexType)


def require_tensor(role: str, value: SSAValue) -> tuple[int, ...]:
    """The shape of `value`, which must be a tile with at least one axis."""
    if not (isinstance(value.type, TensorType) and is_tile(value.type)):
        raise VerifyException(
            f"{role} must be a tensor of numbers or pointers with a static shape, not {value.type}"
        )
    return shape_of(value.type)


def accessed_type(pointers: Attribute) -> Attribute:
    """What a load through `pointers` gives."""
    pointer = element_of(pointers)
    if not isinstance(pointer, PointerType) or not (pointer is pointers or is_tile(pointers)):
        raise VerifyException(f"expected a pointer or a tensor of pointers, not {pointers}")
    return with_element(pointers, pointer.pointee)


def require_axis(axis: int, rank: int) -> None:
    require(0 <= axis < rank, f"axis {axis} is out of range for {rank} axes")


def parse_short_type(parser: AttrParser, kind: type[ParametrizedAttribute] = PointerType) -> Attribute:
    """A type whose kind the op fixes, so that `<f32>` may stand for `!tt.ptr<f32>`."""
    return parser.parse_optional_type() or kind.new(kind.parse_parameters(parser))


def print_short_type(printer: Printer, type: Attribute) -> None:
    assert isinstance(type, ParametrizedAttribute)
    type.print_parameters(printer)
