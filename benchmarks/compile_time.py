"""How long Triton IR text takes to compile: beside a C++ compiler or another checkout, and as kernels grow.

    python benchmarks/compile_time.py corpus ../shared/corpus --peer PATH/TO/triton-adapter-opt
    python benchmarks/compile_time.py native ../shared/corpus --other PATH/TO/bin/python
    python benchmarks/compile_time.py growth --to native

Times are CPU times, and each is the least of `--repeats` runs. Ours are taken in a warm process, the peer's
are of its whole process.
"""

import argparse
import multiprocessing
import os
import resource
import subprocess
import sys
import time
from contextlib import ExitStack
from math import nan
from pathlib import Path
from statistics import mean, median

from growing_kernels import STEPS, kernel
from rich.progress import track

import tilewright

BLOCKS = (256, 65536)
PEER_PATIENCE_SECONDS = 10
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
# Given the path of a kernel, it answers with seconds. It must keep to what every release has.
NATIVE_WORKER = """
import os, pathlib, sys, time
import tilewright

def cpu_seconds():
    times = os.times()
    return time.process_time() + times.children_user + times.children_system

print(pathlib.Path(tilewright.__file__).parent, flush=True)
for line in sys.stdin:
    text = pathlib.Path(line.removesuffix("\\n")).read_text("utf-8")
    start = cpu_seconds()
    tilewright.load(text, "native")
    print(cpu_seconds() - start, flush=True)
"""


def our_seconds(text: str, target: str = "linalg") -> float:
    start = time.process_time()
    if target == "native":
        tilewright.load(text, "native")
    else:
        tilewright.compile(text, to=target)
    return time.process_time() - start


def peer_seconds(peer: Path, path: Path) -> float | None:
    """None if the peer refuses the kernel, or does not finish."""
    child = subprocess.Popen([peer, path, *PEER_PASSES], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    resource.prlimit(child.pid, resource.RLIMIT_CPU, (PEER_PATIENCE_SECONDS,) * 2)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    return None if child.returncode else usage.ru_utime + usage.ru_stime


def kernel_files(options: argparse.Namespace) -> list[Path]:
    kernels = sorted(options.folder.rglob("kernel.ttir"))[:: options.every]
    if not kernels:
        raise SystemExit(f"there is no kernel.ttir under {options.folder}")
    return kernels


def compare_with_peer(options: argparse.Namespace) -> None:
    kernels = kernel_files(options)
    our_seconds(kernels[0].read_text())
    ours, pairs = [], []
    for path in track(kernels, "compiling", transient=True):
        ours.append(1e3 * min(our_seconds(path.read_text()) for _ in range(options.repeats)))
        theirs = [peer_seconds(options.peer.resolve(), path) for _ in range(options.repeats)]
        if all(theirs):
            pairs.append((ours[-1], 1e3 * min(filter(None, theirs))))
    print(f"all {len(kernels)} kernels: median {median(ours):.0f} ms, most {max(ours):.0f} ms")
    our_median, peer_median = map(median, zip(*pairs))
    print(f"the {len(pairs)} that the peer takes: median {our_median:.0f} ms, peer {peer_median:.0f} ms")
    print(f"ratio of medians {our_median / peer_median:.1f}")
    print(f"median ratio {median(our / peer for our, peer in pairs):.1f}")


def native_seconds(worker: subprocess.Popen, path: Path) -> float:
    print(path, file=worker.stdin, flush=True)
    if answer := worker.stdout.readline():
        return float(answer)
    raise SystemExit(f"{worker.args[0]} did not compile {path}")


def compare_with_checkout(options: argparse.Namespace) -> None:
    kernels = kernel_files(options)
    times = []
    with ExitStack() as stack:
        workers = []
        for side, python in (("ours", sys.executable), ("other", options.other)):
            # Isolated, or both would import the checkout in the current folder.
            command = [python, "-I", "-c", NATIVE_WORKER]
            worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            workers.append(stack.enter_context(worker))
            if not (package := worker.stdout.readline().strip()):
                raise SystemExit(f"{python} cannot import tilewright")
            print(f"{side}: {package}")
            native_seconds(worker, kernels[0])
        for path in track(kernels, "compiling", transient=True):
            turns = [[native_seconds(worker, path) for worker in workers] for _ in range(options.repeats)]
            times.append([1e3 * min(seconds) for seconds in zip(*turns)])
    ours, other = zip(*times)
    print(f"\n{f'{len(kernels)} kernels':12}{'ours, ms':>10}{'other, ms':>11}{'ratio':>7}")
    for name, statistic in (("mean", mean), ("median", median), ("most", max)):
        our_time, other_time = statistic(ours), statistic(other)
        print(f"{name:12}{our_time:10.0f}{other_time:11.0f}{our_time / other_time:7.2f}")
    print("\nour slowest:")
    for (our_time, other_time), path in sorted(zip(times, kernels), reverse=True)[:5]:
        print(f"{'':12}{our_time:10.0f}{other_time:11.0f}  {path.parent.relative_to(options.folder)}")


def _peak_growth(text: str, target: str) -> int:
    """By how much compiling `text` raises the peak of resident memory, once a small kernel has warmed up."""
    our_seconds(kernel("loops", 1), target)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    our_seconds(text, target)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before


def peak_mebibytes(text: str, target: str) -> float:
    """In a process of its own, which has no freed memory to use again, and does not inherit our peak."""
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        return pool.apply(_peak_growth, (text, target)) / 1024


def measure_growth(options: argparse.Namespace) -> None:
    steps, target = options.steps, options.to
    level = "llvm" if target == "native" else target
    print(f"{'':12}{'seconds':>16}{'':7}{'MiB':>16}{'':7}{'lines at block':>16}")
    print(f"{'kernel':12}" + f"{steps:8}{10 * steps:8}{'':7}" * 2 + "".join(f"{size:8}" for size in BLOCKS))
    for kind in options.kind or STEPS:
        texts = kernel(kind, steps), kernel(kind, 10 * steps)
        lines = [tilewright.compile(kernel(kind, steps, size), to=level).count("\n") for size in BLOCKS]
        # Both sizes take turns and run for equally long, so that the machine's slow spells hit them alike.
        runs = [
            (mean(our_seconds(texts[0], target) for _ in range(10)), our_seconds(texts[1], target))
            for _ in range(options.repeats)
        ]
        seconds = list(map(min, zip(*runs)))
        memory = [peak_mebibytes(text, target) for text in texts]
        pairs = (
            f"{few:8.2f}{many:8.2f}{many / few if few else nan:6.1f}x" for few, many in (seconds, memory)
        )
        print(f"{kind:12}{''.join(pairs)}{lines[0]:8}{lines[1]:8}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--repeats", type=int, default=3)
    commands = parser.add_subparsers(required=True)
    folder = argparse.ArgumentParser(add_help=False)
    folder.add_argument("folder", type=Path)
    folder.add_argument("--every", type=int, default=1, help="take only every so many kernels")
    corpus = commands.add_parser(
        "corpus", parents=[folder], help="time every kernel.ttir in a folder, beside triton-adapter-opt"
    )
    corpus.add_argument("--peer", type=Path, required=True, help="the path of triton-adapter-opt")
    corpus.set_defaults(run=compare_with_peer)
    native = commands.add_parser(
        "native", parents=[folder], help="the same up to loaded machine code, beside another checkout"
    )
    native.add_argument("--other", type=Path, required=True, help="a Python that has the other installed")
    native.set_defaults(run=compare_with_checkout)
    growth = commands.add_parser("growth", help="time kernels, and the same with ten times the ops")
    growth.add_argument("--steps", type=int, default=100)
    growth.add_argument("--to", default="linalg", choices=["linalg", "native"], help="text, or machine code")
    growth.add_argument("--kind", action="append", choices=STEPS, help="default: all")
    growth.set_defaults(run=measure_growth)
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
