"""Rewrite the ops that a chip has only in another form."""

from collections.abc import Callable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.dialects import pto
from tilewright.errors import CompileError
from tilewright.rewriting import PatternSet, TileBuilder, apply_patterns, rewrites

_FIRST_STEPS: dict[type[Operation], Callable[..., Operation]] = {
    pto.TAddCOp: pto.TAddOp,
    pto.TSubCOp: pto.TSubOp,
    pto.TAddSCOp: pto.TAddSOp,
    pto.TSubSCOp: pto.TSubSOp,
}


def _order_vector_work(b: TileBuilder, op: Operation) -> None:
    """Within what was one op, also in a function that places its own flags."""
    if not pto.finishes_in_order(pto.arch_of(op), "PIPE_V"):
        b.insert(pto.BarrierOp("PIPE_V"))


@rewrites(*_FIRST_STEPS)
def in_two_steps(b: TileBuilder, op: pto.TileOp) -> Operation:
    """The chips have no three-operand form."""
    first, second, addend, dst = op.operands
    combine = _FIRST_STEPS[type(op)]
    steps: tuple[Operation, Operation]
    if addend is not dst:
        steps = combine(first, second, dst), pto.TAddOp(dst, addend, dst)
    elif dst not in (first, second):
        steps = pto.TAddOp(first, addend, dst), combine(dst, second, dst)
    else:
        raise CompileError("runs in two steps, so it cannot overwrite both its last input and another")
    b.insert(steps[0])
    _order_vector_work(b, op)
    return steps[1]


@rewrites(pto.TGatherOp)
def gather_by_a_tile(b: TileBuilder, op: pto.TGatherOp) -> Operation | None:
    """The headers read the value to compare with from a tile, so it goes in the scratch's last block."""
    if op.kValue is None or op.tmp is None or pto.space_of(op.kValue.type):
        return None
    element = pto.tile_of(op.src).element
    count = pto.tile_of(op.tmp).size // pto.byte_width(element)
    per_block = pto.BLOCK_BYTES // pto.byte_width(element)
    row = b.insert(pto.TReshapeOp(op.tmp, pto.TileBufType.of("vec", element, 1, count))).result
    holder = b.insert(pto.SubsetOp(row, [b.index(0), b.index(count - per_block)], (1, per_block))).result
    holder.name_hint = "k_value"
    is_alike = pto.element_kind(op.kValue.type) == pto.element_kind(element)
    b.insert(pto.TExpandsOp(op.kValue if is_alike else b.cast(op.kValue, element), holder))
    # On a3 the scalar unit reads it.
    b.insert(pto.BarrierOp())
    op.operands[op.operands.index(op.kValue)] = holder
    return op


@rewrites(pto.TQuantOp)
def quantise_with_scratch(b: TileBuilder, op: pto.TQuantOp) -> Operation | None:
    """The a3 headers quantise by way of 32-bit integers, and want a tile for them."""
    if op.tmp is not None or pto.arch_of(op) != "a3":
        return None
    source = pto.tile_of(op.src)
    scratch = b.insert(pto.AllocTileOp(pto.TileBufType.of("vec", source.element, *source.shape)))
    return pto.TQuantOp(op.src, op.fp, op.dst, offset=op.offset, tmp=scratch.result)


def _is_whole_columns(value: SSAValue) -> bool:
    tile = pto.tile_of(value)
    if (tile.space, *tile.layout) != ("vec", "col_major", "none_box") or None in tile.valid:
        return False
    return isinstance(value.type, pto.TileBufType) and not isinstance(value.owner, pto.SubsetOp)


@rewrites(pto.TMovOp)
def move_columns_as_rows(b: TileBuilder, op: pto.TMovOp) -> Operation | None:
    """a5 copies row by row, and a column-major tile's rows are not aligned. Its columns are."""
    if pto.arch_of(op) != "a5" or not (_is_whole_columns(op.src) and _is_whole_columns(op.dst)):
        return None

    def as_rows(value: SSAValue) -> SSAValue:
        tile = pto.tile_of(value)
        turned = tile._replace(rows=tile.cols, cols=tile.rows, valid=tile.valid[::-1], blayout="row_major")
        return b.insert(pto.TReshapeOp(value, pto.TileBufType(turned))).result

    return pto.TMovOp(as_rows(op.src), as_rows(op.dst))


LEGALIZATIONS = PatternSet(in_two_steps, gather_by_a_tile, quantise_with_scratch, move_columns_as_rows)


@dataclass(frozen=True)
class LegalizePass(ModulePass):
    """Leave only ops that are one call into the chip's headers.

    `taddc` and its kin become two ops, and `tgather` gets its value to compare with in a tile. On a3,
    `tquant` gets a scratch tile. On a5, `tmov` moves column-major vector tiles as row-major views.

    ```mlir
    pto.taddc ins(%a, %b, %c) outs(%d)
    // becomes, on a3
    pto.tadd ins(%a, %b) outs(%d)
    pto.barrier <PIPE_V>
    pto.tadd ins(%d, %c) outs(%d)
    ```
    """

    name = "pto-legalize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_patterns(op, LEGALIZATIONS)
