"""A product with one live row uses each element of `b` once, so it need not hold `b` in a tile."""

from dataclasses import dataclass

from xdsl.dialects.builtin import AnyFloat, TensorType
from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.analysis.cpu.layouts import lengths_of
from tilewright.analysis.cpu.micro_kernels import MICRO_KERNELS
from tilewright.analysis.effects import is_pure
from tilewright.analysis.flow import operands_behind, traced
from tilewright.dialects import cpu
from tilewright.dialects.shapes import element_of, shape_of
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder, apply_patterns, rewrites
from tilewright.rewriting.control_flow import if_else, region, repeated
from tilewright.transforms.cpu.kernel_pass import KernelPass
from tilewright.transforms.cpu.tile_accesses import get, put

_NO_WRITES = (cpu.LoopOp, cpu.GetOp, cpu.SetOp, cpu.LoadOp, cpu.PrefetchOp, cpu.ReduceOp, cpu.YieldOp)


def _is_likely_one(rows: SSAValue) -> bool:
    """Triton compiles in a size of 1. Other products are not worth the time that two versions take."""

    def sources(value: SSAValue) -> list[SSAValue]:
        return [] if isinstance(value.owner, arith.IndexCastOp) else list(operands_behind(value))

    return any(arith.constant_value(value) == 1 for value in traced([rows], sources))


def _has_plain_operands(op: cpu.MatmulOp) -> bool:
    shape = shape_of(op.result.type)
    kernel = MICRO_KERNELS[op.kernel.data]
    lies_by_rows = op.panel.value.data == shape[-1] and kernel.group == 1
    return len(shape) == 2 and not op.transposed and (op.takes_columns or lies_by_rows)


def _loader_of(op: cpu.MatmulOp) -> cpu.LoopOp | None:
    """The loop that loads `b` and does nothing else, if it could run where `op` does."""
    loop = op.b.owner
    if not isinstance(loop, cpu.LoopOp) or loop.parent is not op.parent or not op.b.has_one_use():
        return None
    columns = shape_of(op.result.type)[-1]
    shape = (columns, op.depth) if op.takes_columns else (op.depth, columns)
    *body, last = loop.block.ops
    if len(loop.results) != 1 or loop.shape != shape or not loop.outputs[0].has_one_use():
        return None
    if not isinstance(last, cpu.SetOp) or last.terms != list(zip(loop.indices, (shape[1], 1))):
        return None
    passed: Operation | None = loop
    while passed and passed is not op:
        if not all(isinstance(each, _NO_WRITES) or is_pure(each) for each in passed.walk()):
            return None
        passed = passed.next_op
    return loop if any(isinstance(each, cpu.LoadOp) for each in body) else None


def _add(b: TileBuilder, lhs: SSAValue, rhs: SSAValue) -> SSAValue:
    return b.binary(arith.AddfOp if isinstance(lhs.type, AnyFloat) else arith.AddiOp, lhs, rhs)


def _multiply(b: TileBuilder, lhs: SSAValue, rhs: SSAValue, type: Attribute) -> SSAValue:
    kind = arith.MulfOp if isinstance(type, AnyFloat) else arith.MuliOp
    return b.binary(kind, b.cast(lhs, type), b.cast(rhs, type))


def _sums(b: TileBuilder, op: cpu.MatmulOp, loader: cpu.LoopOp) -> SSAValue:
    """The first row of `a @ b`, by a loop that takes the place of `loader`."""
    type = element_of(op.result.type)
    columns = shape_of(op.result.type)[-1]
    loop = b.insert(cpu.LoopOp.over(loader.shape, [TensorType(type, [columns])]))
    column, k = loop.indices if op.takes_columns else reversed(loop.indices)
    (totals,) = loop.outputs
    b = b.at_end(loop.block)
    *body, last = loader.block.ops
    copies = repeated(b, body, dict(zip(loader.indices, loop.indices)))
    element = copies.get(last.operands[-1], last.operands[-1])
    product = _multiply(b, get(b, op.a, [k], [op.depth]), element, type)
    if op.takes_columns:
        combiner = region(b, [type, type], lambda b, *pair: [_add(b, *pair)], cpu.YieldOp)
        b.insert(cpu.ReduceOp.create(operands=[product, totals], regions=[combiner]))
    else:
        so_far = get(b, totals, [column], [columns])
        put(
            b, totals, [column], [columns], b.select(b.compare("eq", k, 0), product, _add(b, so_far, product))
        )
    return loop.results[0]


def _first_row(b: TileBuilder, op: cpu.MatmulOp, loader: cpu.LoopOp) -> SSAValue:
    sums = _sums(b, op, loader)
    *rows, columns = lengths = lengths_of(op.result)
    loop = b.insert(cpu.LoopOp.over(lengths, [op.result.type]))
    loop.set_upper([*[1] * len(rows), columns])
    b = b.at_end(loop.block)
    total = get(b, sums, loop.indices[-1:], [columns])
    if op.c is not None:
        total = _add(b, get(b, op.c, loop.indices, lengths), total)
    put(b, loop.outputs[0], loop.indices, lengths, total)
    return loop.results[0]


@rewrites(cpu.MatmulOp)
def _fuse_single_row(b: TileBuilder, op: cpu.MatmulOp) -> SSAValue | None:
    if not (_is_likely_one(op.rows) and _has_plain_operands(op) and (loader := _loader_of(op))):
        return None
    if arith.constant_value(op.rows) == 1:
        result = _first_row(b, op, loader)
    else:
        (result,) = if_else(
            b,
            b.compare("eq", op.rows, 1),
            lambda b: [_first_row(b, op, loader)],
            lambda b: [repeated(b, [loader, op], {})[op.result]],
        ).results
    b.erase(loader)
    return result


@dataclass(frozen=True)
class FuseSingleRowsPass(KernelPass):
    """Multiply the elements of `b` as they are loaded, where only the first row of a product is wanted.

        %b = cpu.loop (%k < 64, %j < 64) do {          %sums = cpu.loop (%k < 64, %j < 64) do {
          %w = cpu.load %weights[...]           ->       %w = cpu.load %weights[...]
        %c = cpu.matmul %a, %b, %one, ...                %p = arith.mulf (cpu.get %a[%k]), %w

    A kernel for a GPU decodes one token so. If the count of rows is not known, each product tests it.
    """

    name = "cpu-fuse-single-rows"

    def run_on(self, function: Operation) -> None:
        apply_patterns(function, _fuse_single_row)
