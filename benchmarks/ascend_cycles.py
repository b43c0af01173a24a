"""Cycles of plain Triton kernels on the time model of a3, with one block, against hand-written kernels.

    python benchmarks/ascend_cycles.py [NAME...]

The hand-written vector kernels run on the same model. Every launch must give what the native engine does.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from ascend_by_hand import BY_HAND
from ascend_kernels import LAUNCHES

import tilewright
from tilewright.runtime.arguments import Grid
from tilewright.runtime.cases import KERNEL_FILE, Case, find_cases, read_case
from tilewright.runtime.replay import differences
from tilewright.targets.ascend_timing import TimedKernel
from tilewright.targets.record import Options

# The kernels of pto-isa's own tests, as measured on its pipeline simulator at commit f35e7f60.
VENDOR_CYCLES = {
    "matmul_128x64x256": 3_024,
    "matmul_1536x256x1024": 139_420,
    "matmul_256x4096x256": 87_313,
    "attention_64x64x512": 10_302,
    "attention_128x128x1024": 38_626,
    "attention_128x64x2048": 53_489,
}


def cycles(timed: TimedKernel, grid: Grid, case: Case) -> int:
    buffers = case.fresh_buffers()
    profile = timed.profile(grid, case.arguments(buffers))
    if faults := differences(case, buffers):
        sys.exit(f"{timed.kernel.signature.name}: {'; '.join(faults)}")
    return profile.cycles


def row(name: str, folder: Path) -> str:
    with tilewright.record(folder):
        LAUNCHES[name]()
    (recorded,) = find_cases([folder])
    case = read_case(recorded)
    ours = cycles(TimedKernel(tilewright.parse(recorded / KERNEL_FILE), Options(), blocks=1), case.grid, case)
    if name in BY_HAND:
        theirs = cycles(TimedKernel(tilewright.parse(BY_HAND[name]()), Options()), (1, 1, 1), case)
    else:
        theirs = VENDOR_CYCLES[name]
    return f"| {name} | {ours:,} | {theirs:,} | {ours / theirs:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(LAUNCHES)}; by default all")
    names = parser.parse_args().names or LAUNCHES
    if unknown := set(names) - LAUNCHES.keys():
        parser.error(f"there is no kernel {min(unknown)}")
    print("| kernel | cycles | hand-written | ratio |\n|---|--:|--:|--:|")
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            print(row(name, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
