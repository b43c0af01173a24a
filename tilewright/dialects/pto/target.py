"""The chips, and what a module says about its chip, its entry and its cores."""

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from tilewright.dialects.pto.attributes import KeywordAttr
from tilewright.dialects.pto.types import BLOCK_BYTES

ARCHES = ("a3", "a5")
ARCH_ATTRIBUTE = "pto.target_arch"
ENTRY_ATTRIBUTE = "pto.entry"
KERNEL_KIND_ATTRIBUTE = "pto.kernel_kind"
# Without this mark, a function's pointer arguments are taken to point into different buffers.
MAY_ALIAS_ATTRIBUTE = "pto.may_alias"
# On a loop of the kernel's own, as opposed to one that stands for a single op. It may be double-buffered.
SOURCE_LOOP_ATTRIBUTE = "tilewright.source_loop"
# Another program of the grid starts at this op, or with each iteration of this loop. Programs run in any
# order, so one's accesses to global memory need not wait for another's.
PROGRAMS_ATTRIBUTE = "tilewright.programs"
# On a loop from zero in steps of one, whose iterations must overlap instruction by instruction.
FLATTENED_ATTRIBUTE = "tilewright.flattened"
# On a signal that matters only if arguments overlap. The vendor's CPU simulator, having none, goes without.
DEVICE_ONLY_ATTRIBUTE = "tilewright.device_only"
# On a split pipe of a3, whose last local slot has room only for the half that a vector core is brought.
HALF_SLOT_ATTRIBUTE = "tilewright.half_slot"
# On a pipe whose C++ is to show the load of each pop.
BY_DMA_ATTRIBUTE = "tilewright.by_dma"

# The hardware pipes of one core. Each works through its own instructions, in parallel with the others.
PIPES = ("PIPE_S", "PIPE_V", "PIPE_M", "PIPE_MTE1", "PIPE_MTE2", "PIPE_MTE3", "PIPE_FIX")

# The sizes of scaling memory are those that ptoas plans with, as its tests need more than the hardware has.
_KIB = {
    "a3": {"vec": 192, "mat": 512, "left": 64, "right": 64, "acc": 128, "bias": 1, "scaling": 192},
    "a5": {"vec": 248, "mat": 512, "left": 64, "right": 64, "acc": 256, "bias": 4, "scaling": 248},
}
# Some a3 instructions use the vector buffer from here upwards, unless they are given a scratch tile.
A3_SCRATCH_START = 184 << 10


def capacity(arch: str, space: str) -> int:
    """The bytes of an on-chip space that tiles may use."""
    return _KIB[arch][space] << 10


def alignment(space: str) -> int:
    return 512 if space in ("left", "right", "acc") else 32


def declared_arch(op: Operation) -> str | None:
    """The chip that the module around `op` names, if it names one."""
    module = op.get_toplevel_object()
    if not isinstance(module, Operation):
        return None
    if isinstance(arch := module.attributes.get(ARCH_ATTRIBUTE), StringAttr):
        return "a5" if arch.data.lower() == "a5" else "a3"
    if isinstance(device := module.attributes.get("pto.device-spec"), StringAttr):
        return "a5" if device.data.startswith(("Ascend950", "Ascend910_95")) else "a3"
    return None


def arch_of(op: Operation) -> str:
    return declared_arch(op) or "a3"


def core_kind(op: Operation) -> str | None:
    """Whether `op` is in cube or vector code. Unmarked code runs on every core."""
    current: Operation | None = op
    while current is not None:
        if current.name.startswith("pto.section."):
            return current.name.removeprefix("pto.section.")
        if isinstance(kind := current.attributes.get(KERNEL_KIND_ATTRIBUTE), KeywordAttr):
            return kind.data
        current = current.parent_op()
    return None


def defined_functions(module: ModuleOp) -> dict[str, FuncOp]:
    return {op.sym_name.data: op for op in module.ops if isinstance(op, FuncOp) and op.body.blocks}


def entry_functions(module: ModuleOp) -> list[FuncOp]:
    """The functions that a host can launch: those marked as entries, or the only one."""
    functions = list(defined_functions(module).values())
    return [
        f for f in functions if len(functions) == 1 or {ENTRY_ATTRIBUTE, "hacc.entry"} & f.attributes.keys()
    ]


def placement_fault(arch: str, space: str, address: int, size: int) -> str | None:
    """Why `size` bytes cannot lie at `address`."""
    if address < 0 or address % BLOCK_BYTES:
        return f"misaligned: its address, {address}, is not a whole number of {BLOCK_BYTES}-byte blocks"
    if (excess := address + size - capacity(arch, space)) > 0:
        return f"out of bounds: {size} bytes at {address} overflow {space} memory on {arch} by {excess} bytes"
    return None


def finishes_in_order(arch: str, pipe: str) -> bool:
    """Whether each instruction of a pipe sees the results of the one before it without a barrier."""
    return pipe == "PIPE_S" or (pipe, arch) == ("PIPE_V", "a5")
