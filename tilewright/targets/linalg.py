"""From Triton IR to linalg, tensor and memref: as a whole, and under the names of triton-shared's stages."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.analysis.flow import blocks_of, operations
from tilewright.analysis.origins import is_pointer
from tilewright.lowering.linalg.booleans import BooleansToBytesPass
from tilewright.lowering.linalg.collapse import CollapseShapePass
from tilewright.lowering.linalg.externals import CallExternalsPass
from tilewright.lowering.linalg.fusion import FuseElementwisePass
from tilewright.lowering.linalg.passes import (
    CheckUpstreamPass,
    LowerComputePass,
    LowerFunctionsPass,
    LowerMemoryPass,
    UpdateInPlacePass,
)
from tilewright.passes.runner import run_passes
from tilewright.targets.record import Target
from tilewright.targets.structured import structured_passes
from tilewright.transforms.inline import InlinePass
from tilewright.transforms.numerics import (
    ExpandConversionsPass,
    ExpandLibdevicePass,
    SafeIntegersPass,
    WidenNarrowFloatsPass,
)
from tilewright.transforms.numerics.formats import FORMATS
from tilewright.transforms.structure_control_flow import StructureControlFlowPass


def _arithmetic_passes(
    *, keep_fp8: bool = False, keep_math: bool = False, fuse: bool = True
) -> list[ModulePass]:
    eight_bit_floats = [name for name in FORMATS if keep_fp8 and name.startswith("f8")]
    return [
        CallExternalsPass(),
        ExpandLibdevicePass(keep_math),
        SafeIntegersPass(),
        WidenNarrowFloatsPass(),
        ExpandConversionsPass(keep=("f16", "bf16", *eight_bit_floats)),
        *([FuseElementwisePass()] if fuse else []),
    ]


def _memory_passes() -> list[ModulePass]:
    return [LowerMemoryPass(), BooleansToBytesPass(), UpdateInPlacePass()]


def linalg_passes(blockify: int = 1, **options: bool) -> list[ModulePass]:
    """Afterwards the module holds upstream MLIR's dialects only. The options are for the arithmetic."""
    return [
        *structured_passes(blockify),
        *_arithmetic_passes(**options),
        LowerComputePass(),
        *_memory_passes(),
        LowerFunctionsPass(),
        CheckUpstreamPass(),
    ]


LINALG = Target("linalg", lambda options: linalg_passes(options.blockify))


@dataclass(frozen=True)
class TritonToLinalgPass(ModulePass):
    """Lower Triton IR all the way to linalg, tensor and memref.

    It runs the passes of the `tts` level, those of numerics, and then the stages from `tt-fuse-elementwise`
    to `tt-functions-to-func`.

    ```mlir
    tt.func @kernel(%p: !tt.ptr<f32>) {
      %x = tt.load %pointers : tensor<4x!tt.ptr<f32>>
      %y = math.exp %x : tensor<4xf32>
    // becomes
    func.func @kernel(%p: memref<*xf32>, %num_programs_x: i32, ...) {
      "memref.copy"(%window, %buffer) : ...
      %x = bufferization.to_tensor %buffer restrict writable : ...
      %y = linalg.generic {...} ins(%x : tensor<4xf32>) ...
    ```
    """

    name = "triton-to-linalg"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        run_passes(op, linalg_passes())


@dataclass(frozen=True)
class TritonToLinalgExperimentalPass(ModulePass):
    """The same as triton-to-linalg, with options."""

    name = "triton-to-linalg-experimental"

    enable_make_gather_scatter: bool = True
    enable_collapse_shape: bool = False
    keep_fp8: bool = False
    """Convert 8-bit floats with `arith.extf` and `arith.truncf`, and multiply them as they are."""
    keep_math: bool = False
    """Write every libdevice function that `math` has as that one op."""
    fuse_elementwise: bool = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        passes = linalg_passes(keep_fp8=self.keep_fp8, keep_math=self.keep_math, fuse=self.fuse_elementwise)
        run_passes(op, [*passes, *([CollapseShapePass()] if self.enable_collapse_shape else [])])


@dataclass(frozen=True)
class TritonArithToLinalgPass(ModulePass):
    """Lower everything but pointers and accesses.

    ```mlir
    %ids = tt.splat %id : i32 -> tensor<4xi32>
    tt.store %pointers, %ids : tensor<4x!tt.ptr<i32>>
    // becomes
    %ids = linalg.fill ins(%id : i32) outs(%empty : tensor<4xi32>) -> tensor<4xi32>
    tt.store %pointers, %ids : tensor<4x!tt.ptr<i32>>
    ```
    """

    name = "triton-arith-to-linalg"

    pids_to_func_args: bool = True
    tt_to_func_func: bool = True
    assert_to_cf: bool = True
    # Accepted for triton-shared's sake. Pointers stay as they are, and linalg reduces along any axis.
    addptr_to_linalg: bool = True
    tensor_ptr_to_linalg: bool = False
    transpose_reduce_to_rank0: bool = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        lowering = [
            LowerComputePass(self.assert_to_cf),
            LowerFunctionsPass(self.pids_to_func_args, self.tt_to_func_func),
        ]
        run_passes(op, [StructureControlFlowPass(), InlinePass(), *_arithmetic_passes(), *lowering])


@dataclass(frozen=True)
class StructuredToMemrefPass(ModulePass):
    """Lower all pointers and accesses, and the arithmetic with them. Functions and assertions stay.

    ```mlir
    tt.store %pointers, %ids : tensor<4x!tt.ptr<i32>>
    // becomes, where %ids is a splat of %id,
    %window = memref.reinterpret_cast %p to offset: [0], sizes: [4], strides: [1] : ...
    linalg.fill ins(%id : i32) outs(%window : ...)
    ```
    """

    name = "structured-to-memref"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        values = (
            value
            for inner in operations(op)
            for value in (
                *inner.results,
                *(argument for block in blocks_of(inner) for argument in block.args),
            )
        )
        if any(is_pointer(value.type) for value in values):
            lowering = [LowerComputePass(assert_to_cf=False), *_memory_passes()]
            run_passes(op, [*structured_passes(), *_arithmetic_passes(), *lowering])


class UnstructuredToMemrefPass(StructuredToMemrefPass):
    """The same as structured-to-memref."""

    name = "unstructured-to-memref"


class TritonPtrToMemrefPass(StructuredToMemrefPass):
    """The same as structured-to-memref."""

    name = "triton-ptr-to-memref"


class TritonToPtrPass(StructuredToMemrefPass):
    """The same as structured-to-memref."""

    name = "triton-to-ptr"


class ReconcilePtrCastsPass(StructuredToMemrefPass):
    """The same as structured-to-memref."""

    name = "reconcile-ptr-casts"
