"""The rewrite kit, under its own driver and under xDSL's stock walker."""

import pytest
from xdsl.dialects.builtin import i1, i8, i32, i64
from xdsl.pattern_rewriter import (
    GreedyRewritePatternApplier,
    PatternRewriteWalker,
    RewritePattern,
    op_type_rewrite_pattern,
)

import tilewright
from tilewright.analysis.constants import literal
from tilewright.dialects import tt
from tilewright.dialects.traits import Elementwise, MovesElements, Rearranges
from tilewright.dialects.upstream import arith
from tilewright.rewriting import PatternSet, TileBuilder, apply_patterns, rewrites
from tilewright.syntax.diagnostics import source_position

KERNEL = """
tt.func @kernel(%p: !tt.ptr<i32>, %x: i32, %flag: i1) {
  %square = arith.muli %x, %x : i32 loc("kernel.py":7:3)
  %chosen = arith.select %flag, %square, %x : i32
  %tile = tt.splat %chosen : i32 -> tensor<1xi32>
  %back = tt.unsplat %tile : tensor<1xi32>
  %q = tt.addptr %p, %x : !tt.ptr<i32>, i32
  tt.store %q, %back : !tt.ptr<i32>
  tt.return
}
"""


def stock(module, *patterns):
    return PatternRewriteWalker(GreedyRewritePatternApplier(list(patterns))).rewrite_module(module)


def repeatedly(module, *patterns):
    return apply_patterns(module, *patterns, repeatedly=True)


any_driver = pytest.mark.parametrize("drive", [apply_patterns, repeatedly, stock])


@pytest.fixture
def module():
    return tilewright.parse(KERNEL)


def find(module, kind):
    return [op for op in module.walk() if isinstance(op, kind)]


@rewrites(arith.MuliOp)
def product_to_sum(b, op):
    return b.add(op.lhs, op.rhs)


class SumToDifference(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: arith.AddiOp, rewriter):
        rewriter.replace(op, arith.SubiOp(op.lhs, op.rhs))


@any_driver
@pytest.mark.parametrize(
    "build",
    [
        lambda b, op: b.add(op.lhs, op.rhs),
        lambda b, op: [b.add(op.lhs, op.rhs)],
        lambda b, op: arith.AddiOp(op.lhs, op.rhs),
        lambda b, op: b.insert(arith.AddiOp(op.lhs, op.rhs)),
    ],
    ids=["value", "list", "new op", "inserted op"],
)
def test_a_replacement_keeps_the_location(module, drive, build):
    assert drive(module, rewrites(arith.MuliOp)(build))
    module.verify()
    (total,) = find(module, arith.AddiOp | arith.MuliOp)
    assert (total.name, source_position(total)) == ("arith.addi", ("kernel.py", 7, 3))


@any_driver
def test_what_a_pattern_builds_before_it_declines_is_removed(module, drive):
    @rewrites(arith.MuliOp)
    def hesitant(b, op):
        b.add(b.add(op.lhs, 1), 2)

    assert not drive(module, hesitant)
    assert module.is_structurally_equivalent(tilewright.parse(KERNEL))


@any_driver
def test_a_change_in_place_and_an_erased_neighbour(module, drive):
    @rewrites(tt.SplatOp)
    def mark(b, op, value):
        if "mark" in op.attributes:
            return None
        op.attributes["mark"] = value
        b.replace(op.next_op, op.src)
        return op

    assert drive(module, mark.given(value=i8), rewrites(tt.UnsplatOp)(lambda b, op: pytest.fail("erased")))
    module.verify()
    assert not find(module, tt.UnsplatOp)


@any_driver
def test_the_producer_of_an_operand_may_go_first(module, drive):
    @rewrites(tt.UnsplatOp)
    def cancel(b, op):
        splat = op.src.owner
        b.erase(splat)
        return splat.src

    drive(module, cancel, rewrites(tt.SplatOp)(lambda b, op: None))
    module.verify()
    assert not find(module, tt.SplatOp | tt.UnsplatOp)


@pytest.mark.parametrize(("drive", "left"), [(apply_patterns, "addi"), (repeatedly, "subi"), (stock, "subi")])
def test_new_ops_are_offered_again_only_on_request(module, drive, left):
    drive(module, PatternSet(SumToDifference(), PatternSet(product_to_sum)))
    (op,) = find(module, arith.MuliOp | arith.AddiOp | arith.SubiOp)
    assert (op.name, source_position(op)) == (f"arith.{left}", ("kernel.py", 7, 3))


def test_the_first_pattern_to_change_an_op_wins(module):
    declines = rewrites(arith.MuliOp)(lambda b, op: None)
    apply_patterns(module, declines, product_to_sum, rewrites(arith.MuliOp)(lambda b, op: op.lhs))
    assert len(find(module, arith.AddiOp)) == 1


@pytest.mark.parametrize(
    ("trait", "names"),
    [
        (Elementwise, ["arith.muli", "arith.select", "tt.addptr"]),
        (MovesElements, ["arith.select", "tt.splat", "tt.unsplat"]),
        (Rearranges, ["tt.splat"]),
    ],
)
def test_traits_match_upstream_ops_too(module, trait, names):
    seen = []
    apply_patterns(module, rewrites(trait)(lambda b, op: seen.append(op.name)))
    assert seen == names


@any_driver
def test_a_refusal_names_the_op_and_its_line(module, drive):
    @rewrites(arith.MuliOp)
    def refuse(b, op):
        raise tilewright.CompileError("has no multiplier")

    with pytest.raises(tilewright.CompileError) as caught:
        drive(module, refuse)
    assert str(caught.value) == "kernel.py:7:3: error: 'arith.muli' has no multiplier"
    assert hasattr(caught.value, "__notes__") == (drive is stock), "only xDSL's walker prints the module"


def test_the_decorator_needs_kinds():
    with pytest.raises(TypeError, match="classes of ops"):
        rewrites(lambda b, op: None)


def test_the_builder_folds_integers(module):
    (function,) = find(module, tt.FuncOp)
    _, x, flag = function.body.block.args
    b = TileBuilder(function.body.block.first_op)
    most = b.constant(2**31 - 1, i32)
    assert b.add(0, x) is b.mul(x, 1) is b.select(b.compare("slt", 0, most), x, 5) is x
    assert [literal(value) for value in (b.mul(x, 0), b.add(most, most), b.cast(most, i8))] == [0, -2, -1]
    assert b.sub(0, x).owner.name == "arith.subi"
    assert b.binary(arith.DivSIOp, most, 0).owner.name == "arith.divsi"
    assert b.cast(b.constant(1, i1), i64).owner.name == b.cast(flag, i64).owner.name == "arith.extui"
    assert (b.index_mul(x, 0), b.index_add(2, 3), b.index_sub(x, 0)) == (0, 5, x)
