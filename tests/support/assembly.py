"""The basic blocks of AArch64 assembly, and counting how often each runs. Imports no xDSL."""

import ctypes
import re
import subprocess
from typing import NamedTuple
from unittest import mock

import numpy as np

from tilewright.runtime.native import launcher
from tilewright.runtime.native.binary import Binary
from tilewright.runtime.native.host import link

_BRANCH = re.compile(r"(b|b\.\w+|br|ret|cbn?z|tbn?z)(\s|$)")
# It changes no flags, and no function keeps anything below the stack pointer.
_COUNTER = """
    stp x0, x1, [sp, #-16]!
    adrp x0, counts+{0}
    ldr x1, [x0, :lo12:counts+{0}]
    add x1, x1, #1
    str x1, [x0, :lo12:counts+{0}]
    ldp x0, x1, [sp], #16
"""


class Block(NamedTuple):
    line: int
    label: str
    """The last one before it."""
    instructions: list[str]

    @property
    def is_loop(self):
        return self.instructions[-1].endswith(self.label) and bool(_BRANCH.match(self.instructions[-1]))


def basic_blocks(assembly):
    blocks = []
    label = ""
    starts_block = True
    for number, line in enumerate(assembly.splitlines()):
        text = line.partition("//")[0].strip()
        if text.endswith(":"):
            label = text[:-1]
            starts_block = True
        elif text and not text.startswith("."):
            if starts_block:
                blocks.append(Block(number, label, []))
            blocks[-1].instructions.append(text)
            starts_block = bool(_BRANCH.match(text))
    return blocks


def with_counters(assembly, blocks):
    """An object file with an array `counts`, which has a word for each block."""
    lines = assembly.splitlines()
    for number, line in enumerate(lines):
        # The counters may put a target beyond the reach of a test of one bit.
        if test := re.match(r"\s*tb(n?)z\s+(.*), (\S+)$", line):
            lines[number] = f"tb{'' if test[1] else 'n'}z {test[2]}, .+8\nb {test[3]}"
    for number, block in enumerate(blocks):
        lines[block.line] = _COUNTER.format(8 * number) + lines[block.line]
    lines.append(f".bss\n.balign 8\n.globl counts\ncounts: .zero {8 * len(blocks)}\n")
    command = ["llvm-mc-22", "-triple=aarch64-linux-gnu", "-mattr=+all", "-filetype=obj"]
    return subprocess.run(command, input="\n".join(lines).encode(), stdout=subprocess.PIPE, check=True).stdout


def count_blocks(binary, blocks, grid, values, storages, pointers, programs):
    """In a guest: the counts after the first programs of a launch. `storages` are files, left as they are."""
    memories = [np.memmap(path, mode="c") for path in storages]
    for position, number in pointers.items():
        values[position] += memories[number].ctypes.data
    with mock.patch.object(launcher, "link", lambda *what: link(*what, "counts")):
        kernel = launcher.Launcher(Binary.from_bytes(binary))
    kernel._run_range(grid, values, 0, programs)
    return list((ctypes.c_int64 * blocks).from_address(kernel._library["counts"]))
