"""Settle which chip a module is for, and refuse what that chip cannot run."""

from dataclasses import dataclass
from typing import Literal, get_args

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from tilewright.analysis.pto.origins import callees_first
from tilewright.dialects import pto
from tilewright.errors import CompileError
from tilewright.syntax.diagnostics import error_at

Level = Literal["level1", "level2", "level3"]
LEVELS = get_args(Level)
# a2 runs the code of a3.
_SPELLINGS = ("a2", "a2a3", *pto.ARCHES)


def refuse_faults(op: Operation, arch: str) -> None:
    if isinstance(op, pto.Instruction) and (fault := op.fault(arch)):
        raise error_at(op, fault)


@dataclass(frozen=True)
class SelectTargetPass(ModulePass):
    """Record the chip in the module, and hold every op to its rules. By default, the module's own, or a3.

    ```mlir
    module { ... }
    // becomes
    module attributes {pto.target_arch = "a3"} { ... }
    ```
    """

    name = "pto-select-target"

    arch: str | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        stated = op.attributes.get(pto.ARCH_ATTRIBUTE)
        if stated and not self.arch and str(stated).strip('"').lower() not in _SPELLINGS:
            raise error_at(op, f"is for the chip {stated}, which is none of {', '.join(_SPELLINGS)}")
        arch = self.arch or pto.arch_of(op)
        if arch not in pto.ARCHES:
            raise CompileError(f"the architecture must be {' or '.join(pto.ARCHES)}, not '{arch}'")
        op.attributes[pto.ARCH_ATTRIBUTE] = StringAttr(arch)
        for top in op.ops:
            if not isinstance(top, func.FuncOp):
                raise error_at(top, "cannot stand outside a function in PTO")
        for function in callees_first(op):
            for result in function.function_type.outputs:
                if pto.space_of(result) and not isinstance(result, pto.PtrType):
                    raise error_at(function, f"can return scalars and pointers only, not {result}")
            for inner in function.walk():
                refuse_faults(inner, arch)


@dataclass(frozen=True)
class CheckLevelPass(ModulePass):
    """Hold a module to a level of `ptoas`: at level3 it gives every address itself, and below that none.

    ```mlir
    %a = pto.alloc_tile : !pto.tile_buf<vec, 1x64xf32>
    // error, at level3: 'pto.alloc_tile' needs an addr at level3
    ```
    """

    name = "pto-check-level"

    level: Level = "level2"
    insert_sync: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        explicit = self.level == "level3"
        for inner in op.walk():
            if isinstance(inner, pto.AllocTileOp) and explicit != (inner.addr is not None):
                raise error_at(
                    inner, "needs an addr at level3" if explicit else "takes an addr only at level3"
                )
            if isinstance(inner, pto.TAssignOp) and (not explicit or self.insert_sync):
                raise error_at(inner, "needs level3, and flags placed by hand")


@dataclass(frozen=True)
class CheckAddressesPass(ModulePass):
    """Refuse constant tile addresses that are misaligned or past the end of their memory.

    ```mlir
    %a = pto.alloc_tile addr = %c16 : !pto.tile_buf<vec, 1x64xf32>
    // error: 'pto.alloc_tile' is misaligned: its address, 16, is not a whole number of 32-byte blocks
    ```
    """

    name = "pto-check-addresses"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        arch = pto.arch_of(op)
        for inner in op.walk():
            if not isinstance(inner, pto.AllocTileOp | pto.PointerCastOp | pto.TAssignOp) or not inner.addr:
                continue
            tile = pto.tile_of(inner.result)
            address = pto.constant_of(inner.addr)
            if address is not None and (fault := pto.placement_fault(arch, tile.space, address, tile.size)):
                raise error_at(inner, f"is {fault}")
