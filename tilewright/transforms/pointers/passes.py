"""The passes from pointers to views."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.rewriting import PatternSet, apply_patterns
from tilewright.rewriting.conversion import cancel_unpack
from tilewright.transforms.cleanup import clean_up, remove_dead_code
from tilewright.transforms.pointers.atomics import RAISE_ATOMICS
from tilewright.transforms.pointers.block_pointers import RAISE_BLOCK_POINTERS, refuse_unraised
from tilewright.transforms.pointers.refine import refine_views
from tilewright.transforms.pointers.split import split_pointers
from tilewright.transforms.pointers.triton_shared_input import raise_triton_shared
from tilewright.transforms.pointers.untyped import raise_untyped_pointers
from tilewright.transforms.tile_types import refuse_tensors_without_axes
from tilewright.transforms.undefined import poison_to_zero, remove_hint

RAISE_POINTERS = PatternSet(remove_hint, poison_to_zero, RAISE_BLOCK_POINTERS, RAISE_ATOMICS)


@dataclass(frozen=True)
class RaisePointersPass(ModulePass):
    """Turn block pointers, descriptors, and triton-shared's and `ptr` ops into plain pointers and accesses.

    Atomic loads, stores and polls become volatile loads and exchanges. Barriers go, and poison becomes zero.

    ```mlir
    %block = tt.make_tensor_ptr %p, [%size], [%stride], [%start] {...} : <tensor<4xf32>>
    %tile = tt.load %block {boundaryCheck = array<i32: 0>} : !tt.ptr<tensor<4xf32>>
    // becomes, with %at counting from %start,
    %offsets = arith.muli %at, %strides : tensor<4xi64>
    %pointers = tt.addptr %bases, %offsets : tensor<4x!tt.ptr<f32>>, tensor<4xi64>
    %tile = tt.load %pointers, %at_is_inside : tensor<4x!tt.ptr<f32>>
    ```
    """

    name = "tt-raise-pointers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        refuse_tensors_without_axes(op)
        raise_triton_shared(op)
        raise_untyped_pointers(op)
        if apply_patterns(op, RAISE_POINTERS):
            apply_patterns(op, cancel_unpack)
            remove_dead_code(op)
            apply_patterns(op, refuse_unraised)


@dataclass(frozen=True)
class SplitPointersPass(ModulePass):
    """Split plain pointers into a base and offsets, and make every access a gather through a view.

    ```mlir
    %pointers = tt.addptr %bases, %i : tensor<4x!tt.ptr<f32>>, tensor<4xi32>
    %tile = tt.load %pointers, %mask : tensor<4x!tt.ptr<f32>>
    // becomes, where %bases is a splat of %p,
    %offsets = arith.extsi %i : tensor<4xi32> to tensor<4xi64>
    %view = tts.view %p[0] strides: [0] indices(%offsets : ...) masks(%mask : ...) : ...
    %tile = tts.read %view : !tts.view<tensor<4xf32>>
    ```
    """

    name = "tt-split-pointers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        split_pointers(op)
        clean_up(op)


@dataclass(frozen=True)
class RefineViewsPass(ModulePass):
    """Give each view the strides, runs and intervals that its offsets and masks have.

    ```mlir
    %view = tts.view %p[0] strides: [0] indices(%offsets : ...) masks(%mask : ...) : ...
    // becomes, where the offsets count from %start and the mask holds for the first %count,
    %view = tts.view %p[%start] strides: [1] upper: [%count] : ...
    ```
    """

    name = "tts-refine-views"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        refine_views(op)
        clean_up(op)
