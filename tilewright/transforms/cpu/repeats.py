"""Reading once what several neighbours share, as packed weights and tables of angles are."""

from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects.builtin import i32
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.views import view_of
from tilewright.dialects import tt, tts
from tilewright.dialects.shapes import element_of, has_axes, shape_of, tile_type
from tilewright.dialects.tts.index_lists import INDEX
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder, apply_patterns, rewrites
from tilewright.rewriting.control_flow import if_else
from tilewright.transforms.cleanup import remove_dead_code
from tilewright.transforms.cpu.kernel_pass import KernelPass
from tilewright.transforms.cpu.segments import divisor_of

_COUNTS = (2, 4, 8)
_SHORTEST_ROW = 32
_QUOTIENTS = (arith.DivSIOp, arith.DivUIOp, arith.ShRSIOp, arith.ShRUIOp)


class _Repeats(NamedTuple):
    """The index `(start + arange) / times`."""

    start: SSAValue | None
    times: int


def _maker(value: SSAValue) -> object:
    while isinstance(value.owner, tt.ExpandDimsOp):
        value = value.owner.src
    return value.owner


def _counts_from_zero(op: object) -> bool:
    return isinstance(op, tt.MakeRangeOp) and op.start.value.data == 0


def _repeats_of(index: SSAValue) -> _Repeats | None:
    quotient = _maker(index)
    if element_of(index.type) != i32 or not isinstance(quotient, _QUOTIENTS):
        return None
    count = divisor_of(quotient)
    if not isinstance(count, int) or count not in _COUNTS:
        return None
    dividend = _maker(quotient.operands[0])
    if _counts_from_zero(dividend):
        return _Repeats(None, count)
    terms = list(map(_maker, dividend.operands)) if isinstance(dividend, arith.AddiOp) else []
    starts = [term.src for term in terms if isinstance(term, tt.SplatOp)]
    return _Repeats(starts[0], count) if starts and any(map(_counts_from_zero, terms)) else None


def _varies_along_rows(value: SSAValue) -> bool:
    return has_axes(value) and shape_of(value.type)[-1] > 1


def _read_and_spread(b: TileBuilder, read: tts.ReadOp, index: SSAValue, repeats: _Repeats) -> SSAValue:
    view = view_of(read)
    *rows, length = view.shape
    start, count = repeats
    bound = view.upper[-1]
    skipped = 0 if start is None else b.index(b.binary(arith.DivUIOp, start, count))
    packed = tts.ViewOp(
        tile_type([*rows, length // count], view.element),
        view.base,
        offset=b.index_add(view.offset, skipped),
        strides=[*view.strides[:-1], 1],
        lower=view.lower,
        upper=[*view.upper[:-1], b.index_binary(arith.DivUIOp, b.index_add(bound, count - 1), count)],
        indices=[each for each in view.indices if each is not index],
        masks=view.masks,
    )
    operands = [b.insert(packed).result, *read.operands[1:]]
    words = b.make(tts.ReadOp, operands, packed.result.type.tile, **read.properties)
    spread = b.reshape(
        b.broadcast(b.expand_dims(words, len(view.shape)), [*rows, length // count, count]), view.shape
    )
    if bound == length:
        return spread
    is_live = b.compare("slt", b.cast(b.arange(length), INDEX), b.splat(b.index(bound), [length]))
    is_live = b.broadcast(b.with_unit_axes(is_live, [*[1] * len(rows), length]), view.shape)
    return b.select(is_live, spread, b.splat(read.other, view.shape) if read.other else 0)


@rewrites(tts.ReadOp)
def _read_once(b: TileBuilder, read: tts.ReadOp) -> SSAValue | None:
    view = view_of(read)
    along = [index for index in view.indices if _varies_along_rows(index)]
    if len(along) != 1 or (repeats := _repeats_of(along[0])) is None:
        return None
    length = view.shape[-1]
    is_plain = view.base is not None and view.strides[-1] == view.lower[-1] == 0 and not read.is_volatile
    is_ragged = any(map(_varies_along_rows, view.masks)) or any(map(has_axes, read.operands[1:]))
    if not is_plain or is_ragged or length < _SHORTEST_ROW or length % repeats.times:
        return None
    if repeats.start is None:
        return _read_and_spread(b, read, along[0], repeats)
    is_aligned = b.compare("eq", b.binary(arith.AndIOp, repeats.start, repeats.times - 1), 0)
    fits = b.binary(arith.AndIOp, is_aligned, b.compare("ule", repeats.start, (1 << 31) - length))
    return if_else(
        b,
        fits,
        lambda b: [_read_and_spread(b, read, along[0], repeats)],
        lambda b: b.insert(read.clone()).results,
    ).results[0]


@dataclass(frozen=True)
class ReadRepeatsOncePass(KernelPass):
    """Read a dense tile and spread it, where a gather would read each element two, four or eight times.

        load(p + arange(64) / 2)   ->   reshape(broadcast(load(p + arange(32))[:, None], (32, 2)), 64)

    If the count starts at a number that is not known, each tile tests that it starts a group.
    """

    name = "cpu-read-repeats-once"

    def run_on(self, function: Operation) -> None:
        if apply_patterns(function, _read_once):
            remove_dead_code(function)
