"""The pass from the structured level to `pto`, which splits tiles until memory planning finds room."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import AnyFloat, IntegerType, ModuleOp, f64
from xdsl.passes import ModulePass

from tilewright.analysis.flow import operations, terminator
from tilewright.dialects import pto, tt, tts
from tilewright.dialects.shapes import element_of, shape_of
from tilewright.dtypes import DTYPES
from tilewright.errors import CompileError
from tilewright.lowering.pto.double_buffer import double_buffer, take_loops
from tilewright.lowering.pto.functions import lower_kernel
from tilewright.lowering.pto.layout import words_in
from tilewright.lowering.pto.prepare.addresses import remove_addresses
from tilewright.lowering.pto.prepare.combining import expand_combiners
from tilewright.lowering.pto.prepare.simplify import simplify
from tilewright.lowering.pto.prepare.split import split_tiles
from tilewright.lowering.pto.prepare.views import prepare_accesses
from tilewright.lowering.pto.prepare.workspace import WORD, Workspace
from tilewright.syntax.diagnostics import error_at, source_position
from tilewright.transforms.cleanup import clean_up
from tilewright.transforms.pointers.addresses import ACCESSES as POINTER_ACCESSES
from tilewright.transforms.pto.plan_memory import PlanMemoryPass

# In words: no memory on the chip holds a larger tile, and smaller ones are not worth an instruction.
_LARGEST_TILE, _SMALLEST_CHUNK = 1 << 15, 1 << 8


@dataclass(frozen=True)
class StructuredToPTOPass(ModulePass):
    """Replace the module's kernel by `pto` functions that fit, and have no addresses or flags yet."""

    name = "tts-to-pto"

    arch: str = "a3"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.arch not in pto.ARCHES:
            raise CompileError(f"the chip must be one of {', '.join(pto.ARCHES)}, not {self.arch}")
        kernel = _kernel_of(op)
        simplify(kernel)
        clean_up(kernel)
        _refuse_unfit_types(kernel)
        lowered = self._fitted(kernel, remove_addresses(kernel))
        op.body.detach_block(0)
        lowered.body.move_blocks(op.body)
        op.attributes = lowered.attributes

    def _fitted(self, kernel: tt.FuncOp, derived_from: Sequence[int]) -> ModuleOp:
        largest = max((words_in(type) for op in operations(kernel) for type in op.result_types), default=0)
        limit = min(largest, _LARGEST_TILE)
        while True:
            module = self._lowered(kernel.clone(), limit if limit < largest else None, derived_from)
            loops = take_loops(module)
            if (overflow := _overflow(module)) is None:
                break
            if (limit := limit // 2) < _SMALLEST_CHUNK:
                raise overflow
        return _double_buffered(module, loops)

    def _lowered(self, kernel: tt.FuncOp, limit: int | None, derived_from: Sequence[int]) -> ModuleOp:
        body = kernel.body.block
        workspace = Workspace(body.insert_arg(tt.PointerType(WORD), len(body.args)))
        if limit is not None:
            split_tiles(kernel, limit, workspace)
            clean_up(kernel)
        prepare_accesses(kernel)
        expand_combiners(kernel)
        clean_up(kernel)
        module = lower_kernel(kernel, self.arch, workspace, derived_from)
        clean_up(module)
        return module


def _overflow(module: ModuleOp) -> CompileError | None:
    try:
        PlanMemoryPass().apply(Context(), module.clone())
    except CompileError as error:
        return error
    return None


def _double_buffered(module: ModuleOp, loops: list[int]) -> ModuleOp:
    """All `loops` if there is room, or else the first half of them, and so on."""
    while loops:
        double_buffer(doubled := module.clone(), loops)
        if _overflow(doubled) is None:
            return doubled
        loops = loops[: len(loops) // 2]
    return module


def _kernel_of(module: ModuleOp) -> tt.FuncOp:
    kernels = [op for op in module.walk() if isinstance(op, tt.FuncOp) and op.is_public and op.body.blocks]
    if not kernels:
        raise CompileError("the module has no public tt.func to compile")
    if len(kernels) > 1:
        raise error_at(kernels[1], "is a second kernel: compile each for Ascend from a module of its own")
    _require_structured(kernels[0])
    if (end := terminator(kernels[0].body.block)).operands:
        raise error_at(end, "returns values, which a kernel cannot")
    return kernels[0]


def _require_structured(kernel: tt.FuncOp) -> None:
    for op in operations(kernel):
        if op.successors or isinstance(op, (*POINTER_ACCESSES, tt.CallOp)):
            raise error_at(op, "is above the structured level: run the earlier passes of the Ascend pipeline")


def _refuse_unfit_types(kernel: tt.FuncOp) -> None:
    arguments = kernel.body.block.args
    if tensor := next((each for each in arguments if shape_of(each.type)), None):
        raise error_at(kernel, f"takes a {tensor.type}, which a host cannot pass")
    # A constant has lost its place in the source, so its user's is given. That op may be one that we made.
    users = [(op, op.operands) for op in operations(kernel) if not isinstance(op, tts.ViewOp)]
    for op, values in (*users, (kernel, arguments)):
        if any(element_of(value.type) in (f64, tt.PointerType(f64)) for value in values):
            raise CompileError("this needs f64, which no unit of an Ascend core has", source_position(op))
        for type in (value.type for value in values):
            element = element_of(type.tile if isinstance(type, tts.ViewType) else type)
            is_data = isinstance(element, AnyFloat | IntegerType | tt.PointerType)
            while isinstance(element, tt.PointerType):
                element = element.pointee
            if is_data and str(element) not in DTYPES:
                raise CompileError(f"{element} is not supported on Ascend", source_position(op))
