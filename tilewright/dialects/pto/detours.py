"""Vector instructions whose headers pass data through the scalar unit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from xdsl.dialects.builtin import IntegerType

from tilewright.dialects.pto.limits import transposed_rows
from tilewright.dialects.pto.operands import TileOperand
from tilewright.dialects.pto.target import ARCHES
from tilewright.dialects.pto.types import BLOCK_BYTES

TO_SCALAR = ("PIPE_V", "PIPE_S")
TO_VECTOR = ("PIPE_S", "PIPE_V")


@dataclass(frozen=True)
class Detour:
    per: Literal["element", "row", "tile"]
    """What the scalar unit handles in one trip."""
    chips: tuple[str, ...] = ("a3",)
    flags: tuple[tuple[str, str], ...] = (TO_SCALAR, TO_VECTOR)
    """The routes on which the header sets and awaits event 0 itself."""
    applies: Callable[..., bool] = lambda **_: True
    """Takes the operands by name."""


def _of_integers(dst: TileOperand, **_: Any) -> bool:
    return isinstance(dst.tile.element, IntegerType)


def _is_no_block_broadcast(src: TileOperand, dst: TileOperand) -> bool:
    """The vector unit can only spread a whole column of words to rows of one block."""
    is_whole = all(each.tile.valid == each.tile.shape for each in (src, dst))
    is_column = src.tile.blayout == "col_major" and src.tile.shape == (dst.tile.rows, 1)
    return not (is_whole and is_column and dst.width > 1 and dst.pitch == BLOCK_BYTES)


def _has_short_rows(dst: TileOperand, **_: Any) -> bool:
    return dst.tile.cols % transposed_rows(dst.width) != 0


def _pads_bytes(src: TileOperand, dst: TileOperand) -> bool:
    return src.tile.space == "vec" and src.width == 1 and src.tile.pad != dst.tile.pad


BY_ELEMENT = Detour("element")
BY_ROW = Detour("row")
COUNTING = Detour("element", ARCHES, flags=())
SCALAR_CHOICE = Detour("tile", flags=(TO_VECTOR,))
INTEGER_DIVISION = (
    Detour("element", applies=_of_integers),
    Detour("element", ("a5",), (TO_SCALAR,), _of_integers),
)
INTEGER_ROW_REDUCTION = Detour("row", applies=_of_integers)
ROW_EXPANSION = Detour("row", applies=_is_no_block_broadcast)
SHORT_TRANSPOSITION = Detour("element", applies=_has_short_rows)
BYTE_PADDING = Detour("row", flags=(TO_SCALAR,), applies=_pads_bytes)
