"""What stock `xdsl-opt` discovers: dialects, passes, frontends and targets. Each is imported on first use."""

from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name
from typing import Any

from xdsl.universe import Universe

from tilewright.errors import Error

PASSES = {
    "tt-structure-control-flow": "transforms.structure_control_flow:StructureControlFlowPass",
    "tt-expand-sub-vec-id": "transforms.sub_vec_id:ExpandSubVecIdPass",
    "tt-inline": "transforms.inline:InlinePass",
    "auto-blockify": "transforms.blockify.auto_blockify:AutoBlockifyPass",
    "triton-to-structured": "targets.triton_shared:TritonToStructuredPass",
    "triton-to-unstructured": "targets.triton_shared:TritonToUnstructuredPass",
    "tt-cleanup": "transforms.cleanup:CleanupPass",
    "tt-raise-pointers": "transforms.pointers.passes:RaisePointersPass",
    "tt-split-pointers": "transforms.pointers.passes:SplitPointersPass",
    "tts-refine-views": "transforms.pointers.passes:RefineViewsPass",
    "tt-expand-libdevice": "transforms.numerics:ExpandLibdevicePass",
    "tt-safe-integers": "transforms.numerics:SafeIntegersPass",
    "tt-widen-narrow-floats": "transforms.numerics:WidenNarrowFloatsPass",
    "tt-expand-conversions": "transforms.numerics:ExpandConversionsPass",
    "tt-expand-math": "transforms.numerics:ExpandMathPass",
    "tts-prepare-native": "targets.native:PrepareNativePass",
    "cpu-batch-tiny-programs": "transforms.cpu.tiny_programs:BatchTinyProgramsPass",
    "cpu-read-repeats-once": "transforms.cpu.repeats:ReadRepeatsOncePass",
    "cpu-turn-accesses": "transforms.cpu.transposes:TurnAccessesPass",
    "cpu-reduce-in-loop": "transforms.cpu.accumulators:ReduceInLoopPass",
    "cpu-cancel-transposes": "transforms.cpu.transposes:CancelTransposesPass",
    "cpu-trim-padding": "transforms.cpu.padding:TrimPaddingPass",
    "cpu-widen-dots": "transforms.cpu.matmuls:WidenDotsPass",
    "cpu-assume-storages": "transforms.cpu.storages:AssumeStoragesPass",
    "cpu-grid-loop": "transforms.cpu.grid:GridLoopPass",
    "cpu-report-waits": "transforms.cpu.waits:ReportWaitsPass",
    "cpu-order-grid": "transforms.cpu.grid:OrderGridPass",
    "cpu-band-grid": "transforms.cpu.bands:BandGridPass",
    "cpu-privatize-atomics": "transforms.cpu.privatize_atomics:PrivatizeAtomicsPass",
    "cpu-interleave-writes": "transforms.cpu.interleave:InterleaveWritesPass",
    "cpu-pack-matmuls": "transforms.cpu.matmuls:PackMatmulsPass",
    "cpu-transpose-in-registers": "transforms.cpu.transposes:TransposeInRegistersPass",
    "cpu-fuse": "lowering.cpu.passes:FusePass",
    "tts-to-cpu": "lowering.cpu.passes:StructuredToCpuPass",
    "cpu-look-ahead": "transforms.cpu.look_ahead:LookAheadPass",
    "cpu-demanded-elements": "transforms.cpu.demanded_elements:DemandedElementsPass",
    "cpu-fuse-single-rows": "transforms.cpu.single_rows:FuseSingleRowsPass",
    "cpu-lock-atomics": "transforms.cpu.atomics:LockAtomicsPass",
    "cpu-expand-atomics": "transforms.cpu.atomics:ExpandAtomicsPass",
    "cpu-memoize": "transforms.cpu.memoize:MemoizePass",
    "cpu-prefetch": "transforms.cpu.prefetch:PrefetchPass",
    "cpu-unswitch-loops": "transforms.cpu.unswitch:UnswitchLoopsPass",
    "cpu-coalesce-loops": "transforms.cpu.coalesce:CoalesceLoopsPass",
    "cpu-vectorize": "transforms.cpu.vectorize:VectorizePass",
    "cpu-widen-fma": "transforms.cpu.fma:WidenFmaPass",
    "cpu-divide-in-floats": "transforms.cpu.divisions:DivideInFloatsPass",
    "cpu-plan-arena": "transforms.cpu.plan_arena:PlanArenaPass",
    "cpu-insert-polls": "transforms.cpu.polls:InsertPollsPass",
    "cpu-outline": "transforms.cpu.outline:OutlinePass",
    "tt-call-externals": "lowering.linalg.externals:CallExternalsPass",
    "tt-fuse-elementwise": "lowering.linalg.fusion:FuseElementwisePass",
    "tt-compute-to-linalg": "lowering.linalg.passes:LowerComputePass",
    "tts-memory-to-memref": "lowering.linalg.passes:LowerMemoryPass",
    "linalg-booleans-to-bytes": "lowering.linalg.booleans:BooleansToBytesPass",
    "linalg-update-in-place": "lowering.linalg.passes:UpdateInPlacePass",
    "tt-functions-to-func": "lowering.linalg.passes:LowerFunctionsPass",
    "tt-check-upstream": "lowering.linalg.passes:CheckUpstreamPass",
    "triton-to-linalg": "targets.linalg:TritonToLinalgPass",
    "triton-to-linalg-experimental": "targets.linalg:TritonToLinalgExperimentalPass",
    "triton-arith-to-linalg": "targets.linalg:TritonArithToLinalgPass",
    "structured-to-memref": "targets.linalg:StructuredToMemrefPass",
    "unstructured-to-memref": "targets.linalg:UnstructuredToMemrefPass",
    "triton-ptr-to-memref": "targets.linalg:TritonPtrToMemrefPass",
    "triton-to-ptr": "targets.linalg:TritonToPtrPass",
    "reconcile-ptr-casts": "targets.linalg:ReconcilePtrCastsPass",
    "collapse-shape": "lowering.linalg.collapse:CollapseShapePass",
    "add-llvm-debug-info": "lowering.linalg.debug_info:AddDebugInfoPass",
    "tts-to-pto": "targets.ascend:StructuredToPTOPass",
    "ascend-batch-programs": "targets.ascend:BatchProgramsPass",
    "ascend-simplify-softmax": "transforms.ascend.floats:SimplifySoftmaxPass",
    "ascend-compute-in-half": "transforms.ascend.floats:ComputeInHalfPass",
    "ascend-select-kernel": "transforms.ascend.kernel:SelectKernelPass",
    "ascend-decompose": "transforms.ascend.decompose:DecomposePass",
    "ascend-legalize-dots": "transforms.ascend.dots:LegalizeDotsPass",
    "ascend-check-types": "transforms.ascend.kernel:CheckTypesPass",
    "ascend-remove-addresses": "transforms.ascend.addresses:RemoveAddressesPass",
    "ascend-choose-schedule": "lowering.pto.schedule:ChooseSchedulePass",
    "ascend-split-tiles": "transforms.ascend.split_tiles:SplitTilesPass",
    "ascend-shape-accesses": "transforms.ascend.accesses:ShapeAccessesPass",
    "ascend-move-by-runs": "transforms.ascend.runs:MoveByRunsPass",
    "ascend-expand-reductions": "transforms.ascend.reductions:ExpandReductionsPass",
    "ascend-zero-accumulators": "transforms.ascend.dots:ZeroAccumulatorsPass",
    "ascend-partition": "transforms.ascend.partition:PartitionPass",
    "ascend-share-rows": "transforms.ascend.share_rows:ShareRowsPass",
    "ascend-run-ahead": "transforms.ascend.run_ahead:RunAheadPass",
    "ascend-halve-sums": "transforms.ascend.halve_sums:HalveSumsPass",
    "ascend-trim-padding": "transforms.ascend.padding:TrimPaddingPass",
    "ascend-mark-cached-reads": "transforms.ascend.accesses:MarkCachedReadsPass",
    "ascend-plan-launch": "transforms.ascend.plan_launch:PlanLaunchPass",
    "ascend-to-pto": "lowering.pto.to_pto:AscendToPTOPass",
    "pto-expand-counts": "transforms.pto.expand_counts:ExpandCountsPass",
    "pto-reuse-tiles": "transforms.pto.reuse_tiles:ReuseTilesPass",
    "pto-flatten-loops": "transforms.pto.flatten_loops:FlattenLoopsPass",
    "pto-double-buffer": "transforms.pto.double_buffer:DoubleBufferPass",
    "tt-expand-remainder": "transforms.numerics.remainder:ExpandRemainderPass",
    "pto-expand-scalars": "transforms.pto.expand_scalars:ExpandScalarsPass",
    "pto-infer-layout": "transforms.pto.infer_layout:InferLayoutPass",
    "pto-insert-sync": "transforms.pto.insert_sync:InsertSyncPass",
    "pto-lower-pipes": "transforms.pto.lower_pipes:LowerPipesPass",
    "pto-legalize": "transforms.pto.legalize:LegalizePass",
    "pto-lower-upstream": "transforms.pto.lower_upstream:LowerUpstreamPass",
    "pto-pair-pipes": "transforms.pto.pair_pipes:PairPipesPass",
    "pto-plan-memory": "transforms.pto.plan_memory:PlanMemoryPass",
    "pto-resolve-reserved-buffers": "transforms.pto.resolve_buffers:ResolveReservedBuffersPass",
    "pto-select-target": "transforms.pto.select_target:SelectTargetPass",
    "pto-check-level": "transforms.pto.select_target:CheckLevelPass",
    "pto-check-addresses": "transforms.pto.select_target:CheckAddressesPass",
}

_DIALECTS = {
    "tt": "dialects.tt:TT",
    "tts": "dialects.tts:TTS",
    "cpu": "dialects.cpu:CPU",
    "pto": "dialects.pto:PTO",
    "ascend": "dialects.ascend:ASCEND",
}

_FRONTENDS = {"ttir": "syntax.frontend:TritonFrontend", "pto": "syntax.frontend:PTOFrontend"}

_TARGETS = {"cpp": "lowering.ascend_c:CppTarget", "llvm-ir": "targets.native:LLVMTarget"}


def _exiting_on_refusal(method: str, kind: Any) -> type:
    """`xdsl-opt` would answer the refusal of a pass or a target with a traceback."""

    def call(*arguments: Any) -> None:
        try:
            getattr(kind, method)(*arguments)
        except Error as error:
            raise SystemExit(str(error)) from None

    return type(kind.__name__, (kind,), {method: call, "__doc__": kind.__doc__})


def _lazy(
    table: dict[str, str], adapt: Callable[[Any], Any] = lambda found: found
) -> dict[str, Callable[[], Any]]:
    def loader(path: str) -> Callable[[], Any]:
        return lambda: adapt(resolve_name(f"tilewright.{path}"))

    return {name: loader(path) for name, path in table.items()}


UNIVERSE = Universe(
    all_dialects=_lazy(_DIALECTS),
    all_passes=_lazy(PASSES, partial(_exiting_on_refusal, "apply")),
    all_frontends=_lazy(_FRONTENDS),
    all_targets=_lazy(_TARGETS, partial(_exiting_on_refusal, "emit")),
)
