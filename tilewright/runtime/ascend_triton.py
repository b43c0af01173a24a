"""Triton kernels on the `ascend` engine. This is the host that the compiled kernel's contract asks for."""

import math

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from tilewright.analysis.ascend.contract import SIGNAL_WORDS, Contract, alignment_of
from tilewright.dialects import pto
from tilewright.dtypes import DTYPES
from tilewright.interpreters.pto.clocks import Span
from tilewright.runtime import arrays
from tilewright.runtime.arguments import Arguments, Grid
from tilewright.runtime.ascend import AscendEngine
from tilewright.runtime.kernel import Progress
from tilewright.runtime.signature import Signature


class Host:
    """`lowered` is the planned and synchronised `pto` of a Triton kernel with `signature`."""

    def __init__(
        self,
        signature: Signature,
        lowered: ModuleOp,
        log: list[Span] | None = None,
        blocks: int | None = None,
    ) -> None:
        """`blocks` replaces the count that the contract advises."""
        self._blocks = blocks
        self._signature = signature
        self._contract = Contract.of(lowered)
        derived = pto.entry_functions(lowered)[0].args[self._contract.kernel_arguments :]
        self._derived = list(zip(derived, self._contract.derived_from))
        self._engine = AscendEngine(lowered, log)

    def __call__(self, grid: Grid, arguments: Arguments, progress: Progress | None = None) -> None:
        blocks = self._blocks or self._contract.blocks(math.prod(grid))
        given = self._flattened(arguments)
        for argument, source in self._derived:
            if isinstance(argument.type, pto.PtrType):
                given.arrays[argument.index] = given.arrays[source]
            given.values.append(int(given.values[source]) & -alignment_of(argument))
        given.values.extend(grid)
        # Bytes of all ones read as NaN, so a kernel that relied on the workspace's contents would show it.
        workspace = [np.full(blocks * self._contract.workspace_bytes, 0xFF, np.uint8)]
        buffers = [*workspace * bool(self._contract.workspace_bytes), np.zeros(SIGNAL_WORDS, np.int64)]
        for buffer in buffers[: len(self._engine.signature.parameters) - len(given.values)]:
            given.arrays[len(given.values)] = buffer
            given.values.append(arrays.address_of(buffer))
        self._engine((blocks, 1, 1), given, progress)

    def _flattened(self, arguments: Arguments) -> Arguments:
        """A descriptor has become several arguments, and an 8-bit float is passed as its bits."""
        given = Arguments(list(arguments.values), {})
        place = 0
        for position, parameter in enumerate(self._signature.parameters):
            if position in arguments.arrays:
                given.arrays[place] = arguments.arrays[position]
            elif parameter.dtype.startswith("f8"):
                given.values[place] = int(DTYPES[parameter.dtype].type(given.values[place]).view(np.int8))
            place += 2 * parameter.rank + 2 if parameter.kind == "descriptor" else 1
        return given
