"""How many recorded cases run on the ascend engine, and how many of them need no loop on the scalar unit.

    python benchmarks/ascend_coverage.py ../shared/corpus [--arch a5] [--blockify 4] [--every 10]

The last column also counts the loops inside the device headers.
A case that is neither right nor refused is named, and makes the exit status 1.
"""

import argparse
import sys
from collections import Counter, defaultdict
from pathlib import Path

from rich.progress import track

import tilewright
from tilewright.analysis.pto.scalar_loops import scalar_loops
from tilewright.errors import CompileError
from tilewright.passes.runner import run_passes
from tilewright.runtime.ascend_triton import Host
from tilewright.runtime.cases import KERNEL_FILE, find_cases, read_case
from tilewright.runtime.introspect import signature_of
from tilewright.runtime.kernel import Kernel
from tilewright.runtime.replay import replay
from tilewright.targets.ascend import ascend_passes
from tilewright.targets.pto import pto_passes

COLUMNS = ("cases", "right", "refused", "wrong", "no loop of ours", "no scalar loop")


def verdicts(folder: Path, arch: str, blockify: int) -> list[str]:
    module = tilewright.parse(folder / KERNEL_FILE)
    signature = signature_of(module)
    try:
        run_passes(module, ascend_passes(arch, blockify))
        loops = scalar_loops(module)
        host = Host(signature, run_passes(module, pto_passes()))
        faults = replay(read_case(folder), Kernel(signature, host))
    except CompileError as error:
        print(f"{folder}: {error}")
        return ["refused"]
    except tilewright.Error as error:
        faults = [str(error)]
    if faults:
        print(f"{folder}: {'; '.join(faults)}")
        return ["wrong"]
    are_hidden = all(loop.is_hidden for loop in loops)
    return ["right", *["no loop of ours"] * are_hidden, *["no scalar loop"] * (not loops)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--arch", choices=["a3", "a5"], default="a3")
    parser.add_argument("--blockify", type=int, default=1)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth case")
    options = parser.parse_args()
    families: dict[str, Counter[str]] = defaultdict(Counter)
    for folder in track(find_cases([options.corpus])[:: options.every], "running", transient=True):
        families[folder.parent.name].update(["cases", *verdicts(folder, options.arch, options.blockify)])
    families["all"] = sum(families.values(), Counter())
    print(f"| family | {' | '.join(COLUMNS)} |\n|---|{'--:|' * len(COLUMNS)}")
    for family, count in families.items():
        print(f"| {family} | {' | '.join(str(count[column]) for column in COLUMNS)} |")
    sys.exit(bool(families["all"]["wrong"]))


if __name__ == "__main__":
    main()
