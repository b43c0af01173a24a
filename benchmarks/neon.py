"""The native engine's AArch64 code, by `llvm-mca`'s models of Arm cores. Nothing is timed.

    python benchmarks/neon.py matmul     # each micro-kernel's inner loop, as a share of the peak
    python benchmarks/neon.py kernels    # how much of each benchmark's work is in vector code

`kernels` runs the first programs of each launch under qemu, only to count how often each basic block runs.
Needs pytest, torch, Triton, LLVM 22's tools and, for `kernels`, `python-aarch64` (docs/processors.md).
"""

import argparse
import os
import sys
import tempfile
from collections import Counter
from itertools import product
from math import prod
from pathlib import Path
from statistics import median
from typing import NamedTuple
from unittest import mock

import timing
from kernels import BENCHMARKS
from kernels.benchmark import Benchmark

import tilewright
from tilewright.runtime import arrays
from tilewright.runtime.arguments import bind
from tilewright.runtime.introspect import signature_of
from tilewright.runtime.native.build import assembly_text, compile_binary
from tilewright.runtime.native.host import Cpu
from tilewright.runtime.native.sharing import Sharing, SharingTest
from tilewright.runtime.signature import Signature
from tilewright.triton_backend.arguments import for_engine
from tilewright.triton_backend.launcher import Launcher

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))

from support import assembly, emulation, mca

WORK_TO_RUN = 1 << 21
HOT = 0.05
"""A loop is hot if it takes this share of a benchmark's cycles."""


class Launch(NamedTuple):
    text: str
    signature: Signature
    blockify: int
    sharing: Sharing
    arguments: tuple
    """The grid, then what `emulation.relocatable` gives, with files for the storages."""


def launches_of(benchmark: Benchmark, folder: Path) -> list[Launch]:
    """The first launch of each kernel, with its memory saved in `folder`. They also run, on this machine."""
    launches: dict[str, Launch] = {}
    call = Launcher.__call__

    def watch(launcher, *words):
        grid, text = words[:3], words[4]
        if text not in launches:
            given = [*launcher._flatten(words[9:])]
            signature = signature_of(tilewright.parse(text))
            values, storages, pointers = emulation.relocatable(
                signature, bind(signature, for_engine(signature, given))
            )
            files = [str(folder / f"{len(launches)}.{number}") for number in range(len(storages))]
            for storage, file in zip(storages, files):
                arrays.bytes_at(storage).tofile(file)
            options = launcher._metadata.auto_blockify_size, SharingTest(signature)(given)
            launches[text] = Launch(text, signature, *options, (grid, values, files, pointers))
        call(launcher, *words)

    with mock.patch.object(Launcher, "__call__", watch):
        benchmark.with_triton(*benchmark.inputs())
    return list(launches.values())


def profile(launch: Launch, cpu: Cpu) -> list[tuple[float, assembly.Block]]:
    """Each block that runs, and how often it would in the whole launch."""
    module = mca.lowered(launch.text, cpu, launch.blockify, launch.sharing)
    text = assembly_text(module, cpu)
    blocks = assembly.basic_blocks(text)
    binary = compile_binary(module, launch.signature, cpu)
    counting = binary._replace(objects=[assembly.with_counters(text, blocks)]).to_bytes()
    programs = -(-prod(launch.arguments[0]) // binary.group_size)
    sampled = min(programs, max(WORK_TO_RUN // binary.work, 2))
    guest = emulation.emulator("armv8.6")
    counts = guest.call(assembly.count_blocks, counting, len(blocks), *launch.arguments, sampled)
    return [(count * programs / sampled, block) for count, block in zip(counts, blocks) if count]


class Mix(NamedTuple):
    one_lane: float
    vector_cycles: float
    hot_loops: int
    vector_loops: int

    def cells(self) -> list[str]:
        return [
            f"{self.one_lane:.0%}",
            f"{self.vector_cycles:.0%}",
            f"{self.vector_loops} of {self.hot_loops}",
        ]


def mix_of(runs: list[tuple[float, assembly.Block]], cpu: Cpu) -> Mix:
    kinds: Counter[str] = Counter()
    for count, block in runs:
        kinds.update({kind: count * number for kind, number in mca.kinds_in(block.instructions).items()})
    # The model is slow, and blocks that hardly run change nothing.
    runs = [(count, block) for count, block in runs if count * len(block.instructions) > kinds.total() / 2000]
    each = mca.cycles_of([block.instructions for _, block in runs], cpu)
    costs = [(count * cycles, block) for (count, block), cycles in zip(runs, each, strict=True)]
    total = sum(cost for cost, _ in costs)
    in_vectors = sum(cost for cost, block in costs if mca.is_vector_code(block.instructions))
    hot = [block.instructions for cost, block in costs if block.is_loop and cost > HOT * total]
    hot = [loop for loop in hot if not mca.only_prefetches(loop)]
    return Mix(kinds["lane"] / kinds.total(), in_vectors / total, len(hot), sum(map(mca.is_vector_code, hot)))


def print_kernels(benchmarks: list[Benchmark], cpus: list[Cpu]) -> None:
    os.environ["TILEWRIGHT_NUM_THREADS"] = "1"
    figures = ["one-lane instructions", "cycles in vector code", "hot loops that are vector code"]
    timing.print_headings(["kernel", "core"], figures)
    found: dict[str, list[Mix]] = {cpu.name: [] for cpu in cpus}
    for benchmark in benchmarks:
        with tempfile.TemporaryDirectory() as folder:
            launches = launches_of(benchmark, Path(folder))
            for cpu in cpus:
                mix = mix_of([run for launch in launches for run in profile(launch, cpu)], cpu)
                found[cpu.name].append(mix)
                timing.print_cells([benchmark.name, cpu.name, *mix.cells()])
    for core, mixes in found.items():
        one_lane, vector_cycles, hot_loops, vector_loops = zip(*mixes)
        overall = Mix(median(one_lane), median(vector_cycles), sum(hot_loops), sum(vector_loops))
        timing.print_cells([f"all {len(mixes)}: medians and sums", core, *overall.cells()])


def print_matmuls(cpus: list[Cpu]) -> None:
    timing.print_headings(
        ["core", "operands", "instruction", "block"], ["share of the peak", "`a` transposed"]
    )
    for cpu, operand in product(cpus, ("f32", "f16", "bf16", "i8")):
        plain, turned = (mca.matmul_loop(operand, cpu, transposed) for transposed in (False, True))
        labels = [cpu.name, f"`{operand}`", f"`{plain.instruction}`", plain.block]
        timing.print_cells([*labels, f"{plain.share:.0%}", f"{turned.share:.0%}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("subject", choices=["matmul", "kernels"])
    parser.add_argument("kernels", nargs="*", help="names or shell patterns")
    parser.add_argument("--cores", nargs="+", choices=mca.CPUS, default=list(mca.CPUS))
    parser.add_argument("--held-out", action="store_true", help="add the kernels that are kept out of tuning")
    options = parser.parse_args()
    cpus = [mca.CPUS[name] for name in options.cores]
    if options.subject == "matmul":
        print_matmuls(cpus)
        return
    benchmarks = dict(BENCHMARKS)
    if options.held_out:
        from kernels import held_out

        benchmarks |= held_out.BENCHMARKS
    names = timing.matching(benchmarks, options.kernels)
    if not names:
        parser.error(f"no kernel matches {' '.join(options.kernels)}")
    print_kernels([benchmarks[name] for name in names], cpus)


if __name__ == "__main__":
    main()
