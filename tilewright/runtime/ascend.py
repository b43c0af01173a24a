"""The `ascend` engine: PTO run on a model of the chip, with its race checks on."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from xdsl.dialects import func
from xdsl.dialects.builtin import AnyFloat, IndexType, IntegerType, MemRefType, ModuleOp
from xdsl.ir import BlockArgument

from tilewright.analysis.pto.origins import Origins
from tilewright.dialects import pto
from tilewright.dtypes import DTYPES
from tilewright.errors import CompileError, LaunchError
from tilewright.interpreters.pto.clocks import Span
from tilewright.interpreters.pto.machine import Machine, uncomputed_ops
from tilewright.interpreters.pto.memory import GlobalRef, Memory, dtype_of
from tilewright.interpreters.pto.scalars import scalar_maker
from tilewright.runtime import arrays
from tilewright.runtime.arguments import Arguments, Grid
from tilewright.runtime.kernel import Progress
from tilewright.runtime.signature import Parameter, Signature
from tilewright.syntax.diagnostics import error_at


def _entry_of(module: ModuleOp) -> func.FuncOp:
    called = {op.callee.string_value() for op in module.walk() if isinstance(op, func.CallOp)}
    uncalled = [function for name, function in pto.defined_functions(module).items() if name not in called]
    entries = pto.entry_functions(module) or uncalled
    if not entries:
        raise CompileError("the module has no function to launch")
    if len(entries) > 1:
        raise error_at(
            entries[1],
            f"could be the kernel, and so could @{entries[0].sym_name.data}: mark just one as pto.entry",
        )
    return entries[0]


def _parameter(function: func.FuncOp, argument: BlockArgument, written: bool) -> Parameter:
    element = pto.element_type_of(argument.type)
    dtype = "i64" if isinstance(element, IndexType) else str(element).lstrip("su")
    is_pointer = isinstance(argument.type, pto.PtrType | MemRefType) and pto.space_of(argument.type) == "gm"
    if dtype not in DTYPES or not (
        is_pointer or isinstance(argument.type, IntegerType | IndexType | AnyFloat)
    ):
        raise error_at(function, f"takes a {argument.type}, which a launch cannot pass")
    name = argument.name_hint or f"arg{argument.index}"
    return Parameter(name, "pointer" if is_pointer else "scalar", dtype, written)


def _with_geometry(pointer: GlobalRef, type: MemRefType, array: Any) -> GlobalRef:
    """A memref has the shape and strides of its type, or of its array where the type leaves them open."""
    shape = pto.view_shape(type)
    strides = type.get_strides() or ()
    if None in (*shape, *strides) and len(array.shape) != len(shape):
        raise LaunchError(f"{type} needs an array of {len(shape)} dimensions, not {len(array.shape)}")
    return pointer._replace(
        shape=tuple(array.shape[axis] if size is None else size for axis, size in enumerate(shape)),
        strides=tuple(
            arrays.element_strides(array)[axis] if step is None else step for axis, step in enumerate(strides)
        ),
    )


class AscendEngine:
    """Runs a module that has been through `pto_passes`, with one block for each point of the grid."""

    def __init__(self, module: ModuleOp, log: list[Span] | None = None) -> None:
        """With a `log`, the launches are run for their times, which are noted there."""
        self._is_timed = log is not None
        self._entry = _entry_of(module)
        self._uncomputed = uncomputed_ops(module)
        self._new_machine = partial(Machine, module, compute=not self._uncomputed, log=log)
        # A machine runs one launch at a time, and threads or a signal handler may want more.
        self._idle_machines = [self._new_machine()]
        origins = Origins(module)
        written = set()
        for op in module.walk():
            if isinstance(op, pto.Instruction):
                written |= {
                    root for value, writes in op.accesses() if writes for root in origins.roots(value)
                }
            elif isinstance(op, pto.PipeInitOp) and op.slot_buffer:
                written.update(origins.roots(op.slot_buffer))
        parameters = (_parameter(self._entry, argument, argument in written) for argument in self._entry.args)
        self.signature = Signature(self._entry.sym_name.data, tuple(parameters))

    def __call__(self, grid: Grid, arguments: Arguments, progress: Progress | None = None) -> None:
        try:
            machine = self._idle_machines.pop()
        except IndexError:
            machine = self._new_machine()
        machine.run([(self._entry, self._bind(arguments))], math.prod(grid), progress)
        self._idle_machines.append(machine)
        if self._uncomputed and not self._is_timed:
            raise error_at(
                self._uncomputed[0],
                "has no values in the ascend engine, which found no hazard but wrote nothing",
            )

    def _bind(self, arguments: Arguments) -> Sequence[Any]:
        types = [argument.type for argument in self._entry.args]
        values: list[Any] = [
            value if position in arguments.arrays else scalar_maker(types[position])(value)
            for position, value in enumerate(arguments.values)
        ]
        storages = {position: arrays.storage_of(array) for position, array in arguments.arrays.items()}
        groups = [
            (
                whole,
                [position for position, storage in storages.items() if storage and storage.start in whole],
            )
            for whole in arrays.merge_overlaps(storages.values())
        ]
        groups += [
            (range(int(values[position]), 0), [position])
            for position, storage in storages.items()
            if not storage
        ]
        for whole, positions in groups:
            dtypes = {position: dtype_of(pto.element_type_of(types[position])) for position in positions}
            grain = min(dtype.itemsize for dtype in dtypes.values())
            memory = Memory(self.signature.label(positions[0]), arrays.bytes_at(whole), grain)
            for position, dtype in dtypes.items():
                values[position] = GlobalRef(memory, values[position] - whole.start, dtype)
                if isinstance(type := types[position], MemRefType):
                    values[position] = _with_geometry(values[position], type, arguments.arrays[position])
        return values
