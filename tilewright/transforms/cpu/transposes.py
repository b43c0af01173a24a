"""Vectors run along a tile's last axis. These passes make that the axis that is contiguous in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.analysis.cpu.layouts import element_bytes, lengths_of, squeezed
from tilewright.analysis.cpu.runs import likely_run
from tilewright.analysis.kinds import is_elementwise
from tilewright.analysis.views import view_of
from tilewright.dialects import cpu, tt, tts
from tilewright.dialects.shapes import element_of, has_axes, shape_of, tile_type
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder, apply_patterns, rewrites
from tilewright.transforms.cleanup import remove_dead_code
from tilewright.transforms.cpu.kernel_pass import KernelPass

_SMALLEST_BLOCK = 4
_LARGEST_BLOCK = 8
_MOST_OPS_TURNED = 64


@rewrites(tts.ReadOp, tts.WriteOp)
def _turn_access(b: TileBuilder, access: tts.ReadOp | tts.WriteOp) -> list[SSAValue] | None:
    view = view_of(access)
    axes = squeezed(range(len(view.shape)), view.shape)
    runs = {axis: likely_run(view, axis) for axis in reversed(axes) if view.shape[axis] >= _SMALLEST_BLOCK}
    best = max(runs, key=runs.__getitem__, default=None)
    if best is None or runs[best] < _SMALLEST_BLOCK:
        return None
    if likely_run(view, axes[-1]) >= (inf if runs[best] == inf else _SMALLEST_BLOCK):
        return None
    order = list(range(len(view.shape)))
    order[best] = axes[-1]
    order[axes[-1]] = best

    known: dict[SSAValue, SSAValue] = {}

    def turned(value: SSAValue) -> SSAValue:
        if len(lengths_of(value)) > 1:
            is_outer = len(order) == 2 and _transposes_behind(value) == 0
            return turned_back(b, value, known) if is_outer else b.transpose(value, order)
        return b.reshape(value, [shape_of(value.type)[axis] for axis in order]) if has_axes(value) else value

    strides, lower, upper = (
        [each[axis] for axis in order] for each in (view.strides, view.lower, view.upper)
    )
    new = tts.ViewOp(
        tile_type((view.shape[axis] for axis in order), view.element),
        view.base,
        offset=view.offset,
        strides=strides,
        lower=lower,
        upper=upper,
        indices=list(map(turned, view.indices)),
        masks=list(map(turned, view.masks)),
        runs=sorted(order[axis] for axis in view.runs),
    )
    operands = [b.insert(new).result, *map(turned, access.operands[1:])]
    types = [new.result.type.tile] * len(access.results)
    twin = b.insert(access.create(operands=operands, result_types=types, properties=access.properties))
    return list(map(turned, twin.results))


@dataclass(frozen=True)
class TurnAccessesPass(KernelPass):
    """Swap an access's contiguous axis to the end. Transposing in registers is far cheaper than gathering.

    %v = tts.view %p[0] strides: [1, %n]     ->     %v = tts.view %p[0] strides: [%n, 1]
    %t = tts.read %v                                %0 = tts.read %v
                                                    %t = tt.trans %0
    """

    name = "cpu-turn-accesses"

    def run_on(self, function: Operation) -> None:
        if apply_patterns(function, _turn_access):
            remove_dead_code(function)


def is_turned(*values: SSAValue) -> bool:
    """Whether these matrices are computed element by element from transposes, and from no other matrix."""
    return bool(_transposes_behind(*values))


def _transposes_behind(*values: SSAValue) -> int | None:
    """How many there are, if the matrices are computed only from those, from rows and from columns."""
    pending = list(values)
    seen: set[SSAValue] = set()
    count = 0
    while pending and len(seen) < _MOST_OPS_TURNED:
        value = pending.pop()
        op = value.owner
        shape = shape_of(value.type)
        if value in seen or not shape or (len(shape) == 2 and 1 in shape):
            continue
        seen.add(value)
        if len(shape) != 2 or not isinstance(op, Operation):
            return None
        if isinstance(op, tt.TransOp) and op.order.get_values() == (1, 0):
            count += 1
        elif (is_elementwise(op) and not op.regions) or isinstance(op, tt.BroadcastOp):
            pending += op.operands
        elif not isinstance(op, tt.SplatOp) and arith.constant_value(value) is None:
            return None
    return None if pending else count


def turned_back(b: TileBuilder, value: SSAValue, known: dict[SSAValue, SSAValue]) -> SSAValue:
    """The transpose of a matrix that `is_turned`, computed without one."""
    if not has_axes(value):
        return value
    if value not in known:
        op = value.owner
        shape = shape_of(value.type)[::-1]
        type = tile_type(shape, element_of(value.type))
        if 1 in shape:
            known[value] = b.reshape(value, shape)
        elif isinstance(op, tt.TransOp):
            known[value] = op.src
        elif (number := arith.constant_value(value)) is not None:
            known[value] = b.constant(number, type)
        else:
            assert isinstance(op, Operation)
            operands = [turned_back(b, operand, known) for operand in op.operands]
            known[value] = b.located(op).make(op.__class__, operands, type, **op.properties)
    return known[value]


@rewrites(tt.TransOp, tt.ReduceOp)
def _cancel_transposes(b: TileBuilder, op: tt.TransOp | tt.ReduceOp) -> Sequence[SSAValue] | None:
    if not is_turned(*op.operands) or (isinstance(op, tt.TransOp) and op.order.get_values() != (1, 0)):
        return None
    known: dict[SSAValue, SSAValue] = {}
    turned = [turned_back(b, value, known) for value in op.operands]
    if isinstance(op, tt.TransOp):
        return turned
    return b.insert(tt.ReduceOp(turned, 1 - op.axis.value.data, op.detach_region(0))).results


@dataclass(frozen=True)
class CancelTransposesPass(KernelPass):
    """Compute on a matrix as it lies in memory, where transposing it first would only be undone or reduced.

    %t = tt.trans %x
    %e = math.exp %t                    ->     %e = math.exp %x
    %s = tt.reduce %e {axis = 1}               %s = tt.reduce %e {axis = 0}
    """

    name = "cpu-cancel-transposes"

    def run_on(self, function: Operation) -> None:
        if apply_patterns(function, _cancel_transposes):
            remove_dead_code(function)


def transposed_in_registers(
    b: TileBuilder, tile: SSAValue, shape: Sequence[int], order: Sequence[int], type: Attribute, lanes: int
) -> SSAValue | None:
    """`tile`, seen as having `shape`, with its axes in `order`. None if no square of registers fits."""
    kept = [axis for axis in order if shape[axis] != 1]
    lengths = squeezed(shape, shape)
    order = [sorted(kept).index(axis) for axis in kept]
    size = element_bytes(tile.type)
    if len(order) > 2 and order[-1] == len(order) - 1:
        size *= lengths[-1]
        lengths = lengths[:-1]
        order = order[:-1]
    if len(order) < 2 or order[-1] == len(order) - 1 or size not in (1, 2, 4, 8):
        return None
    sides = (lengths[-1], lengths[order[-1]])
    block = min(*(side & -side for side in sides), 4 * lanes // min(size, 4), _LARGEST_BLOCK)
    if block < _SMALLEST_BLOCK:
        return None
    return b.insert(cpu.TransposeOp.of(tile, lengths, order, block, type)).result


@rewrites(tt.TransOp)
def _transpose_in_registers(b: TileBuilder, op: tt.TransOp, lanes: int) -> SSAValue | None:
    source = op.src
    while isinstance(source.owner, tt.ReshapeOp) and has_axes(source.owner.src):
        source = source.owner.src
    return transposed_in_registers(
        b, source, shape_of(op.src.type), op.order.get_values(), op.result.type, lanes
    )


@dataclass(frozen=True)
class TransposeInRegistersPass(KernelPass):
    """Transpose squares of registers by shuffles, where a loop would gather.

    %t = tt.trans %x {order = array<i32: 1, 0>}   ->   %t = cpu.transpose %x {block = 8, ...}
    """

    name = "cpu-transpose-in-registers"

    lanes: int = 8

    def run_on(self, function: Operation) -> None:
        apply_patterns(function, _transpose_in_registers.given(lanes=self.lanes))
