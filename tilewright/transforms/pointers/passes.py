"""The passes from pointers to views."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.transforms.cleanup import clean_up
from tilewright.transforms.pointers.atomics import raise_atomics
from tilewright.transforms.pointers.block_pointers import raise_block_pointers
from tilewright.transforms.pointers.refine import refine_views
from tilewright.transforms.pointers.split import split_pointers
from tilewright.transforms.pointers.triton_shared_input import raise_triton_shared
from tilewright.transforms.tile_types import refuse_tensors_without_axes
from tilewright.transforms.undefined import remove_hints_and_poison


@dataclass(frozen=True)
class RaisePointersPass(ModulePass):
    """Turn block pointers, descriptors and triton-shared's ops into plain pointers, masks and accesses."""

    name = "tt-raise-pointers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        refuse_tensors_without_axes(op)
        remove_hints_and_poison(op)
        raise_triton_shared(op)
        raise_block_pointers(op)
        raise_atomics(op)


@dataclass(frozen=True)
class SplitPointersPass(ModulePass):
    """Split plain pointers into a base and offsets, and make every access a gather through a view."""

    name = "tt-split-pointers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        split_pointers(op)
        clean_up(op)


@dataclass(frozen=True)
class RefineViewsPass(ModulePass):
    """Give each view the strides, runs and intervals that its offsets and masks have."""

    name = "tts-refine-views"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        refine_views(op)
        clean_up(op)
