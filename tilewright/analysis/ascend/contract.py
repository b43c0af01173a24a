"""What the host must supply to a compiled kernel. It is kept as attributes of the entry function."""

from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument

from tilewright.dialects import ascend, pto
from tilewright.errors import CompileError

HOST_ATTRIBUTE = "tilewright.host"
GRID_ARGUMENTS = ("grid_x", "grid_y", "grid_z")
SIGNAL_WORDS = 256
# The blocks that the largest chip of each kind runs at once. Each cube core comes with two vector cores.
_CUBE_CORES = {"a3": 24, "a5": 32}
_CORES = {
    "vector": "one vector core",
    "cube": "one cube core",
    "mixed": "one cube core and its two vector cores",
}


class Contract(NamedTuple):
    cores: str
    """What a block is: "vector", "cube" or "mixed"."""
    kernel_arguments: int
    derived_from: tuple[int, ...]
    """For each further argument, the pointer whose address it has, as a number or with another type."""
    group_size: int
    """The programs that a block runs together."""
    most_blocks: int
    workspace_bytes: int
    """For each block."""

    @staticmethod
    def blocks_at_once(arch: str, cores: str) -> int:
        return _CUBE_CORES[arch] * (2 if cores == "vector" else 1)

    @staticmethod
    def of(module: ModuleOp) -> "Contract":
        """The module holds it until there is an entry function."""
        holders = (module, *pto.entry_functions(module))
        found = (ascend.recorded(holder, HOST_ATTRIBUTE, Contract) for holder in holders)
        if (contract := next(filter(None, found), None)) is None:
            raise CompileError("the module has no contract with its host: run ascend-plan-launch first")
        return contract

    def blocks(self, programs: int) -> int:
        return min(-(-programs // self.group_size), self.most_blocks)


def _name(argument: BlockArgument) -> str:
    return argument.name_hint or f"arg{argument.index}"


def alignment_of(derived: BlockArgument) -> int:
    """The bytes that the address in a derived argument is rounded down to a multiple of."""
    return pto.byte_width(derived.type.element_type) if isinstance(derived.type, pto.PtrType) else 1


def _derived_role(argument: BlockArgument, source: BlockArgument) -> str:
    size = alignment_of(argument)
    return f"the address in {_name(source)}" + f", rounded down to a multiple of {size}" * (size > 1)


def describe(module: ModuleOp) -> str:
    """The contract as comment lines, which C++ and MLIR write alike."""
    contract = Contract.of(module)
    entry = pto.entry_functions(module)[0]
    derived = zip(entry.args[contract.kernel_arguments :], contract.derived_from)
    extras = [_derived_role(argument, entry.args[source]) for argument, source in derived]
    extras += ["the size of Triton's grid on this axis"] * len(GRID_ARGUMENTS)
    extras += [f"{contract.workspace_bytes} bytes for each block, with any contents"] * bool(
        contract.workspace_bytes
    )
    extras += ["the address of the signal memory, from rtGetC2cCtrlAddr"]
    roles = ["as in the Triton kernel"] * contract.kernel_arguments + extras
    programs = " * ".join(GRID_ARGUMENTS)
    groups = programs if contract.group_size == 1 else f"ceil({programs} / {contract.group_size})"
    count = f"min({groups}, {contract.most_blocks}); any other count is right too"
    if contract.most_blocks == 1:
        count = "1, as programs meet through atomics that the chip lacks; further blocks would do nothing"
    workspace = f"{contract.workspace_bytes} bytes * blocks" if contract.workspace_bytes else "none"
    lines = [
        f"Compiled by Tilewright for Ascend {pto.arch_of(module)}. The host supplies:",
        f"  blocks: {count}",
        f"  each block: {_CORES[contract.cores]}",
        f"  workspace: {workspace}",
        "  arguments:",
        *(f"    {_name(each)}: {each.type}, {role}" for each, role in zip(entry.args, roles)),
    ]
    return "".join(f"// {line}\n" for line in lines)
