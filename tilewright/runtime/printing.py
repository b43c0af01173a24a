"""What `tt.print` writes, on every engine."""

import sys
from collections.abc import Sequence

import numpy as np

from tilewright.dtypes import FLOATS


def _format(element: np.generic | np.ndarray, hexadecimal: bool) -> str:
    if hexadecimal:
        return f"0x{int(element.view(f'u{element.itemsize}')):0{2 * element.itemsize}x}"
    return f"{float(element.item()):f}" if element.dtype in FLOATS.values() else str(int(element.item()))


def print_values(
    prefix: str, program_id: Sequence[int], arrays: Sequence[np.ndarray], hexadecimal: bool
) -> None:
    """One line per element, as Triton prints on a GPU. Each array's dtype says whether it is signed."""
    heading = "pid ({}, {}, {})".format(*program_id)
    lines = [] if arrays else [f"{heading}{prefix}\n"]
    for number, array in enumerate(map(np.asarray, arrays)):
        operand = f"(operand {number}) " if len(arrays) > 1 else ""
        widths = [len(str(size - 1)) for size in array.shape]
        for index in np.ndindex(array.shape):
            lane = ", ".join(f"{i:{width}}" for i, width in zip(index, widths))
            lines.append(f"{heading} idx ({lane}){prefix}{operand}{_format(array[index], hexadecimal)}\n")
    sys.stdout.write("".join(lines))
