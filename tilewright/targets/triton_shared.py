"""triton-shared's two pointer passes, for tools that read its `tts` dialect."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerType, ModuleOp
from xdsl.passes import ModulePass

from tilewright.analysis.flow import operations
from tilewright.errors import CompileError
from tilewright.passes.runner import run_passes
from tilewright.rewriting import apply_patterns
from tilewright.targets.structured import structured_passes
from tilewright.transforms.cleanup import clean_up
from tilewright.transforms.pointers.triton_shared_input import STRUCTURED_POINTERS
from tilewright.transforms.pointers.triton_shared_output import respell_access


@dataclass(frozen=True)
class TritonToStructuredPass(ModulePass):
    """Write accesses as `tts.load` and `tts.store` where those can say the same, and as `tt` ops elsewhere.

    The analysis needs no pre-pass and no unsafe masks: `run_prepass_only` does nothing at all, and
    `skip_prepass` and `use_unsafe_mask` change nothing. Nor does `enable_modulo_support`: an axis that wraps
    is always written as an index, and never as the `shape` of a `tts.make_tptr`.

    ```mlir
    %x = tt.load %pointers : tensor<4x!tt.ptr<f32>>
    // becomes
    %strided = tts.make_tptr %p to sizes: [4], strides: [1], offsets: [%start], ...
    %x = "tts.load"(%strided) ...
    ```
    """

    name = "triton-to-structured"

    enable_make_gather_scatter: bool = True
    run_prepass_only: bool = False
    skip_prepass: bool = False
    use_unsafe_mask: bool = False
    enable_modulo_support: bool = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.run_prepass_only:
            return
        run_passes(op, structured_passes())
        respell = respell_access.given(
            strided=True, indexed=self.enable_make_gather_scatter, offset_type=None
        )
        apply_patterns(op, respell)
        clean_up(op)


@dataclass(frozen=True)
class TritonToUnstructuredPass(ModulePass):
    """Write loads and stores as `tts.gather` and `tts.scatter`. Structured pointers stay structured.

    ```mlir
    %x = tt.load %pointers : tensor<4x!tt.ptr<f32>>
    // becomes
    %x = tts.gather %p[%offsets] : (<f32>, tensor<4xi32>) -> tensor<4xf32>
    ```
    """

    name = "triton-to-unstructured"

    offset_bit_width: int = 32

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.offset_bit_width not in (32, 64):
            raise CompileError(f"offset-bit-width must be 32 or 64, not {self.offset_bit_width}")
        strided, indexed = (
            any(isinstance(inner, kind) for inner in operations(op)) for kind in STRUCTURED_POINTERS
        )
        run_passes(op, structured_passes())
        offset_type = IntegerType(self.offset_bit_width)
        respell = respell_access.given(strided=strided or indexed, indexed=indexed, offset_type=offset_type)
        apply_patterns(op, respell)
        clean_up(op)
