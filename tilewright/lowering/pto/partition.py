"""Dividing a kernel between the cube core and the vector cores.

Each core gets a copy of the kernel with its own side effects only, from which the dead code is removed.
Where a tensor passes from one core to the other, a send and a receive stand side by side, and each copy keeps
one of them. So all cores meet the transfers in the same order, and none can wait for ever.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, result_def, traits_def
from xdsl.traits import Pure

from tilewright.analysis.effects import is_pure
from tilewright.analysis.flow import is_flow, operations, slots, terminator
from tilewright.analysis.views import view_of
from tilewright.dialects import pto, tt, tts
from tilewright.dialects.upstream import arith
from tilewright.lowering.pto.accesses import ACCESSES, is_cast, needs_one_core, padding_of, roots_of
from tilewright.lowering.pto.core import is_single, runs_on_scalar_unit
from tilewright.lowering.pto.pipes import ReceiveOp, SendOp
from tilewright.lowering.pto.prepare.simplify import product_on_vector_core
from tilewright.lowering.pto.signs import is_zero_barring_overflow
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.edits import erase, replace_op
from tilewright.transforms.cleanup import remove_dead_code

_SCALAR_OPS = (
    *(arith.ConstantOp, tt.GetProgramIdOp, tt.GetNumProgramsOp, tt.AddPtrOp, tt.SplatOp, tt.UnsplatOp),
    *(tts.ViewOp, tt.ReturnOp),
)


@irdl_op_definition
class _ElsewhereOp(IRDLOperation):
    """A value that another core has. It must turn out to be unused."""

    name = "ascend.elsewhere"
    value = result_def()
    traits = traits_def(Pure())


class Parts(NamedTuple):
    """The code of each core that has work."""

    vector: tt.FuncOp | None = None
    cube: tt.FuncOp | None = None
    second_vector: tt.FuncOp | None = None
    """It computes nothing. It takes part in each transfer, as a3 demands."""


def cached_reads(function: tt.FuncOp) -> set[Operation]:
    """The loads that the scalar unit's cache may serve. It does not see what a DMA writes.

    Arguments may alias, so these are the loads before any store, and only of arguments that get none.
    """
    written = {root for op in operations(function) if _writes(op) for root in roots_of(op)}
    return {
        op
        for op in _before_any_store(function)
        if isinstance(op, tts.ReadOp) and not op.is_volatile and written.isdisjoint(roots_of(op))
    }


def _writes(op: Operation) -> bool:
    return isinstance(op, ACCESSES) and not isinstance(op, tts.ReadOp)


def partition(function: tt.FuncOp) -> Parts:
    """`function` is consumed. Its last argument is the workspace."""
    if not any(isinstance(op, tt.DotOp) for op in operations(function)):
        return Parts(vector=function)
    _keep_sums_in_accumulators(function)
    if _suits_cube(function):
        return Parts(cube=function)
    for loads_on_cube in (True, False):
        if parts := _divided(function.clone(), loads_on_cube):
            return parts
    # What steers the products is computed from tensors, and the cube core cannot be told a scalar.
    for op in operations(function):
        if isinstance(op, tt.DotOp):
            replace_op(op, product_on_vector_core(TileBuilder(op), op.a, op.b, op.c))
    return Parts(vector=function)


def is_zero(value: SSAValue) -> bool:
    return arith.constant_value(value) == 0


def _next_sum(value: SSAValue) -> SSAValue | None:
    """What `value` is added into, if that is its only use: the two can then share an accumulator."""
    use = value.get_unique_use()
    block = value.owner.parent if isinstance(value.owner, Operation) else value.owner
    if use is None or use.operation.parent is not block:
        return None
    user = use.operation
    if isinstance(user, tt.DotOp) and use.index == 2:
        return user.result
    is_carried = isinstance(user, scf.ForOp) and use.index >= 3 and _accumulates(user, use.index - 3)
    return user.results[use.index - 3] if is_carried else None


def _accumulates(loop: scf.ForOp, slot: int) -> bool:
    """Whether all that `loop` does with a carried value is to add products to it."""
    first: SSAValue = loop.body.block.args[slot + 1]
    last = first
    while (following := _next_sum(last)) is not None:
        last = following
    return last is not first and last.has_one_use() and terminator(loop.body.block).operands[slot] is last


def _is_finished(total: SSAValue) -> bool:
    """Whether no further product is added to `total` in its accumulator."""
    user = total.get_user_of_unique_use()
    if isinstance(user, scf.YieldOp) and isinstance(loop := user.parent_op(), scf.ForOp):
        return not _accumulates(loop, user.operands.index(total))
    return _next_sum(total) is None


def _sums(function: tt.FuncOp) -> Iterator[tuple[Operation, int, list[SSAValue]]]:
    """Each op that adds products to an operand, that operand's position, and the values of the sum."""
    for op in operations(function):
        if isinstance(op, tt.DotOp):
            yield op, 2, [op.result]
        elif isinstance(op, scf.ForOp):
            for slot in slots(op):
                if _accumulates(op, slot.index):
                    yield op, 3 + slot.index, slot.targets


def _keep_sums_in_accumulators(function: tt.FuncOp) -> None:
    """An accumulator cannot be loaded, so each starts from zero, and the vector core adds any other start."""
    accumulators: set[SSAValue] = set()
    for op, position, values in _sums(function):
        start, total = op.operands[position], values[-1]
        if not is_zero(start) and not (start in accumulators and _next_sum(start)):
            assert op.next_op is not None
            op.operands[position] = TileBuilder(op).constant(0, start.type)
            users = list(total.uses)
            corrected = TileBuilder(op.next_op).located(op).add(total, start)
            for use in users:
                use.operation.operands[use.index] = corrected
        accumulators.update(values)


def _is_plain_matrix(access: Operation) -> bool:
    """Whether the cube core's DMA can make the access."""
    view = view_of(access)
    if (
        len(view.shape) != 2
        or view.indices
        or view.masks
        or not all(map(is_zero_barring_overflow, view.lower))
    ):
        return False
    pitch, step = view.strides
    if (
        step != 1
        or (isinstance(pitch, int) and not view.shape[1] <= pitch <= pto.LARGEST_MATRIX_PITCH)
        or is_cast(access)
    ):
        return False
    return not needs_one_core(access) and (not isinstance(access, tts.ReadOp) or padding_of(access) == "zero")


def untransposed(value: SSAValue) -> SSAValue:
    """The cube core transposes an operand for free."""
    return value.owner.src if isinstance(value.owner, tt.TransOp) else value


def _suits_cube(function: tt.FuncOp) -> bool:
    cached = cached_reads(function)
    accumulators = {value for _, _, values in _sums(function) for value in values}

    def is_operand(value: SSAValue) -> bool:
        return isinstance(untransposed(value).owner, tts.ReadOp | ReceiveOp)

    def suits(op: Operation) -> bool:
        if is_flow(op):
            return all(is_single(slot.sources[0]) or slot.targets[0] in accumulators for slot in slots(op))
        if isinstance(op, tt.DotOp):
            return is_operand(op.a) and is_operand(op.b)
        if isinstance(op, tts.ReadOp) and is_single(op.result):
            return op in cached and not view_of(op).shape
        if isinstance(op, tts.WriteOp | tts.AtomicRMWOp):
            narrowing = op.value.owner
            total = narrowing.operands[0] if isinstance(narrowing, arith.TruncFOp) else op.value
            return (
                total in accumulators
                and total.has_one_use()
                and op.value.has_one_use()
                and _is_plain_matrix(op)
            )
        if isinstance(op, tts.ReadOp):
            return _is_plain_matrix(op)
        if isinstance(op, (*_SCALAR_OPS, tt.TransOp, arith.TruncFOp, SendOp, ReceiveOp)):
            return True
        return runs_on_scalar_unit(op) and is_single(op.results[0])

    return all(map(suits, operations(function)))


def _before_any_store(function: tt.FuncOp) -> set[Operation]:
    """The ops that run before any write to an argument. Only there may the cube core load on its own."""
    workspace = function.body.block.args[-1]
    early: set[Operation] = set()

    def stores(op: Operation) -> bool:
        return any(_writes(each) and roots_of(each) != {workspace} for each in op.walk())

    def visit(ops: list[Operation]) -> None:
        for op in ops:
            if stores(op):
                # A branch runs once. So does the start of a loop, but a load there may follow a store.
                if isinstance(op, scf.IfOp):
                    for region in op.regions:
                        visit(list(region.ops) if region.blocks else [])
                return
            early.update(op.walk())

    visit(list(function.body.block.ops))
    return early


def _divided(function: tt.FuncOp, loads_on_cube: bool) -> Parts | None:
    early = _before_any_store(function)
    senders: dict[Operation, Literal["cube", "vector"]] = {}

    def crossing(b: TileBuilder, value: SSAValue, sender: Literal["cube", "vector"]) -> SSAValue:
        pair = b.insert(SendOp(operands=[value])), b.insert(ReceiveOp(result_types=[value.type]))
        senders.update(dict.fromkeys(pair, sender))
        return pair[1].tensor

    def is_loaded_by_cube(read: object, dot: Operation) -> bool:
        if not (loads_on_cube and isinstance(read, tts.ReadOp) and dot in early and _is_plain_matrix(read)):
            return False
        return function.body.block.args[-1] not in roots_of(read)

    finished = [(op, values[-1]) for op, _, values in _sums(function) if _is_finished(values[-1])]
    for op, total in finished:
        assert op.next_op is not None
        users, received = list(total.uses), crossing(TileBuilder(op.next_op).located(op), total, "cube")
        for use in users:
            use.operation.operands[use.index] = received
    for op in operations(function):
        for position in (0, 1) if isinstance(op, tt.DotOp) else ():
            operand, b = op.operands[position], TileBuilder(op)
            if not is_loaded_by_cube((source := untransposed(operand)).owner, op):
                received = crossing(b, source, "vector")
                op.operands[position] = received if source is operand else b.transpose(received, (1, 0))

    def own(core: str) -> set[Operation]:
        return {op for op, sender in senders.items() if (sender == core) == isinstance(op, SendOp)}

    scalar_loads = {op for op in operations(function) if isinstance(op, tts.ReadOp) and is_single(op.result)}
    late_loads = scalar_loads - cached_reads(function)
    effects = {op for op in operations(function) if _has_effect(op)}
    cube = _without(function, (effects | late_loads) - own("cube"))
    if not _suits_cube(cube):
        return None
    second = _without(function, effects - own("vector"), sends_zeros=True)
    return Parts(_without(function, own("cube"), keeps_waiting=True), cube, second)


def _has_effect(op: Operation) -> bool:
    if isinstance(op, tts.ReadOp):
        return op.is_volatile
    return not (is_pure(op) or op.regions or op.next_op is None)


def _without(
    function: tt.FuncOp, dropped: set[Operation], sends_zeros: bool = False, keeps_waiting: bool = False
) -> tt.FuncOp:
    """A copy in which `dropped`, and all that served only them, are gone."""
    copy = function.clone()
    for op, original in zip(operations(copy), operations(function)):
        b = TileBuilder(op)
        if original in dropped:
            replace_op(op, *(b.make(_ElsewhereOp, [], type) for type in op.result_types))
        elif sends_zeros and isinstance(op, SendOp):
            op.operands[0] = b.constant(0, op.tensor.type)
    while True:
        remove_dead_code(copy)
        loops = [] if keeps_waiting else [op for op in operations(copy) if isinstance(op, scf.WhileOp)]
        idle = [
            op
            for op in loops
            if not any(map(_has_effect, operations(op))) and not any(r.uses for r in op.results)
        ]
        if not idle:
            return copy
        erase(idle[0])
