"""The functions of the PTO module: an entry, and one for each kind of core if the kernel needs both."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import MemRefType, ModuleOp, StringAttr, UnitAttr, i32, i64
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass

from tilewright.analysis.ascend.accesses import needs_one_core
from tilewright.analysis.ascend.contract import GRID_ARGUMENTS, HOST_ATTRIBUTE, SIGNAL_WORDS, Contract
from tilewright.analysis.ascend.kernels import functions_by_core
from tilewright.analysis.ascend.layout import WORD
from tilewright.analysis.flow import operations
from tilewright.dialects import ascend, pto, tt, tts
from tilewright.dialects.tts.index_lists import Index
from tilewright.lowering.pto import accesses, cube, messages, reductions
from tilewright.lowering.pto.function_lowering import FunctionLowering, scalar_type
from tilewright.lowering.pto.pipes import PipeEnd, open_pipe
from tilewright.lowering.pto.pto_builder import PTOBuilder
from tilewright.lowering.pto.vector import Rule, VectorLowering

_Parameters = list[tuple[str | None, Attribute]]

_GRID_LOOP_NAMES = "block", "programs", "program", "id_x", "id_y", "id_z"

# The ops on the vector core that neither compute element by element nor move elements.
_VECTOR_RULES: dict[type[Operation], Rule] = {
    tts.ReadOp: accesses.lower_read,
    tts.WriteOp: accesses.lower_write,
    tts.AtomicRMWOp: accesses.lower_atomic,
    tts.AtomicCASOp: accesses.lower_atomic,
    tt.ReduceOp: reductions.lower_reduce,
    tt.HistogramOp: reductions.lower_histogram,
    tt.PrintOp: messages.lower_print,
    tt.AssertOp: messages.lower_assert,
    ascend.PadOp: accesses.lower_pad,
    ascend.VectorCoreOp: cube.lower_vector_core,
    ascend.MeetOp: cube.lower_meet,
    ascend.SendOp: cube.lower_send,
    ascend.ReceiveOp: cube.lower_receive,
}


class _ModuleLowering:
    def __init__(self, module: ModuleOp) -> None:
        self._arch = pto.arch_of(module)
        self._parts = functions_by_core(module)
        self._contract = Contract.of(module)
        core, self._kernel = next(iter(self._parts.items()))
        name = self._kernel.sym_name.data
        self._name = name.removesuffix(f"_{core}") if self._contract.cores == "mixed" else name
        pipes = {way: ascend.recorded(module, name, ascend.Pipe) for way, name in ascend.PIPES.items()}
        self._pipes = {direction: pipe for direction, pipe in pipes.items() if pipe}
        self._words = self._contract.workspace_bytes // WORD.size
        self._argument_count = self._contract.kernel_arguments + len(self._contract.derived_from)
        arguments = self._kernel.body.block.args[: self._argument_count]
        self._parameters: _Parameters = [(each.name_hint, scalar_type(each.type)) for each in arguments]
        self._parameters += [(name, i32) for name in GRID_ARGUMENTS]
        self._parameters += [("workspace", pto.PtrType(WORD))] * bool(self._words)

    def functions(self) -> list[func.FuncOp]:
        if self._contract.cores == "mixed":
            functions = [self._for_core(core, f"{self._name}_{core}") for core in ("cube", "vector")]
            functions.append(self._caller(functions))
        else:
            functions = [self._for_core(self._contract.cores, self._name)]
        functions[-1].attributes |= {pto.ENTRY_ATTRIBUTE: UnitAttr(), pto.MAY_ALIAS_ATTRIBUTE: UnitAttr()}
        ascend.record(functions[-1], HOST_ATTRIBUTE, self._contract)
        return functions

    def _open(self, name: str, parameters: _Parameters) -> tuple[func.FuncOp, PTOBuilder]:
        body = Block(arg_types=[type for _, type in parameters])
        for argument, (hint, _) in zip(body.args, parameters):
            argument.name_hint = hint
        function = func.FuncOp(name, (body.arg_types, ()), Region(body))
        function.location = self._kernel.location
        return function, PTOBuilder(body, self._kernel, self._arch)

    def _caller(self, callees: Sequence[func.FuncOp]) -> func.FuncOp:
        signals: _Parameters = [("ffts", MemRefType(i64, [SIGNAL_WORDS]))] * (self._arch == "a3")
        function, code = self._open(self._name, self._parameters + signals)
        if signals:
            code.emit(pto.SetFFTsOp(function.args[-1]))
        for callee in callees:
            code.emit(func.CallOp(callee.sym_name.data, function.args[: len(self._parameters)], []))
        code.emit(func.ReturnOp())
        return function

    def _for_core(self, core: str, name: str) -> func.FuncOp:
        function, code = self._open(name, self._parameters)
        function.attributes[pto.KERNEL_KIND_ATTRIBUTE] = pto.KernelKindAttr(core)
        share = None
        if self._words:
            start = code.mul(code.index(code.value(pto.GetBlockIdxOp())), self._words)
            share = code.value(pto.AddPtrOp(function.args[-1], code.index(start)))
        receivers = {pto.CUBE_TO_VECTOR: f"{self._name}_vector", pto.VECTOR_TO_CUBE: f"{self._name}_cube"}
        ends = {
            direction: open_pipe(
                code, direction, pipe, core, receivers[direction], share, "second_vector" in self._parts
            )
            for direction, pipe in self._pipes.items()
        }
        count = self._argument_count
        arguments = [*function.args[:count], share]
        grid = function.args[count:][: len(GRID_ARGUMENTS)]

        def run(part: tt.FuncOp | None) -> None:
            if part is not None:
                self._run_programs(self._core(code, part, arguments, ends), part, grid)

        if core == "cube" or not self._pipes or ascend.SHARED in self._parts["vector"].attributes:
            run(self._parts[core])
        else:
            is_first = code.compare(code.index(code.value(pto.GetSubBlockIdxOp())), "eq", 0)
            second = self._parts.get("second_vector")
            code.branch(is_first, lambda: run(self._parts["vector"]), lambda: run(second))
        code.emit(func.ReturnOp())
        return function

    def _core(
        self,
        code: PTOBuilder,
        part: tt.FuncOp,
        arguments: Sequence[SSAValue | None],
        ends: dict[int, PipeEnd],
    ) -> FunctionLowering:
        given: dict[SSAValue, SSAValue] = {
            old: new for old, new in zip(part.body.block.args, arguments) if new
        }
        is_cube = part is self._parts.get("cube")
        core = cube.CubeLowering(code, given) if is_cube else VectorLowering(code, given, _VECTOR_RULES)
        core.pipes = ends
        return core

    def _run_programs(self, core: FunctionLowering, part: tt.FuncOp, grid: Sequence[SSAValue]) -> None:
        """Programs are numbered with z fastest, and the blocks take their groups in turn."""
        code = core.code
        batch = ascend.batch_size(part)
        size = self._contract.group_size // batch
        x, y, z = map(code.index, grid)
        plane = code.mul(y, z)
        total = code.mul(code.div(code.add(x, batch - 1), batch), plane)
        block = code.index(code.value(pto.GetBlockIdxOp()))
        step: Index = size
        if self._contract.most_blocks == 1:
            first = code.mul(block, total)
        else:
            first = code.mul(block, size)
            step = code.mul(code.index(code.value(pto.GetBlockNumOp())), size)
        with code.loop(first, total, step, marks=self._marks_of_grid_loop()) as number:
            ids = (
                code.mul(code.div(number, plane), batch),
                code.rem(code.div(number, z), y),
                code.rem(number, z),
            )
            core.program = [code.cast(each, i32) for each in ids]
            for value, name in zip((block, total, number, *core.program), _GRID_LOOP_NAMES):
                if isinstance(value, SSAValue):
                    value.name_hint = name
            core.grid = list(grid)
            core.run(part.body.block)

    def _marks_of_grid_loop(self) -> list[str]:
        """Programs that neither meet through atomics nor share the workspace may overlap."""
        ops = [op for part in self._parts.values() for op in operations(part)]
        if ascend.workspace_of(self._kernel) or any(
            isinstance(op, tts.AtomicRMWOp) or needs_one_core(op) for op in ops
        ):
            return []
        return [pto.PROGRAMS_ATTRIBUTE, *[pto.SOURCE_LOOP_ATTRIBUTE] * (self._contract.cores != "mixed")]


@dataclass(frozen=True)
class AscendToPTOPass(ModulePass):
    """Write each core's function in `pto`, in a loop over the block's programs. Tensors become tiles.

    The tiles have no addresses yet, and there are no flags.

    ```mlir
    %a = tts.read %view : !tts.view<tensor<64xf32>>
    %b = arith.addf %a, %a : tensor<64xf32>
    // becomes
    %a = pto.alloc_tile : !pto.tile_buf<vec, 1x64xf32>
    pto.tload ins(%part) outs(%a)
    %b = pto.alloc_tile : !pto.tile_buf<vec, 1x64xf32>
    pto.tadd ins(%a, %a) outs(%b)
    ```
    """

    name = "ascend-to-pto"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        functions = _ModuleLowering(op).functions()
        op.attributes = {pto.ARCH_ATTRIBUTE: StringAttr(pto.arch_of(op))}
        op.body.detach_block(0)
        op.body.add_block(Block(functions))
