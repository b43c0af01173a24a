"""Telling the passes which arguments share memory."""

from dataclasses import dataclass

from xdsl.ir import Operation

from tilewright.analysis.aliasing import STORAGES, storages_attribute
from tilewright.analysis.flow import blocks_of
from tilewright.transforms.cpu.kernel_pass import KernelPass


@dataclass(frozen=True)
class AssumeStoragesPass(KernelPass):
    """Assume that no two arguments share memory that is written, unless `shared` gives them one number.

        tt.func @k(%x, %y, %n)   ->   ... attributes {cpu.storages = array<i64: 0, 1, 2>}

    Each launch tests that, and runs another build of the kernel if it does not hold.
    """

    name = "cpu-assume-storages"

    shared: tuple[int, ...] = ()

    def run_on(self, function: Operation) -> None:
        numbers = self.shared or range(len(blocks_of(function)[0].args))
        function.attributes[STORAGES] = storages_attribute(list(numbers))
