"""The functions of the PTO module: an entry, and one for each kind of core if the kernel needs both."""

from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import IntegerAttr, MemRefType, ModuleOp, StringAttr, UnitAttr, i32, i64
from xdsl.ir import Attribute, Block, Region, SSAValue

from tilewright.analysis.flow import operations
from tilewright.dialects import pto, tt
from tilewright.lowering.pto import messages, reductions  # noqa: F401 (they register their rules)
from tilewright.lowering.pto.accesses import needs_one_core
from tilewright.lowering.pto.code import Code, Index
from tilewright.lowering.pto.contract import GRID_ARGUMENTS, SIGNAL_WORDS, Contract
from tilewright.lowering.pto.core import Core, scalar_type
from tilewright.lowering.pto.cube import Cube
from tilewright.lowering.pto.partition import cached_reads, partition
from tilewright.lowering.pto.pipes import PipeEnd, pipes_of
from tilewright.lowering.pto.prepare.workspace import WORD, Workspace
from tilewright.lowering.pto.vector import Vector
from tilewright.transforms.blockify.auto_blockify import SIZE_TAG

_Parameters = list[tuple[str | None, Attribute]]


def lower_kernel(kernel: tt.FuncOp, arch: str, workspace: Workspace, derived_from: Sequence[int]) -> ModuleOp:
    """`kernel` has been prepared, and its last argument is the block's share of `workspace`."""
    return _Module(kernel, arch, workspace, derived_from).build()


class _Module:
    def __init__(
        self, kernel: tt.FuncOp, arch: str, workspace: Workspace, derived_from: Sequence[int]
    ) -> None:
        self._kernel, self._arch, self._name = kernel, arch, kernel.sym_name.data
        is_serial = any(map(needs_one_core, operations(kernel)))
        self._parts = parts = partition(kernel)
        self._pipes = pipes_of(parts.cube, arch, workspace.reserve) if parts.cube else []
        self._words = workspace.words
        cores = "mixed" if parts.vector and parts.cube else "cube" if parts.cube else "vector"
        size = kernel.attributes.get(SIZE_TAG)
        self._parameters: _Parameters = [
            (each.name_hint, scalar_type(each.type)) for each in kernel.body.block.args[:-1]
        ]
        self._contract = Contract(
            cores,
            len(self._parameters) - len(derived_from),
            tuple(derived_from),
            size.value.data if isinstance(size, IntegerAttr) else 1,
            1 if is_serial else Contract.blocks_at_once(arch, cores),
            self._words * WORD.size,
        )
        self._parameters += [(name, i32) for name in GRID_ARGUMENTS]
        self._parameters += [("workspace", pto.PtrType(WORD))] * bool(self._words)

    def build(self) -> ModuleOp:
        if self._contract.cores == "mixed":
            functions = [self._for_core(core, f"{self._name}_{core}") for core in ("cube", "vector")]
            functions.append(self._caller(functions))
        else:
            functions = [self._for_core(self._contract.cores, self._name)]
        functions[-1].attributes |= {pto.ENTRY_ATTRIBUTE: UnitAttr(), pto.MAY_ALIAS_ATTRIBUTE: UnitAttr()}
        self._contract.attach(functions[-1])
        return ModuleOp([*functions], {pto.ARCH_ATTRIBUTE: StringAttr(self._arch)})

    def _open(self, name: str, parameters: _Parameters) -> tuple[func.FuncOp, Code]:
        body = Block(arg_types=[type for _, type in parameters])
        for argument, (hint, _) in zip(body.args, parameters):
            argument.name_hint = hint
        function = func.FuncOp(name, (body.arg_types, ()), Region(body))
        function.location = self._kernel.location
        return function, Code(body, self._kernel, self._arch)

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
            pipe.direction: pipe.open(code, core, receivers[pipe.direction], share) for pipe in self._pipes
        }
        count = len(self._kernel.body.block.args) - 1
        arguments, grid = [*function.args[:count], share], function.args[count:][: len(GRID_ARGUMENTS)]

        def run(part: tt.FuncOp | None) -> None:
            if part is not None:
                self._run_programs(self._core(code, part, arguments, ends), part, grid)

        if core == "cube" or not self._pipes:
            run(getattr(self._parts, core))
        else:
            is_first = code.compare(code.index(code.value(pto.GetSubBlockIdxOp())), "eq", 0)
            second = self._parts.second_vector if self._arch == "a3" else None
            code.branch(is_first, lambda: run(self._parts.vector), lambda: run(second))
        code.emit(func.ReturnOp())
        return function

    def _core(
        self, code: Code, part: tt.FuncOp, arguments: Sequence[SSAValue | None], ends: dict[int, PipeEnd]
    ) -> Core:
        given: dict[SSAValue, SSAValue] = {
            old: new for old, new in zip(part.body.block.args, arguments) if new
        }
        core = Cube(code, given) if part is self._parts.cube else Vector(code, given, cached_reads(part))
        core.pipes = ends
        return core

    def _run_programs(self, core: Core, part: tt.FuncOp, grid: Sequence[SSAValue]) -> None:
        """Programs are numbered with z fastest, and the blocks take their groups in turn."""
        code, size = core.code, self._contract.group_size
        x, y, z = map(code.index, grid)
        plane = code.mul(y, z)
        total, block = code.mul(x, plane), code.index(code.value(pto.GetBlockIdxOp()))
        step: Index = size
        if self._contract.most_blocks == 1:
            first = code.mul(block, total)
        else:
            first, step = code.mul(block, size), code.mul(code.index(code.value(pto.GetBlockNumOp())), size)
        with code.loop(first, total, step) as number:
            ids = code.div(number, plane), code.rem(code.div(number, z), y), code.rem(number, z)
            core.program, core.grid = [code.cast(each, i32) for each in ids], list(grid)
            core.run(part.body.block)
