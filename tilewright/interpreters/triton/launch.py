"""Running a kernel over a grid."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np
from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import BlockArgument, Operation

from tilewright.dialects import tt
from tilewright.dialects.shapes import shape_of
from tilewright.errors import KernelError
from tilewright.interpreters.triton.accesses import Window
from tilewright.interpreters.triton.executor import Function
from tilewright.interpreters.triton.machine import Machine, Printer
from tilewright.interpreters.triton.marks import marked
from tilewright.interpreters.triton.memory import Argument, Memory
from tilewright.interpreters.triton.sanitizer import Sanitizer
from tilewright.interpreters.triton.scheduler import Running, run_grid
from tilewright.interpreters.triton.tiles import number_as
from tilewright.interpreters.triton.values import Value, dtype_of


def refuse_unsupported(kernel: Operation) -> None:
    """Raise the error that a launch of `kernel` would raise before it ran anything."""
    with np.errstate(all="ignore"):
        Function(kernel, Machine((1, 1, 1), lambda *printed: None, Memory({})), {})


def launch(
    kernel: Operation,
    grid: tuple[int, int, int],
    values: Sequence[int | float],
    pointers: dict[int, Argument],
    print_values: Printer,
    *,
    sanitizer: Sanitizer | None,
    progress: Callable[[float], None] | None,
) -> None:
    """Run `kernel` on flat `values`. `pointers` says, by their places, where the addresses may reach."""
    machine = Machine(grid, print_values, Memory(pointers), sanitizer)
    remaining = enumerate(values)
    group = kernel.attributes.get("auto_blockify_size")
    with np.errstate(all="ignore"):
        function = Function(kernel, machine, {})
        arguments = [
            _argument(kernel, parameter, remaining, machine) for parameter in kernel.regions[0].blocks[0].args
        ]

        def program() -> Running[None]:
            yield from function(arguments)
            del machine.stacks[machine.program_id]
            if sanitizer:
                sanitizer.births.pop(machine.program_id, None)

        failure = None
        try:
            run_grid(machine, program, group.value.data if isinstance(group, IntegerAttr) else 1, progress)
        except KernelError as error:
            if not sanitizer:
                raise
            failure = error
    if sanitizer:
        sanitizer.conclude(failure)


def _argument(
    kernel: Operation, parameter: BlockArgument, values: Iterator[tuple[int, int | float]], machine: Machine
) -> Value:
    place, number = next(values)
    if place not in machine.memory.arguments:
        return number_as(number, dtype_of(parameter.type, kernel))
    pointer = marked(np.int64(number), origin=place + 1 if machine.sanitizer else None)
    if not isinstance(parameter.type, tt.TensorDescType):
        return pointer
    rank = len(shape_of(parameter.type.block))
    *layout, pads_with_nan = (int(number) for _, number in islice(values, 2 * rank + 1))
    return Window(pointer, layout[:rank], layout[rank:], pads_with_nan=bool(pads_with_nan))
