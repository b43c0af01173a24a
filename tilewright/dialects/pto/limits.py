"""Where the device headers of pto-isa do less than an instruction means.

A header writes an instruction as a few of the chip's own. Their fields are narrow, and where a header does
not split the work to fit them, it cuts the count short and the result is silently wrong. A limit gets an op's
operands by name and yields each such breach. The verifier asks with what the IR states, and the engine again
with the sizes, strides and addresses of the run.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import IntegerType

from tilewright.dialects.pto.operands import TileOperand, ViewOperand
from tilewright.dialects.pto.rules import NZ, ROW_MAJOR, ZN
from tilewright.dialects.pto.target import ARCHES, capacity
from tilewright.dialects.pto.types import BLOCK_BYTES

# A vector instruction works on this many bytes at a time, and repeats.
REPEAT_BYTES = 256
# On a3, the count of repeats has 8 bits. So has the stride from one to the next, which counts blocks.
MOST_REPEATS = 255
_LARGEST_REPEAT_STRIDE = 255 * BLOCK_BYTES
MOST_ROWS_IN_A_DMA = 4095
# The most elements from one row to the next in what the cube core of a3 loads.
LARGEST_MATRIX_PITCH = 65535
# a3 broadcasts the values for this many rows at a time, if there are more than `MOST_REPEATS`.
_ROWS_BROADCAST_AT_ONCE = 240
# The shapes whose rows a3 reduces in a way of their own, if they are of f32.
SHAPES_REDUCED_BY_BLOCKS = ((64, 128), (32, 256), (16, 512), (8, 1024))

_Check = Callable[..., Iterator[str]]


@dataclass(frozen=True)
class Limit:
    chips: tuple[str, ...]
    check: _Check
    is_verified: bool = True
    """If not, only the engine reports a breach."""


def _limit(*chips: str) -> Callable[[_Check], Limit]:
    return lambda check: Limit(chips or ARCHES, check)


def _round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def _exceeds(size: int | None, most: int) -> bool:
    return size is not None and size > most


def largest_dma_stride(width: int) -> int:
    """In elements of `width` bytes. The headers hold a stride in an `int`, and its bytes in 32 bits."""
    return min((1 << 31) - 1, ((1 << 32) - 1) // width)


def _strides_fit(*tiles: TileOperand) -> Iterator[str]:
    if (pitch := max(tile.pitch for tile in tiles)) > _LARGEST_REPEAT_STRIDE:
        yield f"steps at most {_LARGEST_REPEAT_STRIDE} bytes from row to row on a3, not {pitch}"


def apart(first: str, others: str) -> Limit:
    """For an op that a3 runs in steps, which writes `first` before it has read all of the `others`."""

    def check(**operands: Any) -> Iterator[str]:
        places = {name: each.place for name, each in operands.items() if isinstance(each, TileOperand)}
        for name in others.split():
            if name in places and places[name] == places[first]:
                yield f"writes {first} before it has read all of {name}, so they cannot be one tile"

    return Limit(("a3",), check)


# Elementwise ops.


@_limit("a3")
def rows_with_gaps_fit(dst: TileOperand, **others: Any) -> Iterator[str]:
    rows, cols = dst.valid
    if dst.is_dense or cols is None or rows is None:
        return
    is_one_run = "scalar" not in others and (rows == 1 or cols == dst.tile.cols)
    repeats, rest = divmod(cols * dst.width, REPEAT_BYTES)
    if repeats > MOST_REPEATS and not rest and not is_one_run:
        yield f"takes rows with gaps of at most {MOST_REPEATS * REPEAT_BYTES} bytes on a3"


@_limit("a3")
def subtrahend_is_a_float(dst: TileOperand, scalar: float | None, **_: Any) -> Iterator[str]:
    if isinstance(dst.tile.element, IntegerType) and scalar is not None:
        number = abs(int(scalar))
        significant_bits = (number // (number & -number or 1)).bit_length()
        if significant_bits > 24 or number == 1 << 8 * dst.width - 1:
            yield f"negates its scalar in f32 on a3, which changes {scalar}: add its negation with pto.tadds"


@_limit("a3")
def compares_within_memory(**operands: Any) -> Iterator[str]:
    """A comparison ignores the vector mask, so it reads whole repeats."""
    for name in ("src", "src0", "src1"):
        source = operands.get(name)
        if source is None or not isinstance(source.place, tuple) or None in source.valid:
            continue
        rows, cols = source.valid
        end = source.place[1] + (rows - 1) * source.pitch + _round_up(cols * source.width, REPEAT_BYTES)
        if end > capacity("a3", "vec"):
            yield f"reads {name} {REPEAT_BYTES} bytes at a time on a3, and so past the end of vec memory"


@_limit("a5")
def compares_one_pitch(src0: TileOperand, src1: TileOperand, **_: Any) -> Iterator[str]:
    if src0.width == 4 and _exceeds(src0.valid[0], 1) and src0.pitch != src1.pitch:
        yield f"needs rows equally far apart in src0 and src1 on a5, not {src0.pitch} and {src1.pitch} bytes"


@_limit("a5")
def mask_is_bytes(mask: TileOperand, dst: TileOperand, **_: Any) -> Iterator[str]:
    if mask.width > 1 and _exceeds(dst.valid[0], 1):
        yield "finds the rows of its mask on a5 only if that is a tile of bytes"


@_limit("a3")
def converts_signed_words(src: TileOperand, dst: TileOperand, **_: Any) -> Iterator[str]:
    for operand in (src, dst):
        if operand.width > 1 and str(operand.tile.element).startswith("u"):
            yield f"has no conversion for {operand.tile.element} on a3, and would leave dst as it is"


@_limit("a3")
def converted_tails_fit(src: TileOperand, dst: TileOperand, **_: Any) -> Iterator[str]:
    """What whole repeats leave of each row is converted by one instruction for all rows."""
    rows, cols = dst.valid
    if _exceeds(rows, 1) and cols is not None and cols * max(src.width, dst.width) % REPEAT_BYTES:
        yield from _strides_fit(src, dst)


# Broadcasts and reductions.


@_limit("a3")
def fills_whole_rows(dst: TileOperand, **_: Any) -> Iterator[str]:
    """Given a valid width in the type, the header fills one run of rows times that width."""
    tile = dst.tile
    along = int(dst.tile.blayout == "row_major")
    has_gaps = tile.valid[along] not in (None, tile.shape[along])
    if tile.space == "vec" and has_gaps and _exceeds(dst.valid[1 - along], 1):
        yield "ignores the gaps between rows on a3: fill the whole tile, or give its valid shape at run time"


@_limit("a3")
def column_broadcast_fits(dst: TileOperand, src0: TileOperand, **_: Any) -> Iterator[str]:
    """A dense tile takes one instruction for each 256 bytes of a row, which repeats for each row."""
    if dst.is_dense and _exceeds(rows := dst.valid[0], 1):
        if _exceeds(rows, MOST_REPEATS):
            yield f"takes at most {MOST_REPEATS} rows on a3, not {rows}"
        yield from _strides_fit(dst, src0)


@_limit("a3")
def row_broadcast_fits(
    dst: TileOperand, src0: TileOperand, src1: TileOperand, tmp: TileOperand | None = None
) -> Iterator[str]:
    """A column of values is first spread to a block for each row, eight rows at a time."""
    if (rows := dst.valid[0]) is None or "col_major" not in (src0.tile.blayout, src1.tile.blayout):
        return
    if rows > MOST_REPEATS:
        if rows % 8 and not _round_up(rows, 8) % _ROWS_BROADCAST_AT_ONCE:
            yield f"works on {_round_up(rows, 8)} rows on a3 when it is given {rows}"
        rows = _ROWS_BROADCAST_AT_ONCE
    if tmp:
        yield from _has_room(tmp, _round_up(rows, 8) * BLOCK_BYTES)


@_limit("a5")
def short_rows_have_one_pitch(dst: TileOperand, src0: TileOperand, **_: Any) -> Iterator[str]:
    is_whole = src0.tile.blayout == "row_major" and src0.valid == dst.valid
    if is_whole and dst.is_dense and _exceeds(dst.valid[0], 1) and src0.pitch != dst.pitch < REPEAT_BYTES:
        yield f"needs rows equally far apart in src0 and dst on a5, not {src0.pitch} and {dst.pitch} bytes"


def _has_room(tmp: TileOperand, size: int) -> Iterator[str]:
    if tmp.tile.size < size:
        yield f"needs {size} bytes in tmp on a3, not {tmp.tile.size}"


def _has_rows(tmp: TileOperand, rows: int, length: int) -> Iterator[str]:
    if tmp.pitch < length:
        yield f"needs rows of {length} bytes in tmp on a3, not {tmp.pitch}"
    yield from _has_room(tmp, (rows - 1) * tmp.pitch + length)


def row_reduction_has_scratch(*, pairwise: bool) -> Limit:
    """A row of floats is folded into one repeat in `tmp`. A `pairwise` sum starts with half of the row."""

    def check(src: TileOperand, tmp: TileOperand, dst: TileOperand) -> Iterator[str]:
        rows, cols = src.valid
        if rows is None or cols is None or isinstance(src.tile.element, IntegerType):
            return
        is_whole = src.width == 4 and src.tile.valid == src.tile.shape
        if is_whole and src.tile.shape in SHAPES_REDUCED_BY_BLOCKS and dst.tile.blayout == "col_major":
            yield from _has_room(tmp, src.tile.size // 8)
        elif cols * src.width > REPEAT_BYTES:
            repeats = max(cols * src.width // REPEAT_BYTES // 2, 1) if pairwise else 1
            yield from _has_rows(tmp, rows, repeats * REPEAT_BYTES)

    return Limit(("a3",), check)


@_limit("a3")
def column_sum_has_scratch(src: TileOperand, tmp: TileOperand | None = None, **_: Any) -> Iterator[str]:
    rows, cols = src.valid
    if tmp and rows is not None and cols is not None and rows > 1:
        yield from _has_rows(tmp, rows // 2, cols * src.width)


# Ops that rearrange a tile.


def transposed_rows(width: int) -> int:
    """The rows that a3 transposes at a time, for elements of `width` bytes."""
    return 32 if width == 1 else 16


@_limit("a3")
def transposition_has_scratch(src: TileOperand, tmp: TileOperand, dst: TileOperand) -> Iterator[str]:
    rows, cols = src.valid
    step = transposed_rows(src.width)
    if rows is not None and cols is not None and dst.tile.cols % step == 0:
        yield from _has_room(tmp, _round_up(rows, step) * _round_up(cols * src.width, BLOCK_BYTES))


@_limit("a3")
def gather_has_scratch(
    dst: TileOperand, indices: TileOperand | None = None, tmp: TileOperand | None = None, **_: Any
) -> Iterator[str]:
    """The byte offsets of 16-bit elements go to `tmp`, a word for each element of `dst`."""
    rows, cols = dst.valid
    if indices and tmp and dst.width == 2 and rows is not None and cols is not None:
        yield from _has_room(tmp, 4 * ((rows - 1) * dst.tile.cols + cols))


@_limit()
def gathers_into_another_tile(
    src: TileOperand, dst: TileOperand, indices: TileOperand | None = None, **_: Any
) -> Iterator[str]:
    if indices and src.place == dst.place:
        yield "writes dst before it has read all of src, so they cannot be one tile"


@_limit()
def pads_its_own_columns(dst: TileOperand, **_: Any) -> Iterator[str]:
    if dst.is_narrow_window:
        yield "pads rows to their pitch, and so would write beside this window"


@_limit("a3")
def padded_blocks_fit(src: TileOperand, dst: TileOperand) -> Iterator[str]:
    """The block in which each row ends is padded by at most two instructions, which repeat for each row."""
    rows, cols = src.valid
    if src.tile.space != "vec" or src.tile.pad == dst.tile.pad or src.width == 1 or cols is None:
        return
    if cols * src.width % BLOCK_BYTES and _exceeds(rows, 2 * MOST_REPEATS):
        yield f"pads at most {2 * MOST_REPEATS} rows that end within a block on a3, not {rows}"


# Transfers.


def _sides(operands: dict[str, Any]) -> tuple[TileOperand, ViewOperand]:
    source = operands["src"]
    target = operands["dst"]
    return (source, target) if isinstance(source, TileOperand) else (target, source)


def _bursts(tile: TileOperand, view: ViewOperand) -> tuple[int | None, int | None, int | None]:
    """The runs of consecutive elements in one DMA: their count, their length and their stride."""
    by_columns = tile.tile.layout in (("col_major", "none_box"), ZN)
    count, length = tile.valid[::-1] if by_columns else tile.valid
    if len(view.shape) < 2 or (view.strides[-2 if by_columns else -1] or 1) != 1:
        return 1, length, None
    axis = -1 if by_columns else -2
    if any(size != 1 for size in view.shape[:-2]):
        count = view.shape[axis]
    return count, length, view.strides[axis]


@_limit()
def strides_fit_a_dma(**operands: Any) -> Iterator[str]:
    tile, view = _sides(operands)
    count, _, stride = _bursts(tile, view)
    largest = largest_dma_stride(tile.width)
    if _exceeds(count, 1) and stride is not None and not 0 <= stride <= largest:
        yield f"steps from 0 to {largest} elements between rows, not {stride}"


@_limit("a3")
def rows_fit_a_dma(**operands: Any) -> Iterator[str]:
    tile, view = _sides(operands)
    count, length, stride = _bursts(tile, view)
    loads = tile is operands["dst"]
    if tile.tile.slayout == "none_box":
        # A load refuses such a tile even if few of its rows are valid.
        rows = (
            tile.tile.rows if loads and (tile.tile.space, tile.tile.layout) == ("vec", ROW_MAJOR) else count
        )
        if _exceeds(rows, MOST_ROWS_IN_A_DMA):
            yield f"moves tiles of at most {MOST_ROWS_IN_A_DMA} rows on a3, not {rows}"
        if _exceeds(count, 1) and stride is not None and _exceeds(length, stride):
            yield f"cannot move rows that overlap on a3: they have {length} elements, and are {stride} apart"


@_limit("a3")
def matrix_fits_a_dma(src: ViewOperand, dst: TileOperand, **_: Any) -> Iterator[str]:
    count, _length, stride = _bursts(dst, src)
    is_matrix = dst.tile.layout in (NZ, ZN) and all(size == 1 for size in src.shape[:-2])
    if is_matrix and _exceeds(count, 1) and stride is not None and not 1 <= stride <= LARGEST_MATRIX_PITCH:
        yield f"needs rows from 1 to {LARGEST_MATRIX_PITCH} elements apart on a3, not {stride}"


@_limit()
def accumulates_in_place(dst: TileOperand, acc_in: TileOperand, **_: Any) -> Iterator[str]:
    are_known = isinstance(dst.place, tuple) and isinstance(acc_in.place, tuple)
    if are_known and dst.place != acc_in.place:
        yield "adds to what dst holds and never reads acc_in, so they must be one tile"
