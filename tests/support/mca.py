"""Reading AArch64 assembly, and asking `llvm-mca` what its blocks cost."""

import json
import re
import subprocess
from collections import Counter
from typing import NamedTuple

from support.assembly import basic_blocks
from support.sketch import Sketch

import tilewright
from tilewright.dialects import cpu as cpu_dialect
from tilewright.passes.runner import run_passes
from tilewright.runtime.native.build import assembly_text
from tilewright.runtime.native.host import Cpu
from tilewright.targets.native import cpu_passes, tile_passes

_ARMV82 = "+neon,+lse,+fullfp16,+dotprod"
_FEATURES = {
    "cortex-a72": "+neon",
    "neoverse-n1": _ARMV82,
    "neoverse-v2": _ARMV82 + ",+fp16fml,+bf16,+i8mm",
    "apple-m1": _ARMV82 + ",+fp16fml",
}
CPUS = {name: Cpu("aarch64-unknown-linux-gnu", name, f"{on},-sme,-sve") for name, on in _FEATURES.items()}
_TRIPS = 100

_VECTOR = re.compile(r"\bv\d+\.\d+[bhsd]|\bq\d+\b")
_ONE_LANE = re.compile(
    r"(bl|blr)\s"  # A call.
    r"|(ld|st)1\s.*\}\[|(mov|ins)\s+v\d+\.[bhsd]\[|[us]?mov\s+[wx]\d+, v"  # A lane is moved.
    r"|(f(?!mov)\w+|[su]cvtf)\s+\w+, [hsdwx]\d"  # Scalar arithmetic on floats.
    r"|(ld|st)u?r(s?[bh]|sw)?\s+w\d+, \[x"  # One integer, other than on the stack.
)
_MULTIPLIES = re.compile(r"(f?mla|[fs]mlal2?|sdot|bfdot)\s")


def kinds_in(instructions):
    """How many work on a `vector`, and on one `lane`. The `other` ones are mostly addresses and branches."""
    return Counter(
        "lane" if _ONE_LANE.match(each) else "vector" if _VECTOR.search(each) else "other"
        for each in instructions
    )


def is_vector_code(instructions):
    kinds = kinds_in(instructions)
    return kinds["vector"] > kinds["lane"]


def only_prefetches(instructions):
    return {each.split()[0] for each in instructions if each.startswith(("prf", "ld", "st"))} == {"prfm"}


def lowered(text, cpu, blockify=1, sharing=()):
    return run_passes(tilewright.parse(text), [*tile_passes(blockify), *cpu_passes(cpu.processor, sharing)])


def cycles_of(blocks, cpu):
    """For one run of each list of instructions, if it were a loop on data in the first cache."""
    text = "".join("\n".join(["# LLVM-MCA-BEGIN", *block, "# LLVM-MCA-END\n"]) for block in blocks)
    # The model takes a call to last a hundred cycles, and some models lack the atomic instructions.
    text = re.sub(r"(?m)^bl(r?)\s", r"b\1 ", text)
    command = ["llvm-mca-22", f"-mtriple={cpu.triple}", f"-mcpu={cpu.name}", f"-iterations={_TRIPS}", "-json"]
    options = ["-instruction-info=0", "-resource-pressure=0", "-skip-unsupported-instructions=lack-sched"]
    report = subprocess.run(
        [*command, *options], input=text, capture_output=True, text=True, check=True
    ).stdout
    return [region["SummaryView"]["TotalCycles"] / _TRIPS for region in json.loads(report)["CodeRegions"]]


class MatmulLoop(NamedTuple):
    instruction: str
    block: str
    share: float
    """Of the peak, which is as many of that instruction in independent chains, and nothing else."""


def product_of(operand, transposed):
    total = "i32" if operand == "i8" else "f32"
    k = Sketch(a=f"*{operand}", b=f"*{operand}", c=f"*{total}")
    place = k.arange(64)[:, None] * 64 + k.arange(64)[None, :]
    a, b, c = (k.load(pointer + place) for pointer in (k.a, k.b, k.c))
    a = a.permute(1, 0) if transposed else a
    k.store(k.c + place, k.op(f"tt.dot {a}, {b}, {c} : {a.type} * {b.type} -> {c.type}", c.shape, total))
    return k.text()


def matmul_loop(operand, cpu, transposed=False):
    """The inner loop of a product of 64 by 64 tiles."""
    module = lowered(product_of(operand, transposed), cpu)
    height, width = next(op.block for op in module.walk() if isinstance(op, cpu_dialect.MatmulOp))
    blocks = [block.instructions for block in basic_blocks(assembly_text(module, cpu))]
    loop = max(blocks, key=lambda block: sum(map(bool, map(_MULTIPLIES.match, block))))
    multiplies = list(filter(_MULTIPLIES.match, loop))
    chains = [re.sub(r"v\d+(.*?)v\d+(.*?)v\d+", rf"v{at}\1v0\2v1", multiplies[0]) for at in range(2, 32)]
    ours, peak = cycles_of([loop, chains], cpu)
    share = peak / len(chains) * len(multiplies) / ours
    return MatmulLoop(multiplies[0].split()[0], f"{height} x {width}", share)
