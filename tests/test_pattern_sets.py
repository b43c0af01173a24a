"""Our patterns under xDSL's stock walker, which also drops dead ops and goes on until nothing changes."""

import pytest
from support.corpus import ROOT, case_id, cases, sample
from support.recorded import assert_engine_replays, assert_passes_keep, assert_replays
from support.upstream import load_linalg, needs_upstream
from xdsl.pattern_rewriter import GreedyRewritePatternApplier, PatternRewriteWalker
from xdsl.transforms.canonicalize import CanonicalizePass

import tilewright
from tilewright import patterns
from tilewright.dialects import tt
from tilewright.dialects.upstream import arith
from tilewright.passes.runner import run_passes
from tilewright.rewriting import apply_patterns, rewrites
from tilewright.runtime.cases import KERNEL_FILE
from tilewright.runtime.introspect import signature_of
from tilewright.syntax.printer import print_module
from tilewright.transforms.cleanup import CleanupPass
from tilewright.transforms.inline import InlinePass
from tilewright.transforms.structure_control_flow import StructureControlFlowPass


@rewrites(arith.SubiOp)
def subtract_by_adding(b, op):
    """A user's pattern, which puts new ops in the way of ours."""
    return b.add(op.lhs, b.mul(op.rhs, -1))


def walk(module, *sets):
    members = [pattern for each in sets for pattern in each]
    PatternRewriteWalker(GreedyRewritePatternApplier(members)).rewrite_module(module)
    module.verify()


def structured(folder, size):
    module = run_passes(tilewright.parse(folder / KERNEL_FILE), [StructureControlFlowPass(), InlinePass()])
    walk(module, patterns.raise_pointers(), patterns.folds())
    walk(module, [subtract_by_adding], patterns.auto_blockify(size))
    walk(module, patterns.split_pointers(), [subtract_by_adding])
    run_passes(module, [CleanupPass()])
    walk(module, patterns.refine_views(), [subtract_by_adding])
    return run_passes(module, [CleanupPass()])


def numerics(keep):
    sets = patterns.expand_libdevice(), patterns.safe_integers(), patterns.widen_narrow_floats()
    return *sets, patterns.expand_conversions(keep)


@pytest.mark.slow(keep=3)
@pytest.mark.parametrize("folder", sample(cases(), 12), ids=case_id)
def test_from_pointers_to_plain_arithmetic(folder):
    module = structured(folder, size=3)
    walk(module, *numerics(keep=()), patterns.expand_math())
    assert not [op.name for op in module.walk() if isinstance(op, tt.LoadOp | tt.ExternElementwiseOp)]
    assert_engine_replays(folder, "reference", print_module(module))


@needs_upstream
@pytest.mark.parametrize("folder", sample(cases(), 6), ids=case_id)
def test_down_to_linalg(folder):
    module = structured(folder, size=1)
    walk(module, *numerics(keep=("f16", "bf16")))
    for stage in (patterns.compute_to_linalg, patterns.memory_to_memref, patterns.functions_to_func):
        walk(module, stage())
    signature = signature_of(tilewright.parse(folder / KERNEL_FILE))
    assert_replays(folder, load_linalg(print_module(module), signature))


@pytest.mark.parametrize("folder", sample(cases(), 8), ids=case_id)
def test_stock_canonicalize_keeps_the_values(folder):
    assert_passes_keep(folder, [CanonicalizePass()])


@pytest.mark.parametrize("type", ["i1", "i8", "i64", "tensor<4xi32>"])
def test_integer_guards_are_added_once(type):
    real = "tensor<4xf16>" if type.startswith("tensor") else "f32"
    names = ["divsi", "divui", "floordivsi", "ceildivui", "remsi", "remui", "shli", "shrsi", "shrui"]
    lines = [f"%{name} = arith.{name} %a, %b : {type}" for name in names]
    lines += [f"%{name} = arith.{name} %x : {real} to {type}" for name in ("fptosi", "fptoui")]
    body = "\n".join(lines)
    module = tilewright.parse(f"tt.func @f(%a: {type}, %b: {type}, %x: {real}) {{\n{body}\ntt.return\n}}")
    originals = [op for op in module.walk() if op.dialect_name() == "arith"]
    apply_patterns(module, patterns.safe_integers())
    assert [op.name for op in originals if op.parent is not None] == []
    assert not apply_patterns(module, patterns.safe_integers())


def test_the_manual_lists_every_set():
    page = (ROOT / "docs/rewriting.md").read_text(encoding="utf-8")
    assert [name for name in patterns.__all__ if f"| `{name}(" not in page] == []
