"""The steps from the structured level to upstream MLIR. Each leaves valid IR."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from tilewright.analysis.effects import is_pure
from tilewright.analysis.flow import operations
from tilewright.dialects.upstream import arith
from tilewright.lowering.linalg import accesses, atomics, combining, elementwise, movement, pointers
from tilewright.lowering.linalg.debugging import lower_assert, lower_print
from tilewright.lowering.linalg.functions import Function, functions_in, lower_function
from tilewright.lowering.linalg.in_place import update_in_place
from tilewright.lowering.linalg.scans import lower_scan
from tilewright.lowering.linalg.signatures import retype_pointers
from tilewright.rewriting import PatternSet, apply_patterns
from tilewright.rewriting.edits import erase, replace_op
from tilewright.syntax.diagnostics import error_at

COMPUTE = PatternSet(elementwise.PATTERNS, movement.PATTERNS, combining.PATTERNS, lower_scan, lower_print)
COMPUTE_AND_ASSERTIONS = PatternSet(COMPUTE, lower_assert)
_ON_MEMREFS = PatternSet(accesses.PATTERNS, atomics.PATTERNS, pointers.PATTERNS)
MEMORY = PatternSet(retype_pointers, _ON_MEMREFS)


def _only_computes(op: Operation) -> bool:
    if op.dialect_name() == "linalg":
        return all(inner.next_op is None or _only_computes(inner) for inner in operations(op))
    return not op.regions and is_pure(op)


def _tidy(function: Function) -> None:
    """Drop what the patterns have left unused, and keep one of each constant, at the top."""
    constants: dict[Attribute, Operation] = {}
    for op in reversed(operations(function)):
        if op.results and all(result.first_use is None for result in op.results) and _only_computes(op):
            erase(op)
        elif type(op) is arith.ConstantOp:
            twin = constants.setdefault(op.value, op)
            if twin is not op:
                replace_op(op, *twin.results)
    for op in constants.values():
        op.detach()
        Rewriter.insert_op(op, InsertPoint.at_start(function.body.blocks[0]))


@dataclass(frozen=True)
class LowerComputePass(ModulePass):
    """Lower the ops on tensors of numbers to linalg and tensor. Pointers and accesses stay.

    So do the ops that `tt-expand-libdevice` and `tt-expand-conversions` replace.

    ```mlir
    %c = arith.addf %a, %b : tensor<4xf32>
    // becomes
    %empty = tensor.empty() : tensor<4xf32>
    %c = linalg.generic {...} ins(%a, %b : ...) outs(%empty : tensor<4xf32>) {
    ^bb0(%x: f32, %y: f32, %unused: f32):
      %sum = arith.addf %x, %y : f32
      linalg.yield %sum : f32
    } -> tensor<4xf32>
    ```
    """

    name = "tt-compute-to-linalg"

    assert_to_cf: bool = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions_in(op):
            apply_patterns(function, COMPUTE_AND_ASSERTIONS if self.assert_to_cf else COMPUTE)
            _tidy(function)


@dataclass(frozen=True)
class LowerMemoryPass(ModulePass):
    """Lower views, their accesses and scalar pointers to memref. Pointers must have been split.

    ```mlir
    %view = tts.view %p[%start] strides: [1] : !tt.ptr<f32> -> !tts.view<tensor<4xf32>>
    %tile = tts.read %view : !tts.view<tensor<4xf32>>
    // becomes
    %buffer = memref.alloc() : memref<4xf32>
    %window = memref.reinterpret_cast %p to offset: [%start], sizes: [4], strides: [1] : ...
    "memref.copy"(%window, %buffer) : ...
    %tile = bufferization.to_tensor %buffer restrict writable : memref<4xf32> to tensor<4xf32>
    ```
    """

    name = "tts-memory-to-memref"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_patterns(op, retype_pointers)
        for function in functions_in(op):
            apply_patterns(function, _ON_MEMREFS)
            _tidy(function)


@dataclass(frozen=True)
class UpdateInPlacePass(ModulePass):
    """Have loops update the tiles that they carry in place, as upstream's bufferization wants.

    ```mlir
    scf.for ... iter_args(%top = %start) -> (tensor<4xf32>) {
      %higher = linalg.generic {...} ins(%top, %x : ...) outs(%empty : tensor<4xf32>) {
    // becomes
    scf.for ... iter_args(%top = %start) -> (tensor<4xf32>) {
      %higher = linalg.generic {...} ins(%x : ...) outs(%top : tensor<4xf32>) {
    ```
    """

    name = "linalg-update-in-place"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions_in(op):
            if update_in_place(function):
                _tidy(function)


@dataclass(frozen=True)
class LowerFunctionsPass(ModulePass):
    """Pass the grid as six arguments, and turn `tt.func` into `func.func`. Calls must have been inlined.

    ```mlir
    tt.func @kernel() -> i32 {
      %id = tt.get_program_id x : i32
      tt.return %id : i32
    }
    // becomes
    func.func @kernel(%num_programs_x: i32, ..., %program_id_x: i32, ...) -> i32 {
      func.return %program_id_x : i32
    }
    ```
    """

    name = "tt-functions-to-func"

    pids_to_func_args: bool = True
    tt_to_func_func: bool = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        options = {"takes_grid": self.pids_to_func_args, "to_func": self.tt_to_func_func}
        apply_patterns(op, lower_function.given(**options))


@dataclass(frozen=True)
class CheckUpstreamPass(ModulePass):
    """Refuse any op of Triton's or ours that is still there. It changes nothing.

    ```mlir
    %y = tt.precise_sqrt %x : f32
    // error: 'tt.precise_sqrt' cannot be lowered to linalg
    ```
    """

    name = "tt-check-upstream"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in operations(op):
            if inner.name.startswith(("tt.", "tts.", "pto.")):
                raise error_at(inner, "cannot be lowered to linalg")
