"""The passes from the structured level to `cpu`."""

from dataclasses import dataclass

from xdsl.ir import Operation

from tilewright.lowering.cpu.loops import form_loops
from tilewright.lowering.cpu.whole_tiles import WHOLE_TILES, combine_one_element
from tilewright.rewriting import apply_patterns
from tilewright.transforms.cpu.kernel_pass import KernelPass
from tilewright.transforms.cpu.matmuls import plain_matmul


@dataclass(frozen=True)
class FusePass(KernelPass):
    """Compute loads, elementwise ops, reductions and stores in shared loops, with no tile between them.

        %a = tts.read %in                     cpu.loop (%i < 64) do {
        %b = arith.negf %a             ->       %a = cpu.load %x[%i] with %zero : f32
        tts.write %out, %b                      %b = arith.negf %a : f32
                                                cpu.store %y[%i] with %b

    A load shares a loop with a store only if `cpu.storages` shows that they cannot meet, or if each element
    is written where it was read.
    """

    name = "cpu-fuse"

    def run_on(self, function: Operation) -> None:
        apply_patterns(function, combine_one_element)
        form_loops(function, fuses=True)


@dataclass(frozen=True)
class StructuredToCpuPass(KernelPass):
    """Give each op on tiles that has no loop yet one of its own.

    %b = arith.negf %a : tensor<64xf32>   ->   %b = cpu.loop (%i < 64) outs(%out) : tensor<64xf32> do {
                                                 %0 = cpu.get %a[%i] : f32
                                                 %1 = arith.negf %0 : f32
                                                 cpu.set %out[%i] with %1
    """

    name = "tts-to-cpu"

    def run_on(self, function: Operation) -> None:
        apply_patterns(function, combine_one_element, plain_matmul)
        form_loops(function, fuses=False)
        apply_patterns(function, WHOLE_TILES)
