"""Debug scopes, without which LLVM drops the locations of a function's ops."""

from dataclasses import dataclass
from pathlib import PurePath

from xdsl.context import Context
from xdsl.dialects.builtin import ArrayAttr, FusedLoc, ModuleOp, StringAttr, UnregisteredAttr
from xdsl.passes import ModulePass

from tilewright.errors import Position
from tilewright.lowering.linalg.functions import functions_in
from tilewright.syntax.diagnostics import source_position

_SUBPROGRAM = "llvm.di_subprogram"


def _subprogram(name: StringAttr, position: Position, number: int) -> UnregisteredAttr:
    """xDSL has no debug attributes, so this one is text. `number` keeps its distinct parts distinct."""
    path = PurePath(position.file)
    file = f"#llvm.di_file<{StringAttr(path.name)} in {StringAttr(str(path.parent))}>"
    unit = (
        f"#llvm.di_compile_unit<id = distinct[{2 * number}]<>, sourceLanguage = DW_LANG_C, file = {file}, "
        'producer = "Tilewright", isOptimized = true, emissionKind = LineTablesOnly>'
    )
    text = (
        f"id = distinct[{2 * number + 1}]<>, compileUnit = {unit}, scope = {file}, name = {name}, "
        f"linkageName = {name}, file = {file}, line = {position.line}, scopeLine = {position.line}, "
        'subprogramFlags = "Definition|Optimized", '
        "type = #llvm.di_subroutine_type<callingConvention = DW_CC_normal>"
    )
    return UnregisteredAttr.with_name_and_type(_SUBPROGRAM, False)(_SUBPROGRAM, False, False, text)


@dataclass(frozen=True)
class AddDebugInfoPass(ModulePass):
    """Attach an LLVM debug scope to each function's location. It is printed with --mlir-print-debuginfo.

    ```mlir
    func.func @kernel() { ... } loc("kernel.py":3:0)
    // becomes
    func.func @kernel() { ... } loc(fused<#llvm.di_subprogram<name = "kernel", ...>>["kernel.py":3:0])
    ```
    """

    name = "add-llvm-debug-info"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for number, function in enumerate(functions_in(op)):
            if function.body.blocks and (position := source_position(function)) is not None:
                function.location = FusedLoc(
                    ArrayAttr([function.location]), _subprogram(function.sym_name, position, number)
                )
