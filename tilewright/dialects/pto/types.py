"""The types of the `pto` dialect: pointers and views into global memory, on-chip tiles, and handles."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AnyFloat,
    ArrayAttr,
    IntAttr,
    IntegerType,
    MemRefType,
    NoneAttr,
    StridedLayoutAttr,
)
from xdsl.ir import Attribute, Data, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from tilewright.dialects.pto.attributes import (
    AddressSpaceAttr,
    BLayoutAttr,
    CompactModeAttr,
    KeywordAttr,
    PadValueAttr,
    SLayoutAttr,
)

# The hardware moves and aligns on-chip data in blocks of this many bytes.
BLOCK_BYTES = 32
ON_CHIP_SPACES = ("vec", "mat", "left", "right", "acc", "bias", "scaling")

_ELEMENTS = re.compile(r"i1|[su]?i(8|16|32|64)|b?f16|f32|f64|f8E4M3(FN)?|f8E5M2|f8E8M0FNU")

Sizes = tuple[int | None, ...]


def byte_width(element: Attribute) -> int:
    assert isinstance(element, IntegerType | AnyFloat)
    return max(element.bitwidth // 8, 1)


@lru_cache
def spelling(element: Attribute) -> str:
    """Every new tile and every rule asks, and xDSL sets up a printer to answer."""
    return str(element)


def is_element(type: Attribute) -> bool:
    """Whether Ascend memory can hold elements of this type."""
    return _ELEMENTS.fullmatch(spelling(type)) is not None


def _verify_element(element: Attribute) -> None:
    if not is_element(element):
        raise VerifyException(f"{element} is not an element type of Ascend memory")


def _known(sizes: Sequence[int]) -> Sizes:
    return tuple(None if size == DYNAMIC_INDEX else size for size in sizes)


def _spell(sizes: Sizes) -> str:
    return "x".join("?" if size is None else str(size) for size in sizes)


@irdl_attr_definition
class PtrType(ParametrizedAttribute, TypeAttribute):
    """A pointer into global memory."""

    name = "pto.ptr"

    element_type: Attribute

    def verify(self) -> None:
        _verify_element(self.element_type)


class ShapedHandle(ParametrizedAttribute, TypeAttribute):
    """A type written `<4x?xf32>`. `None` is a size that only the running kernel knows."""

    dimensions: ArrayAttr[IntAttr]
    element_type: Attribute

    def __init__(self, shape: Sequence[int | None], element_type: Attribute) -> None:
        sizes = [IntAttr(DYNAMIC_INDEX if size is None else size) for size in shape]
        super().__init__(ArrayAttr(sizes), element_type)

    @property
    def shape(self) -> Sizes:
        return _known([size.data for size in self.dimensions])

    def verify(self) -> None:
        _verify_element(self.element_type)
        if not 1 <= len(self.dimensions) <= 5:
            raise VerifyException(f"a view has one to five dimensions, not {len(self.dimensions)}")

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            shape, element = parser.parse_ranked_shape()
        return [ArrayAttr(map(IntAttr, shape)), element]

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string(f"<{_spell(self.shape)}x{self.element_type}>")


@irdl_attr_definition
class TensorViewType(ShapedHandle):
    """A pointer with a shape and strides."""

    name = "pto.tensor_view"


@irdl_attr_definition
class PartitionTensorViewType(ShapedHandle):
    """A box within a tensor view: what a tile is loaded from or stored to."""

    name = "pto.partition_tensor_view"


@irdl_attr_definition
class TileType(ShapedHandle):
    """A tile as a value, with no place in memory. No op takes one."""

    name = "pto.tile"


class Tile(NamedTuple):
    """Where a tile lives and how it is laid out. Ops touch its valid rows and columns only."""

    space: str
    element: Attribute
    rows: int
    cols: int
    valid: Sizes
    blayout: str = "row_major"
    slayout: str = "none_box"
    fractal: int = 512
    pad: str = "null"
    compact: str = "null"

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.cols

    @property
    def size(self) -> int:
        """In bytes."""
        return self.rows * self.cols * byte_width(self.element)

    @property
    def layout(self) -> tuple[str, str]:
        return self.blayout, self.slayout

    @property
    def box(self) -> tuple[int, int]:
        """The rows and columns of the fractals that the tile is stored as."""
        if self.slayout == "none_box":
            return 1, 1
        if self.fractal == 1024:
            return 16, 16
        short = 2 if self.fractal == 32 else BLOCK_BYTES // byte_width(self.element)
        return (16, short) if self.slayout == "row_major" else (short, 16)

    @property
    def box_strides(self) -> tuple[int, int]:
        """Elements from one fractal to the next, downwards and across."""
        # A single row, as `tgemv` takes it, is stored with no gaps.
        box_rows = 1 if self.rows == 1 else self.box[0]
        box_cols = self.box[1]
        if self.blayout == "row_major":
            return self.cols * box_rows, box_rows * box_cols
        return box_rows * box_cols, self.rows * box_cols


_CUBE_LAYOUTS: dict[str, dict[str, Any]] = {
    "mat": {"blayout": "col_major", "slayout": "row_major"},
    "left": {"slayout": "row_major"},
    "right": {"slayout": "col_major"},
    "acc": {"blayout": "col_major", "slayout": "row_major", "fractal": 1024},
}


def _parse_valid_size(parser: AttrParser) -> int | None:
    if parser.parse_optional_punctuation("?"):
        return None
    size = parser.parse_integer(allow_boolean=False)
    return None if size == -1 else size


def _parse_valid_shape(parser: AttrParser) -> Sizes:
    rows = parser.parse_shape_dimension()
    parser.parse_shape_delimiter()
    return _known([rows, parser.parse_shape_dimension()])


_TILE_FIELDS: dict[str, Callable[[AttrParser], Any]] = {
    "loc": AddressSpaceAttr.parse_case,
    "dtype": lambda parser: parser.parse_type(),
    "rows": lambda parser: parser.parse_integer(),
    "cols": lambda parser: parser.parse_integer(),
    "v_row": _parse_valid_size,
    "v_col": _parse_valid_size,
    "valid": _parse_valid_shape,
    "blayout": BLayoutAttr.parse_case,
    "slayout": SLayoutAttr.parse_case,
    "fractal": lambda parser: parser.parse_integer(),
    "pad": PadValueAttr.parse_case,
    "compact": CompactModeAttr.parse_case,
}


@irdl_attr_definition
class TileBufType(Data[Tile], TypeAttribute):
    """A two-dimensional buffer in on-chip memory."""

    name = "pto.tile_buf"

    @staticmethod
    def of(
        space: str, element: Attribute, rows: int, cols: int, valid: Sizes | None = None, **layout: Any
    ) -> "TileBufType":
        """A tile laid out as the matrix unit wants it in `space`. `layout` overrides fields of `Tile`."""
        fields = _CUBE_LAYOUTS.get(space, {}) | layout
        return TileBufType(Tile(space, element, rows, cols, valid or (rows, cols), **fields))

    def verify(self) -> None:
        tile = self.data
        _verify_element(tile.element)
        if tile.space not in ON_CHIP_SPACES:
            raise VerifyException(f"a tile lives in one of {', '.join(ON_CHIP_SPACES)}, not in {tile.space}")
        if min(tile.shape) < 1:
            raise VerifyException("a tile needs at least one row and one column")
        if not all(valid is None or 0 <= valid <= size for valid, size in zip(tile.valid, tile.shape)):
            raise VerifyException(f"the valid shape {_spell(tile.valid)} exceeds {_spell(tile.shape)}")
        if tile.fractal not in (32, 512, 1024):
            raise VerifyException(f"a fractal has 32, 512 or 1024 bytes, not {tile.fractal}")

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Tile:
        start = parser.pos
        fields: dict[str, Any] = {}

        def parse_field() -> None:
            if space := parser.parse_optional_keyword_in(AddressSpaceAttr.CASES):
                parser.parse_punctuation(",")
                shape, element = parser.parse_ranked_shape()
                if len(shape) != 2:
                    parser.raise_error("a tile has two dimensions", start)
                fields.update(loc=space, dtype=element, rows=shape[0], cols=shape[1])
                return
            key = parser.parse_keyword_in(_TILE_FIELDS, " in a tile type")
            parser.parse_punctuation("=")
            fields[key] = _TILE_FIELDS[key](parser)

        parser.parse_comma_separated_list(parser.Delimiter.ANGLE, parse_field)
        if missing := [key for key in ("loc", "dtype", "rows", "cols") if key not in fields]:
            parser.raise_error(f"the tile type lacks {', '.join(missing)}", start)
        space, element, rows, cols = (fields.pop(key) for key in ("loc", "dtype", "rows", "cols"))
        valid = fields.pop("valid", (fields.pop("v_row", rows), fields.pop("v_col", cols)))
        if space == "left":
            # The chip decides the order of a left tile's fractals, whatever the text says.
            fields.pop("blayout", None)
        return Tile(space, element, rows, cols, valid, **fields)

    def print_parameter(self, printer: Printer) -> None:
        tile = self.data
        fields = [tile.space, f"{_spell(tile.shape)}x{tile.element}"]
        if tile.valid != tile.shape:
            fields.append(f"valid={_spell(tile.valid)}")
        numbered = {"pad": PadValueAttr.CASES, "compact": CompactModeAttr.CASES}
        for key, default in Tile._field_defaults.items():
            if (value := getattr(tile, key)) != default:
                fields.append(f"{key}={numbered[key].index(value) if key in numbered else value}")
        printer.print_string(f"<{', '.join(fields)}>")


@irdl_attr_definition
class EventIdArrayType(Data[int], TypeAttribute):
    """A local array of event ids, for flags that a loop picks by index."""

    name = "pto.eventid_array"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> int:
        with parser.in_angle_brackets():
            return parser.parse_integer(allow_boolean=False, allow_negative=False)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


@irdl_attr_definition
class PipeType(ParametrizedAttribute, TypeAttribute):
    """One end of a queue of tiles between a cube core and its vector cores."""

    name = "pto.pipe"


@irdl_attr_definition
class AsyncSessionType(ParametrizedAttribute, TypeAttribute):
    """A DMA queue for transfers between devices."""

    name = "pto.async_session"


@irdl_attr_definition
class AsyncEventType(ParametrizedAttribute, TypeAttribute):
    """A transfer between devices that has been started."""

    name = "pto.async_event"


def space_of(type: Attribute) -> str | None:
    """The memory that a value of this type refers to: "gm", an on-chip space, or none."""
    if isinstance(type, TileBufType):
        return type.data.space
    if isinstance(type, MemRefType):
        space = type.memory_space
        return space.data if isinstance(space, KeywordAttr) and space.data in ON_CHIP_SPACES else "gm"
    return "gm" if isinstance(type, PtrType | TensorViewType | PartitionTensorViewType) else None


def element_type_of(type: Attribute) -> Attribute:
    """The element type of anything that refers to memory. A scalar type is its own."""
    if isinstance(type, TileBufType):
        return type.data.element
    return type.element_type if isinstance(type, PtrType | ShapedHandle | MemRefType) else type


def view_shape(type: Attribute) -> Sizes:
    if isinstance(type, MemRefType):
        return _known(type.get_shape())
    assert isinstance(type, ShapedHandle)
    return type.shape


def memref_fault(type: Attribute) -> str | None:
    """Why a memref is neither a view of global memory nor a tile."""
    if not isinstance(type, MemRefType):
        return None
    if not is_element(type.element_type):
        return "whose elements Ascend memory cannot hold"
    if space_of(type) != "gm":
        return (
            None
            if all(view_shape(type))
            else "which is on the chip, so its sizes must be static and above zero"
        )
    if isinstance(type.layout, StridedLayoutAttr) and len(type.layout.strides) != len(type.shape):
        return "which needs one stride for each axis"
    return None if isinstance(type.layout, NoneAttr | StridedLayoutAttr) else "whose layout is not strided"


def tile_of_type(type: Attribute) -> Tile | None:
    """The tile that a type describes. An on-chip memref is one too, with its leading axes merged."""
    if isinstance(type, TileBufType):
        return type.data
    if isinstance(type, MemRefType) and (space := space_of(type)) in ON_CHIP_SPACES:
        if fault := memref_fault(type):
            raise VerifyException(f"has a {type}, {fault}")
        *leading, cols = type.get_shape() or (1,)
        return TileBufType.of(space, type.element_type, prod(leading), cols).data
    return None
