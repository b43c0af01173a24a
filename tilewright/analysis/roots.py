"""Following pointers back to where they enter a kernel."""

from collections import defaultdict
from collections.abc import Iterator

from xdsl.dialects import cf
from xdsl.ir import Operation, SSAValue
from xdsl.traits import IsTerminator, SymbolTable

from tilewright.analysis.flow import is_flow, operands_behind, operations, slot_of, slots, traced
from tilewright.analysis.origins import is_pointer
from tilewright.dialects import tt

_LOADS = {"tt.load", "tt.descriptor_load", "tt.descriptor_gather", "tts.load", "tts.gather", "tts.read"}
_LOADS |= {"tt.atomic_load", "tt.atomic_poll"}
_WRITES = {"tt.store", "tt.descriptor_store", "tt.descriptor_scatter", "tt.descriptor_reduce"}
_WRITES |= {"tt.atomic_rmw", "tt.atomic_cas", "tts.atomic_rmw", "tts.atomic_cas"}
_WRITES |= {"tt.atomic_store", "tts.store", "tts.scatter", "tts.write"}


def _earlier_pointers(pointer: SSAValue) -> list[SSAValue]:
    slot = slot_of(pointer)
    return [value for value in (slot.sources if slot else operands_behind(pointer)) if is_pointer(value.type)]


def pointer_roots(pointer: SSAValue) -> set[SSAValue]:
    """The pointers that `pointer` may be made from, and that are made from no other, such as arguments."""
    return {value for value in traced([pointer], _earlier_pointers) if not _earlier_pointers(value)}


def written_through(root: Operation) -> set[SSAValue]:
    """Every value that the address of some write may be made from, other than by way of memory.

    Unlike `pointer_roots`, this also follows integers, calls and `cf` branches.
    """
    ops = operations(root)
    sources: dict[SSAValue, list[SSAValue]] = defaultdict(list)
    for op in ops:
        for source, target in _flows(op):
            sources[target].append(source)
    return traced((op.operands[0] for op in ops if op.name in _WRITES), sources.__getitem__)


def _flows(op: Operation) -> Iterator[tuple[SSAValue, SSAValue]]:
    """Each value that `op` passes on or computes with, and where it goes."""
    parent = op.parent_op()
    if isinstance(op, tt.CallOp):
        callee = SymbolTable.lookup_symbol(op, op.callee)
        if isinstance(callee, tt.FuncOp) and callee.body.blocks:
            yield from zip(op.operands, callee.body.blocks[0].args)
            for exit in callee.walk():
                if isinstance(exit, tt.ReturnOp):
                    yield from zip(exit.operands, op.results)
    elif isinstance(op, cf.BranchOp):
        yield from zip(op.operands, op.successor.args)
    elif isinstance(op, cf.ConditionalBranchOp):
        yield from zip(op.operands[1:], (*op.then_block.args, *op.else_block.args))
    elif is_flow(op):
        yield from (
            (source, target) for slot in slots(op) for source in slot.sources for target in slot.targets
        )
    elif parent and op.has_trait(IsTerminator):
        yield from zip(op.operands, parent.results)
    elif op.name not in _LOADS | _WRITES:
        yield from ((operand, result) for operand in op.operands for result in op.results)
