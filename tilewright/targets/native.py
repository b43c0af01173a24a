"""From Triton IR through `cpu` to LLVM IR and machine code."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import IO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.target import Target as OutputTarget

from tilewright.errors import Error
from tilewright.lowering.cpu.passes import FusePass, StructuredToCpuPass
from tilewright.passes.runner import run_passes
from tilewright.processors import Processor
from tilewright.runtime.cases import Case
from tilewright.runtime.introspect import signature_of
from tilewright.runtime.kernel import Engine, Kernel
from tilewright.runtime.native.binary import Binary
from tilewright.runtime.native.build import assembly_text, compile_binary, llvm_text
from tilewright.runtime.native.host import Cpu, host_cpu
from tilewright.runtime.native.launcher import native_engine
from tilewright.runtime.native.sharing import Sharing
from tilewright.runtime.replay import replay
from tilewright.runtime.signature import Signature
from tilewright.targets.record import Options, Target
from tilewright.targets.structured import structured_passes
from tilewright.timing import timed
from tilewright.transforms import numerics
from tilewright.transforms.cpu.accumulators import ReduceInLoopPass
from tilewright.transforms.cpu.atomics import ExpandAtomicsPass, LockAtomicsPass
from tilewright.transforms.cpu.bands import BandGridPass
from tilewright.transforms.cpu.coalesce import CoalesceLoopsPass
from tilewright.transforms.cpu.demanded_elements import DemandedElementsPass
from tilewright.transforms.cpu.divisions import DivideInFloatsPass
from tilewright.transforms.cpu.fma import WidenFmaPass
from tilewright.transforms.cpu.grid import GridLoopPass, OrderGridPass
from tilewright.transforms.cpu.interleave import InterleaveWritesPass
from tilewright.transforms.cpu.look_ahead import LookAheadPass
from tilewright.transforms.cpu.matmuls import PackMatmulsPass, WidenDotsPass
from tilewright.transforms.cpu.memoize import MemoizePass
from tilewright.transforms.cpu.outline import OutlinePass
from tilewright.transforms.cpu.padding import TrimPaddingPass
from tilewright.transforms.cpu.plan_arena import PlanArenaPass
from tilewright.transforms.cpu.polls import InsertPollsPass
from tilewright.transforms.cpu.prefetch import PrefetchPass
from tilewright.transforms.cpu.privatize_atomics import PrivatizeAtomicsPass
from tilewright.transforms.cpu.repeats import ReadRepeatsOncePass
from tilewright.transforms.cpu.single_rows import FuseSingleRowsPass
from tilewright.transforms.cpu.storages import AssumeStoragesPass
from tilewright.transforms.cpu.tiny_programs import BatchTinyProgramsPass
from tilewright.transforms.cpu.transposes import (
    CancelTransposesPass,
    TransposeInRegistersPass,
    TurnAccessesPass,
)
from tilewright.transforms.cpu.unswitch import UnswitchLoopsPass
from tilewright.transforms.cpu.vectorize import VectorizePass
from tilewright.transforms.cpu.waits import ReportWaitsPass


def tile_passes(blockify: int = 1) -> list[ModulePass]:
    """These hold for any processor and any arguments, and the reference engine runs what they give."""
    return [
        *structured_passes(blockify, [BatchTinyProgramsPass()]),
        numerics.ExpandLibdevicePass(),
        numerics.WidenNarrowFloatsPass(),
        ReadRepeatsOncePass(),
        TurnAccessesPass(),
        ReduceInLoopPass(),
        CancelTransposesPass(),
        TrimPaddingPass(),
    ]


def cpu_passes(processor: Processor, sharing: Sharing = ()) -> list[ModulePass]:
    """Afterwards every op is one that the LLVM printer has a rule for."""
    return [
        AssumeStoragesPass(sharing),
        GridLoopPass(),
        ReportWaitsPass(),
        OrderGridPass(),
        BandGridPass(),
        PrivatizeAtomicsPass(),
        InterleaveWritesPass(),
        PackMatmulsPass(processor.lanes, processor.registers, processor.dots, processor.multiplies_by_lane),
        TransposeInRegistersPass(processor.lanes),
        FusePass(),
        StructuredToCpuPass(),
        LookAheadPass(),
        DemandedElementsPass(),
        FuseSingleRowsPass(),
        LockAtomicsPass(),
        ExpandAtomicsPass(),
        MemoizePass(),
        PrefetchPass(),
        UnswitchLoopsPass(processor.masked_widths),
        CoalesceLoopsPass(),
        VectorizePass(processor.lanes, processor.masked_widths),
        numerics.SafeIntegersPass(),
        DivideInFloatsPass(),
        numerics.ExpandConversionsPass(keep=("f16",) if processor.converts_half else ()),
        *([] if processor.has_fma else [WidenFmaPass()]),
        numerics.ExpandMathPass(
            keep=(*numerics.ExpandMathPass.keep, "absi", "ctpop", "ctlz", "cttz"), doubles=processor.has_fma
        ),
        # Those in the formulas of math functions need not be correctly rounded.
        *([] if processor.has_fma else [WidenFmaPass(exact=False)]),
        PlanArenaPass(),
        InsertPollsPass(),
        OutlinePass(),
    ]


def optimisations() -> list[str]:
    """The passes of `cpu_passes` that a kernel can be built without."""
    needed = (
        GridLoopPass,
        ReportWaitsPass,
        StructuredToCpuPass,
        ExpandAtomicsPass,
        PlanArenaPass,
        InsertPollsPass,
    )
    passes = cpu_passes(host_cpu().processor)
    return [each.name for each in passes if each.name.startswith("cpu-") and not isinstance(each, needed)]


def _binary(
    tiles: ModuleOp, signature: Signature, cpu: Cpu, sharing: Sharing, without: Collection[str] = ()
) -> Binary:
    """Consumes `tiles`, which has been through `tile_passes`."""
    run_passes(tiles, [each for each in cpu_passes(cpu.processor, sharing) if each.name not in without])
    return compile_binary(tiles, signature, cpu)


def engine(tiles: ModuleOp, signature: Signature, options: Options, without: Collection[str] = ()) -> Engine:
    cpu = host_cpu()
    return native_engine(lambda sharing: _binary(tiles.clone(), signature, cpu, sharing, without))


def build(module: ModuleOp, *, blockify: int = 1, cpu: Cpu | None = None, sharing: Sharing = ()) -> Binary:
    """Machine code that can be stored, for `cpu` or for this machine. Consumes `module`."""
    signature = signature_of(module)
    run_passes(module, tile_passes(blockify))
    with timed("Engine"):
        return _binary(module, signature, cpu or host_cpu(), sharing)


def blame(module: ModuleOp, case: Case, options: Options) -> str:
    """For a case that fails, though the reference engine finds it right after `tile_passes`."""
    signature = signature_of(module)
    run_passes(module, tile_passes(options.blockify))
    # An early pass may only let a later one make its mistake, so the last is tried first.
    for name in reversed(optimisations()):
        try:
            if not replay(case, Kernel(signature, engine(module, signature, options, without=[name]))):
                return f"the values are right without {name}"
        except Error:
            continue
    return "the values are wrong without each optimisation too, so they change in the engine's own lowering"


def _to_cpu(options: Options) -> list[ModulePass]:
    return [*tile_passes(options.blockify), *cpu_passes(host_cpu().processor)]


def _assembly(tiles: ModuleOp, options: Options) -> str:
    return assembly_text(run_passes(tiles, cpu_passes(host_cpu().processor)), host_cpu())


CPU = Target("cpu", _to_cpu)
LLVM = Target("llvm", _to_cpu, lambda module, options: llvm_text(module, host_cpu()))
NATIVE = Target("native", lambda options: tile_passes(options.blockify), _assembly, engine)


@dataclass(frozen=True)
class PrepareNativePass(ModulePass):
    """Make accesses contiguous along their last axis, shrink accumulators and widen the operands of `dot`."""

    name = "tts-prepare-native"

    multiplies_bf16: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        widen = WidenDotsPass(("dpbf16ps",) if self.multiplies_bf16 else ())
        run_passes(op, [TurnAccessesPass(), widen, ReduceInLoopPass(), CancelTransposesPass()])


@dataclass(frozen=True)
class LLVMTarget(OutputTarget):
    """LLVM IR for this machine, from `tt` or `tts`, or from `cpu` once all its passes have run."""

    name = "llvm-ir"

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        if not any(op.dialect_name() == "cpu" for op in module.walk()):
            run_passes(module, _to_cpu(Options()))
        output.write(llvm_text(module, host_cpu()))
