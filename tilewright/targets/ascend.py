"""From Triton IR to `pto`, and on to C++ for an Ascend chip."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.analysis.ascend.contract import describe
from tilewright.dialects import ascend
from tilewright.errors import CompileError
from tilewright.limits import MAX_TILE_ELEMENTS
from tilewright.lowering.ascend_c import emit
from tilewright.lowering.pto.schedule import ChooseSchedulePass, choose_batch, scheduled_passes
from tilewright.passes.runner import run_passes
from tilewright.syntax.printer import print_module
from tilewright.targets.pto import pto_passes
from tilewright.targets.record import Options, Target
from tilewright.targets.structured import structured_passes, view_passes
from tilewright.transforms import numerics
from tilewright.transforms.ascend.addresses import RemoveAddressesPass
from tilewright.transforms.ascend.batching import batch_along_x, suits_batching
from tilewright.transforms.ascend.decompose import DecomposePass
from tilewright.transforms.ascend.dots import LegalizeDotsPass
from tilewright.transforms.ascend.floats import ComputeInHalfPass, SimplifySoftmaxPass
from tilewright.transforms.ascend.kernel import CheckTypesPass, SelectKernelPass
from tilewright.transforms.cleanup import CleanupPass
from tilewright.transforms.numerics.remainder import ExpandRemainderPass
from tilewright.transforms.pto.double_buffer import DoubleBufferPass

if TYPE_CHECKING:
    from tilewright.runtime.kernel import Engine
    from tilewright.runtime.signature import Signature

_CHIP_MATH = ("exp", "log", "absf", "floor", "ceil", "trunc", "round", "roundeven", "copysign")


def _fitting_passes(arch: str) -> list[ModulePass]:
    return [
        SelectKernelPass(arch),
        DecomposePass(),
        LegalizeDotsPass(),
        ComputeInHalfPass(),
        CleanupPass(),
        CheckTypesPass(),
        RemoveAddressesPass(),
    ]


def _numerics_passes() -> list[ModulePass]:
    return [
        numerics.ExpandLibdevicePass(),
        numerics.SafeIntegersPass(),
        numerics.WidenNarrowFloatsPass(),
        SimplifySoftmaxPass(),
        numerics.ExpandConversionsPass(keep=("f16", "bf16")),
        numerics.ExpandMathPass(keep=_CHIP_MATH),
        ExpandRemainderPass(),
    ]


def structured_to_pto_passes(arch: str = "a3") -> list[ModulePass]:
    return [*_fitting_passes(arch), ChooseSchedulePass(), *scheduled_passes(), DoubleBufferPass()]


def ascend_passes(arch: str = "a3", blockify: int = 1) -> list[ModulePass]:
    """The result is `pto` as people write it. `pto_passes` then plans its memory and inserts its sync."""
    structured = structured_passes(blockify, [BatchProgramsPass(arch)])
    return [*structured, *_numerics_passes(), *structured_to_pto_passes(arch)]


@dataclass(frozen=True)
class BatchProgramsPass(ModulePass):
    """Give each tile several programs that follow each other on x, if the time model finds that faster.

    It takes the kernels that read only the id on x and have no product. A `size` is used as it is given, and
    a module that has a schedule is not batched without one.

    ```mlir
    tt.func public @softmax(...) { ... tensor<1024xf32> ... }
    // becomes
    tt.func public @softmax(...) attributes {ascend.batch = 8 : i32} { ... tensor<8x1024xf32> ... }
    ```
    """

    name = "ascend-batch-programs"

    arch: str = "a3"
    size: int | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.size is not None and not 1 <= self.size <= MAX_TILE_ELEMENTS:
            raise CompileError(f"the size of a batch must be from 1 to {MAX_TILE_ELEMENTS}, not {self.size}")
        if not suits_batching(op):
            return
        size = self.size or 1
        if self.size is None and ascend.SCHEDULE not in op.attributes:
            size, schedule = choose_batch(
                op, [*view_passes(), *_numerics_passes(), *_fitting_passes(self.arch)]
            )
            if schedule:
                ascend.record(op, ascend.SCHEDULE, schedule)
        if size > 1:
            batch_along_x(op, size)


@dataclass(frozen=True)
class StructuredToPTOPass(ModulePass):
    """Replace the module's kernel by `pto` functions that fit, and have no addresses or flags yet.

    It is the pipeline from `ascend-select-kernel` to `pto-double-buffer`.

    ```mlir
    %sum = arith.addf %a, %b : tensor<64xf32>
    // becomes
    %sum = pto.alloc_tile : !pto.tile_buf<vec, 1x64xf32>
    pto.tadd ins(%a, %b) outs(%sum)
    ```
    """

    name = "tts-to-pto"

    arch: str = "a3"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        run_passes(op, structured_to_pto_passes(self.arch))


def _to_pto(options: Options) -> list[ModulePass]:
    return ascend_passes(options.arch or "a3", options.blockify)


def _to_planned_pto(options: Options) -> list[ModulePass]:
    return [*_to_pto(options), *pto_passes()]


def _pto_text(module: ModuleOp, options: Options) -> str:
    """Like the C++, it begins with what the host must supply."""
    return describe(module) + print_module(module)


def _cpp_text(module: ModuleOp, options: Options) -> str:
    return describe(module) + emit(module)


def _engine(module: ModuleOp, signature: Signature, options: Options) -> Engine:
    from tilewright.runtime.ascend_triton import Host

    return Host(signature, module)


PTO = Target("pto", _to_pto, _pto_text)
CPP = Target("cpp", _to_planned_pto, _cpp_text)
ASCEND = Target("ascend", _to_planned_pto, _pto_text, _engine)
