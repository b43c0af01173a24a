"""How long Triton IR text takes to become linalg text: beside a C++ compiler, and as kernels grow.

    python benchmarks/compile_time.py corpus ../shared/corpus --peer PATH/TO/triton-adapter-opt
    python benchmarks/compile_time.py growth

Times are CPU times, and each is the least of `--repeats` runs. Ours are taken in a warm process, the peer's
are of its whole process.
"""

import argparse
import os
import subprocess
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from statistics import median

from rich.progress import track

import tilewright

PEER_PASSES = [
    "--discrete-mask-access-conversion",
    "--triton-to-annotation",
    "--triton-to-unstructure",
    "--triton-to-hivm",
    "--triton-to-hfusion",
    "--triton-to-llvm",
    "--bubble-up-operation",
    "--triton-to-linalg=global-kernel=false named-ops=true",
]


def our_seconds(text: str, target: str = "linalg") -> float:
    start = time.process_time()
    tilewright.compile(text, to=target)
    return time.process_time() - start


def peer_seconds(peer: Path, kernel: Path) -> float | None:
    """None if the peer refuses the kernel."""
    child = subprocess.Popen(
        [peer, kernel, *PEER_PASSES], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    return None if child.returncode else usage.ru_utime + usage.ru_stime


def compare_with_peer(options: argparse.Namespace) -> None:
    kernels = sorted(options.folder.rglob("kernel.ttir"))[:: options.every]
    our_seconds(kernels[0].read_text())
    ours, pairs = [], []
    for kernel in track(kernels, "compiling", transient=True):
        ours.append(1e3 * min(our_seconds(kernel.read_text()) for _ in range(options.repeats)))
        theirs = [peer_seconds(options.peer.resolve(), kernel) for _ in range(options.repeats)]
        if all(theirs):
            pairs.append((ours[-1], 1e3 * min(filter(None, theirs))))
    print(f"all {len(kernels)} kernels: median {median(ours):.0f} ms, most {max(ours):.0f} ms")
    our_median, peer_median = map(median, zip(*pairs))
    print(f"the {len(pairs)} that the peer takes: median {our_median:.0f} ms, peer {peer_median:.0f} ms")
    print(f"ratio of medians {our_median / peer_median:.1f}")
    print(f"median ratio {median(our / peer for our, peer in pairs):.1f}")


def _kernel(steps: int, block: int, step: Callable[[int, str, str, str], str]) -> str:
    """`step` gets `i` and the types of floats, integers and pointers, and makes `%v{i + 1}` from `%v{i}`."""
    types = [f"tensor<{block}x{element}>" for element in ("f32", "i32", "!tt.ptr<f32>")]
    _, integers, pointers = types
    return f"""tt.func public @kernel(%x: !tt.ptr<f32>, %n: i32) {{
        %zero = arith.constant 0 : i32
        %one = arith.constant 1 : i32
        %lanes = tt.make_range {{end = {block} : i32, start = 0 : i32}} : {integers}
        %ns = tt.splat %n : i32 -> {integers}
        %mask = arith.cmpi slt, %lanes, %ns : {integers}
        %xs = tt.splat %x : !tt.ptr<f32> -> {pointers}
        %p0 = tt.addptr %xs, %lanes : {pointers}, {integers}
        %v0 = tt.load %p0, %mask : {pointers}
        {"".join(step(i, *types) for i in range(steps))}
        tt.store %p0, %v{steps}, %mask : {pointers}
        tt.return
    }}"""


def _arithmetic(i: int, floats: str, integers: str, pointers: str) -> str:
    return f"""%e{i} = arith.mulf %v{i}, %v0 : {floats}
        %f{i} = arith.addf %e{i}, %v{i} : {floats}
        %v{i + 1} = math.absf %f{i} : {floats}
    """


def _accesses(i: int, floats: str, integers: str, pointers: str) -> str:
    return f"""%p{i + 1} = tt.addptr %p{i}, %ns : {pointers}, {integers}
        %l{i} = tt.load %p{i + 1}, %mask : {pointers}
        %v{i + 1} = arith.addf %v{i}, %l{i} : {floats}
    """


def _loops(i: int, floats: str, integers: str, pointers: str) -> str:
    return f"""%v{i + 1}, %p{i + 1} = scf.for %i{i} = %zero to %n step %one
            iter_args(%a{i} = %v{i}, %q{i} = %p{i}) -> ({floats}, {pointers}) : i32 {{
        %l{i} = tt.load %q{i}, %mask : {pointers}
        %s{i} = arith.addf %a{i}, %l{i} : {floats}
        %r{i} = tt.addptr %q{i}, %ns : {pointers}, {integers}
        scf.yield %s{i}, %r{i} : {floats}, {pointers}
    }}
    """


def peak_bytes(text: str, target: str) -> int:
    tracemalloc.start()
    tilewright.compile(text, to=target)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def measure_growth(options: argparse.Namespace) -> None:
    print(f"{'kernel':12}{'steps':>12}{'seconds':>14}{'time':>8}{'memory':>8}  lines at block 64, 65536")
    for step in (_arithmetic, _accesses, _loops):
        texts = [_kernel(steps, 64, step) for steps in (options.steps, 10 * options.steps)]
        blocks = texts[0], _kernel(options.steps, 65536, step)
        narrow, wide = (tilewright.compile(text, to=options.to).count("\n") for text in blocks)
        short, long = (min(our_seconds(text, options.to) for _ in range(options.repeats)) for text in texts)
        small, large = (peak_bytes(text, options.to) for text in texts)
        print(
            f"{step.__name__[1:]:12}{options.steps:6}{10 * options.steps:6}{short:7.2f}{long:7.2f}"
            f"{long / short:7.1f}x{large / small:7.1f}x{narrow:19}{wide:7}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--repeats", type=int, default=3)
    commands = parser.add_subparsers(required=True)
    corpus = commands.add_parser(
        "corpus", help="time every kernel.ttir in a folder, beside triton-adapter-opt"
    )
    corpus.add_argument("folder", type=Path)
    corpus.add_argument("--peer", type=Path, required=True, help="the path of triton-adapter-opt")
    corpus.add_argument("--every", type=int, default=1, help="take only every so many kernels")
    corpus.set_defaults(run=compare_with_peer)
    growth = commands.add_parser("growth", help="time kernels, and the same with ten times the ops")
    growth.add_argument("--steps", type=int, default=100)
    growth.add_argument("--to", default="linalg", help="the level to compile to")
    growth.set_defaults(run=measure_growth)
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
