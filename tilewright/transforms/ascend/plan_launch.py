"""Deciding what a launch needs: its blocks, the pipes between their cores, and their workspace."""

from dataclasses import dataclass
from math import prod

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerAttr, ModuleOp
from xdsl.passes import ModulePass

from tilewright.analysis.ascend.accesses import needs_one_core
from tilewright.analysis.ascend.contract import HOST_ATTRIBUTE, Contract
from tilewright.analysis.ascend.kernels import functions_by_core
from tilewright.analysis.ascend.layout import WORD, workspace_words
from tilewright.analysis.flow import operations
from tilewright.dialects import ascend, pto, tt
from tilewright.dialects.shapes import element_of, shape_of
from tilewright.transforms.blockify.auto_blockify import SIZE_TAG

_SLOTS = 4


def _largest_transfer(cube: tt.FuncOp, direction: int) -> int:
    """In bytes."""
    kind = ascend.SendOp if direction == pto.CUBE_TO_VECTOR else ascend.ReceiveOp
    types = [op.tensor.type for op in operations(cube) if isinstance(op, kind)]
    return max((prod(shape_of(type)) * pto.byte_width(element_of(type)) for type in types), default=0)


def _plan_pipes(module: ModuleOp, cube: tt.FuncOp, words: int, is_shared: bool) -> int:
    """`words` of the workspace are taken. Gives how many are, with the slots of the pipes."""
    is_a3 = pto.arch_of(module) == "a3"
    for direction, name in ascend.PIPES.items():
        if size := _largest_transfer(cube, direction):
            # On a3 both vector cores push, and would write over each other unless each had half of a slot.
            is_halved = is_a3 and direction == pto.VECTOR_TO_CUBE
            slot_size = 2 * size if is_halved and not is_shared else size
            split = pto.SPLIT_ROWS if is_halved or is_shared else pto.NO_SPLIT
            ascend.record(module, name, ascend.Pipe(_SLOTS, slot_size, split, words))
            words += workspace_words(_SLOTS * slot_size) if is_a3 else 0
    return words


@dataclass(frozen=True)
class PlanLaunchPass(ModulePass):
    """Record the pipes between the cores, and what the host must supply.

    A kernel whose programs meet through an atomic that the chip lacks gets one block.

    ```mlir
    module { tt.func public @k(%x: !tt.ptr<f32>) attributes {ascend.core = "vector"} {...} }
    // becomes
    module attributes {tilewright.host = {cores = "vector", most_blocks = 48, workspace_bytes = 0, ...}} {...}
    ```
    """

    name = "ascend-plan-launch"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        functions = functions_by_core(op)
        first = next(iter(functions.values()))
        cores = "mixed" if len(functions) > 1 else next(iter(functions))
        spills = ascend.recorded(first, ascend.WORKSPACE, ascend.WorkspaceSize)
        words = spills.words if spills else 0
        if "cube" in functions:
            words = _plan_pipes(
                op,
                functions["cube"],
                words,
                any(ascend.SHARED in each.attributes for each in functions.values()),
            )
        derived = ascend.recorded(op, ascend.DERIVED_ARGUMENTS, ascend.DerivedArguments)
        sources = derived.sources if derived else ()
        group_size = first.attributes.get(SIZE_TAG)
        is_serial = any(map(needs_one_core, operations(op)))
        contract = Contract(
            cores=cores,
            kernel_arguments=len(first.body.block.args) - len(sources) - bool(spills),
            derived_from=sources,
            group_size=group_size.value.data
            if isinstance(group_size, IntegerAttr)
            else ascend.batch_size(first),
            most_blocks=1 if is_serial else Contract.blocks_at_once(pto.arch_of(op), cores),
            workspace_bytes=words * WORD.size,
        )
        ascend.record(op, HOST_ATTRIBUTE, contract)
