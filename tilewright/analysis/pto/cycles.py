"""How long each instruction keeps its pipe busy.

The rates are those that the vendor gives for one core of a3, and a5 is taken to be alike. A vector
instruction works in repeats of 256 bytes, each row starting a new one. It also has a start-up time, which the
instruction before it hides unless that one's header ends by draining the pipe.
"""

from collections.abc import Mapping
from math import prod
from typing import NamedTuple

from xdsl.dialects.builtin import f32

from tilewright.dialects import pto

CYCLES_PER_MICROSECOND = 1850

_START_UP = 25
# For a last repeat that is not full: what any instruction pays, and arithmetic on two tiles besides.
_SETTING_A_MASK = 2
_PARTIAL_REPEAT = 16
_SCALAR_ACCESS = 4
_SHORTEST_TRANSFER = 3
_FRACTAL_ROWS = 16
_PRODUCT_START_UP = 6

# In bytes per cycle, by source and target. The accumulator's pipe takes an element as two bytes.
_BANDWIDTHS = {
    ("gm", "vec"): 58.6,
    ("gm", "mat"): 78.4,
    ("vec", "gm"): 109.4,
    ("vec", "vec"): 594.3,
    ("vec", "mat"): 74.3,
    ("mat", "left"): 256.0,
    ("mat", "right"): 128.0,
    ("acc", "gm"): 40.6,
    ("acc", "mat"): 74.3,
    ("acc", "vec"): 74.3,
}
_OTHER_BANDWIDTH = 18.6

# Cycles per repeat, where that is not two.
_RATES = {
    **dict.fromkeys(("tadds", "tsubs", "tmuls", "tmaxs", "tmins", "tabs", "tneg", "trelu", "tlrelu"), 1),
    **dict.fromkeys(("tcvt", "texpands", "trsqrt"), 1),
    **dict.fromkeys(("tdiv", "trowexpanddiv", "tcolexpanddiv"), 4),
    **dict.fromkeys(("tdivs", "trecip", "tprelu", "txor"), 5),
    **dict.fromkeys(("trem", "trems", "tfmod", "tfmods"), 10),
    "tsort32": 32,
    "tmrgsort": 20,
}
# What the headers spend besides, mostly on barriers of their own: once, and for each row.
_OVERHEADS = {"tsel": (2, 33), "tsels": (33, 0), "tgather": (3, 27), "tdivs": (30, 0), "ttrans": (30, 0)}
_ON_TWO_TILES = ("tadd", "tsub", "tmul", "tdiv", "tmax", "tmin", "tand", "tor")
_ROW_REDUCTIONS = ("trowsum", "trowmax", "trowmin", "trowprod", "trowargmax", "trowargmin")
_COLUMN_REDUCTIONS = ("tcolsum", "tcolmax", "tcolmin", "tcolprod", "tcolargmax", "tcolargmin")
_REDUCTION_STEP = 45
_LAST_REDUCTION_RATE = 7


class Work(NamedTuple):
    cycles: int
    start_up: int = 0
    """What it takes more on a drained pipe."""
    drains: bool = False


def _shape(operand: pto.TileOperand) -> tuple[int, int]:
    """A valid size that is not known counts as the whole tile."""
    rows, cols = (valid or whole for valid, whole in zip(operand.valid, operand.tile.shape))
    return rows, cols


def _repeats(size: int) -> int:
    return -(-size // pto.REPEAT_BYTES)


def transfer_cycles(source: str, target: str, tile: pto.TileOperand) -> int:
    size = prod(_shape(tile)) * (2 if source == "acc" else tile.width)
    return max(int(size / _BANDWIDTHS.get((source, target), _OTHER_BANDWIDTH)), _SHORTEST_TRANSFER)


def row_reduction_cycles(rows: int, cols: int, width: int, is_whole: bool) -> int:
    """The headers combine one repeat of each row at a time, and drain the pipe after each such step."""
    steps = _repeats(cols * width)
    if is_whole and width == f32.size and (rows, cols) in pto.SHAPES_REDUCED_BY_BLOCKS:
        return rows * steps + 2 * _REDUCTION_STEP
    return (steps - 1) * (_REDUCTION_STEP + 2 * rows) + _LAST_REDUCTION_RATE * rows + 5


def elementwise_cycles(rows: int, cols: int, width: int) -> int:
    """For an instruction on two tiles, on a drained pipe."""
    return _START_UP + 2 * rows * _repeats(cols * width)


def _product_cycles(left: pto.TileOperand, right: pto.TileOperand) -> int:
    rows, depth = _shape(left)
    sides = (rows, _FRACTAL_ROWS), (_shape(right)[1], _FRACTAL_ROWS), (depth * left.width, pto.BLOCK_BYTES)
    fractals = prod(-(-size // side) for size, side in sides)
    return _PRODUCT_START_UP + fractals * (2 if left.tile.element == f32 else 1)


def _vector_cycles(op: pto.Instruction, tiles: Mapping[str, pto.TileOperand]) -> int:
    name = op.mnemonic
    data = [tile for role, tile in tiles.items() if role != "tmp"]
    if name == "tgather":
        data = [tiles["dst"]]
    widest = max(data, key=lambda tile: prod(_shape(tile)) * tile.width)
    rows, cols = _shape(widest)
    per_row = _repeats(cols * widest.width)
    if name in _ROW_REDUCTIONS:
        return row_reduction_cycles(rows, cols, widest.width, widest.tile.valid == widest.tile.shape)
    if name in _COLUMN_REDUCTIONS:
        return (rows - 1) * (_REDUCTION_STEP + 2 * per_row)
    if name.startswith("tfillpad"):
        kept_rows, kept_cols = _shape(tiles["src"])
        return (rows - kept_rows) * per_row + kept_rows * _repeats((cols - kept_cols) * widest.width) + 6
    once, each_row = (0, 0) if "maskPattern" in op.properties else _OVERHEADS.get(name, (0, 0))
    if isinstance(op, pto.RowBroadcastOp):
        once = _START_UP
    elif cols * widest.width % pto.REPEAT_BYTES:
        once += _SETTING_A_MASK + _PARTIAL_REPEAT * (name in _ON_TWO_TILES)
    return once + rows * (each_row + per_row * _RATES.get(name, 2))


def work_of(op: pto.Instruction, arch: str, operands: Mapping[str, pto.Operand] | None = None) -> Work:
    """On the last of the op's pipes: with `operands`, or by what the IR says of them."""
    if isinstance(op, pto.ScalarAccessOp):
        return Work(_SCALAR_ACCESS)
    known = operands or op.known_operands()
    tiles = {name: each for name, each in known.items() if isinstance(each, pto.TileOperand)}
    if not tiles:
        return Work(1)
    by_space = {each.tile.space: each for each in tiles.values()}
    if {"left", "right"} <= by_space.keys():
        return Work(_product_cycles(by_space["left"], by_space["right"]))
    spaces = {written: pto.space_of(value.type) or "" for value, written in reversed(op.accesses())}
    source = spaces.get(False, "gm" if isinstance(op, pto.TPopOp) else "")
    target = spaces.get(True, "gm")
    if op.pipes(arch)[-1] not in ("PIPE_V", "PIPE_S") or isinstance(op, pto.TMovOp | pto.TransferOp):
        return Work(transfer_cycles(source, target, tiles.get("dst") or next(iter(tiles.values()))))
    cycles = _vector_cycles(op, tiles)
    if (detour := op.detour(arch)) is not None and detour.per != "tile":
        rows, cols = _shape(tiles["dst"])
        cycles += rows * (cols * _SCALAR_ACCESS if detour.per == "element" else 2 * _START_UP)
    return Work(cycles, _START_UP, drains=op.mnemonic in (*_ROW_REDUCTIONS, *_COLUMN_REDUCTIONS))
