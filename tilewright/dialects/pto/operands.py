"""An instruction's operands as the headers meet them: from the IR alone, or while the kernel runs."""

from collections.abc import Hashable
from typing import Any, NamedTuple

from xdsl.dialects.arith import ConstantOp
from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Operation, SSAValue

from tilewright.dialects.pto.types import (
    Sizes,
    Tile,
    TileBufType,
    byte_width,
    space_of,
    tile_of_type,
    view_shape,
)


class TileOperand(NamedTuple):
    tile: Tile
    """As C++ declares it. A window of several rows has the columns of the tile that it lies in."""
    valid: Sizes
    place: Hashable
    """Equal for tiles that start at one address. Where that is known, a memory and an offset in it."""
    is_narrow_window: bool = False

    @property
    def width(self) -> int:
        """The bytes of an element."""
        return byte_width(self.tile.element)

    @property
    def pitch(self) -> int:
        """The bytes from one row to the next."""
        return self.tile.cols * self.width

    @property
    def is_dense(self) -> bool:
        """Whether the type says that the valid rows follow each other with no gap."""
        return self.tile.valid[1] == self.tile.cols or self.tile.rows == 1


class ViewOperand(NamedTuple):
    shape: Sizes
    strides: Sizes


Operand = TileOperand | ViewOperand | int | float | None
"""`None`, here or as a size, stands for what is not known yet."""


def constant_of(value: SSAValue) -> int | None:
    """The value of an integer constant."""
    op = value.owner
    return op.value.value.data if isinstance(op, ConstantOp) and isinstance(op.value, IntegerAttr) else None


def _made_by(value: SSAValue, name: str) -> Operation | None:
    return value.owner if isinstance(value.owner, Operation) and value.owner.name == name else None


def tile_of(value: SSAValue) -> Tile:
    """The tile that an on-chip value is. A memref has the layout that the op which made it gives."""
    tile = tile_of_type(value.type)
    assert tile is not None
    op: Any = _made_by(value, "pto.bind_tile") or _made_by(value, "pto.pointer_cast")
    if op:
        valid = tuple(
            None if given else size for given, size in zip((op.valid_row, op.valid_col), tile.shape)
        )
        tile = tile._replace(valid=valid)
        if config := op.config:
            blayout, slayout, fractal, pad, compact = (field.data for field in config.parameters)
            return tile._replace(blayout=blayout, slayout=slayout, fractal=fractal, pad=pad, compact=compact)
    return tile


def tile_operand(tile: Tile, pitch: int, valid: Sizes, place: Hashable) -> TileOperand:
    """`pitch` counts the elements from one row to the next, if the tile is stored by rows."""
    if tile.layout != ("row_major", "none_box") or tile.rows == 1 or pitch == tile.cols:
        return TileOperand(tile, valid, place)
    return TileOperand(tile._replace(cols=pitch), valid, place, is_narrow_window=True)


def _known_tile(value: SSAValue) -> TileOperand:
    whole = value
    while subset := _made_by(whole, "pto.subset"):
        whole = subset.operands[0]
    tile = tile_of(value)
    if not isinstance(value.type, TileBufType):
        # A memref does not state its valid shape.
        tile = tile._replace(valid=(None, None))
    allocation: Any = _made_by(value, "pto.alloc_tile")
    place: Hashable = value
    if allocation and allocation.addr is None:
        place = value, 0
    elif allocation and (address := constant_of(allocation.addr)) is not None:
        place = tile.space, address
    return tile_operand(tile, tile_of(whole).cols, tile.valid, place)


def _known_view(value: SSAValue) -> ViewOperand:
    shape = view_shape(value.type)
    part = _made_by(value, "pto.partition_view")
    whole = part and _made_by(part.operands[0], "pto.make_tensor_view")
    if not whole or len(whole.operands) != 1 + 2 * len(shape):
        return ViewOperand(shape, (None,) * len(shape))
    return ViewOperand(shape, tuple(map(constant_of, whole.operands[1 + len(shape) :])))


def known_operand(value: SSAValue) -> Operand:
    """What the IR alone says of `value`."""
    if (space := space_of(value.type)) is None:
        return constant_of(value)
    return _known_view(value) if space == "gm" else _known_tile(value)
