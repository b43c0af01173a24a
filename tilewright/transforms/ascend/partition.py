"""Dividing a kernel between the cube core and the vector cores.

Each core gets a copy of the kernel with its own side effects only, from which the dead code is removed.
Where a tensor passes from one core to the other, a send and a receive stand side by side, and each copy keeps
one of them. So all cores meet the transfers in the same order, and none can wait for ever.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.analysis.ascend.accesses import (
    before_any_store,
    cached_reads,
    is_cast,
    needs_one_core,
    padding_of,
    roots_of,
)
from tilewright.analysis.ascend.kernels import kernel_of
from tilewright.analysis.ascend.products import is_finished, is_in_accumulator, is_zero, sums_of, untransposed
from tilewright.analysis.ascend.signs import is_zero_barring_overflow
from tilewright.analysis.ascend.units import is_single, runs_on_scalar_unit
from tilewright.analysis.effects import is_pure
from tilewright.analysis.flow import is_flow, operations, slots
from tilewright.analysis.views import view_of
from tilewright.dialects import ascend, pto, tt, tts
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder, apply_patterns
from tilewright.rewriting.edits import erase, replace_op
from tilewright.syntax.diagnostics import error_at
from tilewright.transforms.ascend.dots import dot_on_vector_core
from tilewright.transforms.cleanup import remove_dead_code

_SCALAR_OPS = (
    *(arith.ConstantOp, tt.GetProgramIdOp, tt.GetNumProgramsOp, tt.AddPtrOp, tt.SplatOp, tt.UnsplatOp),
    *(tts.ViewOp, tt.ReturnOp),
)


_Parts = dict[str, tt.FuncOp]


def _partition(function: tt.FuncOp) -> _Parts:
    """The code of each core that has work."""
    if not any(isinstance(op, tt.DotOp) for op in operations(function)):
        return {"vector": function}
    if _suits_cube(function):
        return {"cube": function}
    for loads_on_cube in (True, False):
        if parts := _divided(function, loads_on_cube):
            return parts
    # What steers the products is computed from tensors, and the cube core cannot be told a scalar.
    apply_patterns(function, dot_on_vector_core)
    return {"vector": function}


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


def _suits_cube(function: tt.FuncOp) -> bool:
    cached = cached_reads(function)

    def is_operand(value: SSAValue) -> bool:
        return isinstance(untransposed(value).owner, tts.ReadOp | ascend.ReceiveOp)

    def suits(op: Operation) -> bool:
        if is_flow(op):
            return all(is_single(slot.sources[0]) or is_in_accumulator(slot.targets[0]) for slot in slots(op))
        if isinstance(op, tt.DotOp):
            return is_operand(op.a) and is_operand(op.b)
        if isinstance(op, tts.ReadOp) and is_single(op.result):
            return op in cached and not view_of(op).shape
        if isinstance(op, tts.WriteOp | tts.AtomicRMWOp):
            narrowing = op.value.owner
            total = narrowing.operands[0] if isinstance(narrowing, arith.TruncFOp) else op.value
            return (
                is_in_accumulator(total)
                and total.has_one_use()
                and op.value.has_one_use()
                and _is_plain_matrix(op)
            )
        if isinstance(op, tts.ReadOp):
            return _is_plain_matrix(op)
        if isinstance(op, (*_SCALAR_OPS, tt.TransOp, arith.TruncFOp, ascend.SendOp, ascend.ReceiveOp)):
            return True
        return runs_on_scalar_unit(op) and is_single(op.results[0])

    return all(map(suits, operations(function)))


def _add_crossings(function: tt.FuncOp, loads_on_cube: bool) -> dict[Operation, str]:
    """Put a send and a receive wherever a tensor changes core. Gives the core that runs each of them."""
    early = before_any_store(function)
    workspace = ascend.workspace_of(function)
    cores: dict[Operation, str] = {}

    def crossing(b: TileBuilder, value: SSAValue, sender: str, receiver: str) -> SSAValue:
        send = b.insert(ascend.SendOp(operands=[value]))
        receive = b.insert(ascend.ReceiveOp(result_types=[value.type]))
        cores.update({send: sender, receive: receiver})
        return receive.tensor

    def is_loaded_by_cube(read: object, dot: Operation) -> bool:
        if not (loads_on_cube and isinstance(read, tts.ReadOp) and dot in early and _is_plain_matrix(read)):
            return False
        return workspace not in roots_of(read)

    totals = [(op, each.values[-1]) for op in operations(function) for each in sums_of(op)]
    for op, total in [(op, total) for op, total in totals if is_finished(total)]:
        users = list(total.uses)
        received = crossing(TileBuilder(op).after(op), total, "cube", "vector")
        for use in users:
            use.operation.operands[use.index] = received
    for op in operations(function):
        for position in (0, 1) if isinstance(op, tt.DotOp) else ():
            b = TileBuilder(op)
            operand = op.operands[position]
            if not is_loaded_by_cube((source := untransposed(operand)).owner, op):
                received = crossing(b, source, "vector", "cube")
                op.operands[position] = received if source is operand else b.transpose(received, (1, 0))
    return cores


def _divided(kernel: tt.FuncOp, loads_on_cube: bool) -> _Parts | None:
    """None if the cube core cannot run its part. `kernel` is left as it is."""
    function = kernel.clone()
    cores = _add_crossings(function, loads_on_cube)

    def transfers_of(core: str) -> set[Operation]:
        return {op for op, own in cores.items() if own == core}

    scalar_loads = {op for op in operations(function) if isinstance(op, tts.ReadOp) and is_single(op.result)}
    late_loads = scalar_loads - cached_reads(function)
    effects = {op for op in operations(function) if _has_effect(op)}
    cube = _without(function, (effects | late_loads) - transfers_of("cube"))
    if not _suits_cube(cube):
        return None
    parts = {"cube": cube, "vector": _without(function, transfers_of("cube"), keeps_waiting=True)}
    if pto.arch_of(kernel) == "a3":
        # It computes nothing, but a3 demands that it takes part in each transfer.
        parts["second_vector"] = _without(function, effects - transfers_of("vector"), sends_zeros=True)
    return parts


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
            replace_op(op, *(b.make(ascend.ElsewhereOp, [], type) for type in op.result_types))
        elif sends_zeros and isinstance(op, ascend.SendOp):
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


@dataclass(frozen=True)
class PartitionPass(ModulePass):
    """Give the kernel to the cube core or the vector core, or divide it into a function for each.

    ```mlir
    %d = tt.dot %a, %b, %zeros
    %e = math.exp %d
    // becomes, in @kernel_cube
    %d = tt.dot %a, %b, %zeros
    ascend.send %d : tensor<16x16xf32>
    // and in @kernel_vector
    %d = ascend.receive : tensor<16x16xf32>
    %e = math.exp %d
    ```
    """

    name = "ascend-partition"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        kernel = kernel_of(op)
        for inner in operations(kernel):
            for position, _ in sums_of(inner):
                if not is_zero(start := inner.operands[position]) and not is_in_accumulator(start):
                    raise error_at(inner, "does not start from zero: run ascend-zero-accumulators first")
        parts = _partition(kernel)
        for core, part in parts.items():
            part.attributes[ascend.CORE] = StringAttr(core)
            if part is not kernel:
                part.sym_name = StringAttr(f"{kernel.sym_name.data}_{core}")
                TileBuilder(kernel).insert(part)
        if len(parts) > 1:
            erase(kernel)
