"""The `reference` engine: `tt` and `tts`, interpreted."""

from collections.abc import Collection, Iterable
from itertools import accumulate
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.dialects import tt
from tilewright.interpreters.triton.launch import launch, refuse_unsupported
from tilewright.interpreters.triton.memory import Argument, Buffer, View
from tilewright.interpreters.triton.sanitizer import Sanitizer
from tilewright.passes.runner import run_passes
from tilewright.runtime import arrays
from tilewright.runtime.arguments import Arguments, Grid
from tilewright.runtime.introspect import kernel_of, signature_of
from tilewright.runtime.kernel import Engine, Kernel, Progress
from tilewright.runtime.printing import print_values
from tilewright.runtime.signature import Signature


def load_reference(module: ModuleOp, passes: Iterable[ModulePass] = ()) -> Kernel:
    """Apply `passes` to `module` in place. The kernel takes the arguments that it took before them."""
    signature = signature_of(module)
    return interpret(run_passes(module, passes), signature)


def interpret(module: ModuleOp, signature: Signature) -> Kernel:
    return Kernel(signature, reference_engine(module, signature))


def reference_engine(
    module: ModuleOp, signature: Signature, sanitizing: Collection[str] | None = None
) -> Engine:
    """`signature` is the kernel's before any pass, since passes take descriptor arguments apart.

    `sanitizing` holds the sanitizer's modes, if it is to be on.
    """
    function = kernel_of(_without_assembly(module))
    refuse_unsupported(function)

    def engine(grid: Grid, arguments: Arguments, progress: Progress | None) -> None:
        pointers = _pointers(signature, arguments)
        sanitizer = None if sanitizing is None else Sanitizer(sanitizing)
        launch(
            function, grid, arguments.values, pointers, print_values, sanitizer=sanitizer, progress=progress
        )

    return engine


def _without_assembly(module: ModuleOp) -> ModuleOp:
    """The interpreter has no PTX of its own. What the expansion means is held to results from a GPU."""
    if not any(isinstance(op, tt.ElementwiseInlineAsmOp) for op in module.walk()):
        return module
    from tilewright.rewriting import apply_patterns
    from tilewright.transforms.numerics.ptx.expand import expand_inline_ptx

    expanded = module.clone()
    apply_patterns(expanded, expand_inline_ptx)
    return expanded


def _pointers(signature: Signature, arguments: Arguments) -> dict[int, Argument]:
    """Where each pointer may reach, by its place in `arguments.values`."""
    widths = (2 * each.rank + 2 if each.kind == "descriptor" else 1 for each in signature.parameters)
    places = list(accumulate(widths, initial=0))
    storages = {position: arrays.storage_of(array) for position, array in arguments.arrays.items()}
    buffers = {
        whole: Buffer(whole.start, arrays.bytes_at(whole))
        for whole in arrays.merge_overlaps(storages.values())
    }
    pointers = {}
    for position, storage in storages.items():
        empty = Buffer(storage.start, arrays.bytes_at(range(0)))
        buffer = next((buffers[whole] for whole in buffers if storage and storage.start in whole), empty)
        address = int(arguments.values[places[position]])
        array = arguments.arrays[position]
        pointers[places[position]] = Argument(signature.label(position), address, buffer, _view(array))
    return pointers


def _view(array: Any) -> View | None:
    if isinstance(array, arrays.BarePointer):
        return None
    return View(arrays.address_of(array), tuple(array.shape), arrays.byte_strides(array), array.itemsize)
