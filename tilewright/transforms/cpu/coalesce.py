"""Merging the axes of a loop that go through memory as one."""

from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from tilewright.dialects import cpu
from tilewright.dialects.cpu.syntax import array
from tilewright.rewriting import TileBuilder, apply_patterns, rewrites
from tilewright.transforms.cpu.kernel_pass import KernelPass


def _strides_of(index: SSAValue) -> dict[cpu.AccessOp, int] | None:
    """The stride of `index` in each access, if it is used for nothing else."""
    strides = {}
    for use in index.uses:
        access = use.operation
        if (
            not isinstance(access, cpu.AccessOp)
            or not 1 <= use.index <= len(access.terms)
            or access in strides
        ):
            return None
        strides[access] = access.terms[use.index - 1][1]
    return strides


def _merge(loop: cpu.LoopOp, axis: int) -> bool:
    """Merge `axis` into the next, if that can be done."""
    shape = list(loop.shape)
    upper = loop.upper
    outer, inner = loop.indices[axis : axis + 2]
    outer_strides = _strides_of(outer)
    inner_strides = _strides_of(inner)
    if inner_strides is None or upper[axis : axis + 2] != shape[axis : axis + 2]:
        return False
    if outer_strides != {access: stride * shape[axis + 1] for access, stride in inner_strides.items()}:
        return False
    for access in inner_strides:
        access.redirect([term for term in access.terms if term[0] is not outer], access.masks)
    loop.block.erase_arg(outer)
    shape[axis : axis + 2] = upper[axis : axis + 2] = [shape[axis] * shape[axis + 1]]
    loop.properties["shape"] = array(shape)
    loop.set_upper(upper)
    return True


@rewrites(cpu.LoopOp)
def _coalesce(b: TileBuilder, loop: cpu.LoopOp) -> Operation | None:
    if "lanes" in loop.properties:
        return None
    keeps_rows = any(isinstance(op, cpu.ReduceOp | cpu.ScanOp) for op in loop.block.ops)
    merged = [_merge(loop, axis) for axis in reversed(range(len(loop.shape) - 1 - keeps_rows))]
    return loop if any(merged) else None


@dataclass(frozen=True)
class CoalesceLoopsPass(KernelPass):
    """Make one axis of two, where each access goes from the end of a row to the start of the next.

    cpu.loop (%i < 64, %j < 4) do {      ->     cpu.loop (%j < 256) do {
      cpu.get %t[%i * 4, %j]                      cpu.get %t[%j]
    """

    name = "cpu-coalesce-loops"

    def run_on(self, function: Operation) -> None:
        apply_patterns(function, _coalesce)
