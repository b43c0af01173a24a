"""What auto-blockify makes of recorded cases, and what it gains on kernels with tiny blocks.

    python benchmarks/blockify.py shares ../shared/corpus
    python benchmarks/blockify.py speed

Each time is the least of `--repeats` launches on the native engine. The values are checked first.
"""

import argparse
import logging
import timeit
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from rich.progress import track

import tilewright
from tilewright.analysis.explanation import explain_accesses
from tilewright.passes.runner import run_passes
from tilewright.runtime.cases import KERNEL_FILE, find_cases, read_case
from tilewright.runtime.introspect import kernel_of
from tilewright.targets.structured import structured_passes
from tilewright.transforms.blockify.auto_blockify import SIZE_TAG
from tilewright.transforms.blockify.program_loop import LOOP_TAG

SIZES = (1, 4, 16, 64, 256, 1024)
ELEMENTS = (1 << 20) + 48
"""The larger sizes leave a partial group."""


def tally(folder: Path, size: int) -> Counter[str]:
    original = tilewright.parse(folder / KERNEL_FILE)
    batched = run_passes(original.clone(), structured_passes(size))
    is_batched = SIZE_TAG in kernel_of(batched).attributes
    has_loop = any(LOOP_TAG in op.attributes for op in batched.walk())
    count = Counter(["cases", "unbatched" if not is_batched else "loop" if has_loop else "whole"])
    if is_batched and sum(extent > 1 for extent in read_case(folder).grid) <= 1:
        plain = run_passes(original, structured_passes())
        # Batching keeps the accesses and their order.
        for before, after in zip(explain_accesses(plain), explain_accesses(batched), strict=True):
            if before.form == "strided":
                count.update(strided=1, kept=after.form == "strided")
            if before.mask == "intervals":
                count.update(intervals=1, kept_intervals=after.mask == "intervals")
    return count


def print_shares(options: argparse.Namespace) -> None:
    logging.getLogger("tilewright").setLevel(logging.ERROR)
    families: dict[str, Counter[str]] = defaultdict(Counter)
    for folder in track(find_cases([options.corpus]), "batching", transient=True):
        families[folder.parent.name] += tally(folder, options.size)
    print("| family | no per-program loop | with one | unbatched | strides kept | interval masks kept |")
    print("|---|--:|--:|--:|--:|--:|")
    for family, count in [*families.items(), ("all", sum(families.values(), Counter()))]:
        whole, strides, intervals = (
            f"{count[part]} of {count[total]} ({count[part] / max(count[total], 1):.1%})"
            for part, total in (("whole", "cases"), ("kept", "strided"), ("kept_intervals", "intervals"))
        )
        print(f"| {family} | {whole} | {count['loop']} | {count['unbatched']} | {strides} | {intervals} |")


def _kernel(block: int, body: str) -> str:
    """`body` gets the program's block of `%x` as `%v`, and pointers to the same part of `%out` as `%to`."""
    floats, integers, pointers = (f"tensor<{block}x{element}>" for element in ("f32", "i32", "!tt.ptr<f32>"))
    return f"""tt.func public @kernel(%x: !tt.ptr<f32>, %out: !tt.ptr<f32>, %n: i32) {{
        %id = tt.get_program_id x : i32
        %block = arith.constant {block} : i32
        %start = arith.muli %id, %block : i32
        %starts = tt.splat %start : i32 -> {integers}
        %range = tt.make_range {{end = {block} : i32, start = 0 : i32}} : {integers}
        %i = arith.addi %starts, %range : {integers}
        %ns = tt.splat %n : i32 -> {integers}
        %mask = arith.cmpi slt, %i, %ns : {integers}
        %xs = tt.splat %x : !tt.ptr<f32> -> {pointers}
        %from = tt.addptr %xs, %i : {pointers}, {integers}
        %outs = tt.splat %out : !tt.ptr<f32> -> {pointers}
        %to = tt.addptr %outs, %i : {pointers}, {integers}
        %v = tt.load %from, %mask : {pointers}
        {body.replace("FLOATS", floats)}
        tt.store %to, %result, %mask : {pointers}
        tt.return
    }}"""


_DOUBLE = "%result = arith.addf %v, %v : FLOATS"
_EXP = "%result = math.exp %v : FLOATS"
_NORMALISE = """%sum = "tt.reduce"(%v) <{axis = 0 : i32}> ({
        ^bb0(%a: f32, %b: f32):
            %c = arith.addf %a, %b : f32
            tt.reduce.return %c : f32
        }) : (FLOATS) -> f32
        %sums = tt.splat %sum : f32 -> FLOATS
        %result = arith.divf %v, %sums : FLOATS"""

KERNELS: list[tuple[str, int, str, Callable[[np.ndarray], np.ndarray]]] = [
    ("x + x", 1, _DOUBLE, lambda rows: rows + rows),
    ("x + x", 4, _DOUBLE, lambda rows: rows + rows),
    ("exp(x)", 1, _EXP, np.exp),
    ("exp(x)", 4, _EXP, np.exp),
    ("x / sum(x)", 4, _NORMALISE, lambda rows: rows / rows.sum(1, keepdims=True)),
]


def print_speed(options: argparse.Namespace) -> None:
    x = np.random.default_rng(0).uniform(1, 2, ELEMENTS).astype(np.float32)
    print(f"| kernel | block | unbatched | {' | '.join(f'size {size}' for size in SIZES[1:])} |")
    print(f"|---|{'--:|' * (len(SIZES) + 1)}")
    for name, block, body, expected in KERNELS:
        times = []
        for size in SIZES:
            out, kernel = np.zeros_like(x), tilewright.load(_kernel(block, body), "native", blockify=size)
            launch = partial(kernel[ELEMENTS // block], x, out, ELEMENTS)
            launch()
            np.testing.assert_allclose(out, expected(x.reshape(-1, block)).ravel(), rtol=1e-5)
            times.append(min(timeit.repeat(launch, number=1, repeat=options.repeats)))
        gains = " | ".join(f"{times[0] / time:.1f}x" for time in times[1:])
        print(f"| `{name}` | {block} | {1e3 * times[0]:.2f} ms | {gains} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    shares = commands.add_parser("shares", help="count what is batched whole, and the strides that are kept")
    shares.add_argument("corpus", type=Path)
    shares.add_argument("--size", type=int, default=3)
    shares.set_defaults(run=print_shares)
    speed = commands.add_parser("speed", help="time kernels with tiny blocks at several sizes")
    speed.add_argument("--repeats", type=int, default=30)
    speed.set_defaults(run=print_speed)
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
