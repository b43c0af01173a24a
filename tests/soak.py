"""Runs the generated tests for as long as you like, and takes up an interrupted run where it stopped.

    python tests/soak.py FOLDER --native 4900 --blockify 5000 --upstream 100 --ascend 5000 --mutated 50000

FOLDER gets a log, and the input and the report of each fault. Seeds that failed are tried again.
"""

import argparse
import json
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path
from random import Random

from support.guarded import compare_engines
from support.isolation import Sandbox
from support.mutation import compile_or_refuse, mutated_input
from support.random_kernels import random_launch

KINDS = ("native", "blockify", "upstream", "ascend", "mutated")
# The model of the chip takes a Python call for each element that goes through the scalar unit.
SECONDS = {"ascend": 600}


def trial(kind, seed):
    """The input's text, how it is compiled, and the call that checks it."""
    if kind == "mutated":
        text, target, blockify = mutated_input(seed)
        return text, f"to {target}", (compile_or_refuse, text, target, blockify)
    # One seed is one kernel on every engine, unless it has f64, which Ascend has not.
    draw = Random(seed).choice
    launch = random_launch(draw)
    while kind == "ascend" and "f64" in launch.text:
        launch = random_launch(draw)
    if kind == "blockify":
        launch = launch._replace(blockify=2 + seed % 3)
    engine = {"blockify": "reference", "ascend": ("a3", "a5")[seed % 2]}.get(kind, kind)
    setting = "blockified" if launch.blockify > 1 else "plain"
    setting += f", {launch.vector_bits}-bit vectors" * (kind == "native")
    setting += f", {engine}" * (kind == "ascend")
    return launch.text, setting, (compare_engines, launch, engine)


def soak(folder, counts, first=0):
    """The setting and the outcome of each kind and seed that `folder` has seen."""
    with (folder / "log.jsonl").open("a+", buffering=1) as log, closing(Sandbox()) as sandbox:
        log.seek(0)
        seen = {(kind, seed): tuple(result) for kind, seed, *result in map(json.loads, log)}
        wanted = [(kind, seed) for kind in KINDS for seed in range(first, first + counts[kind])]
        # The kinds advance together, so that a short run has its share of each.
        for kind, seed in sorted(wanted, key=lambda pair: (pair[1] - first) / counts[pair[0]]):
            if (kind, seed) in seen and seen[kind, seed][1] != "fault":
                continue
            text, setting, call = trial(kind, seed)
            try:
                outcome = sandbox.call(*call, seconds=SECONDS.get(kind, 30)) or "same values"
            except AssertionError as fault:
                outcome = "fault"
                (folder / f"{kind}-{seed}.mlir").write_bytes(text.encode(errors="surrogateescape"))
                (folder / f"{kind}-{seed}.txt").write_text(f"{setting}\n{fault}", errors="backslashreplace")
            seen[kind, seed] = setting, outcome
            print(json.dumps([kind, seed, setting, outcome]), file=log)
    return seen


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    for kind in KINDS:
        parser.add_argument(f"--{kind}", type=int, default=0, metavar="COUNT")
    parser.add_argument("--first", type=int, default=0, metavar="SEED", help="to share seeds among runs")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    seen = soak(options.folder, vars(options), options.first)
    for row, count in sorted(Counter((kind, *result) for (kind, _), result in seen.items()).items()):
        print(f"{count:7} {': '.join(row)}")
    return any(outcome == "fault" for _, outcome in seen.values())


if __name__ == "__main__":
    sys.exit(main())
