"""From `tt.dot` to `cpu.matmul`: the micro-kernel, its block of registers, and the layout of its operands."""

from collections.abc import Collection
from dataclasses import asdict, dataclass

from xdsl.dialects.builtin import StringAttr, UnitAttr
from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.analysis.cpu.layouts import element_bytes
from tilewright.analysis.cpu.micro_kernels import MICRO_KERNELS, MicroKernel, micro_kernel_for
from tilewright.dialects import cpu, tt
from tilewright.dialects.cpu.syntax import array, integer
from tilewright.dialects.shapes import element_of, shape_of, with_element
from tilewright.dialects.upstream import arith
from tilewright.errors import CompileError
from tilewright.rewriting import TileBuilder, apply_patterns, rewrites
from tilewright.transforms.cleanup import remove_dead_code
from tilewright.transforms.cpu.kernel_pass import KernelPass
from tilewright.transforms.cpu.transposes import is_turned, turned_back

_MOST_ROWS = 8
"""With more, the rows that are left over would be too many."""
_WIDEST_PLAIN_ROW_BYTES = 256
"""The columns of a block in a wider `b` fall in too few sets of the cache."""
_FEWEST_ROWS_TO_PACK_FOR = 32
_MOST_ROWS_FOR_INNER_PRODUCTS = 16


def _micro_kernel(dot: tt.DotOp, dots: Collection[str] = ()) -> MicroKernel:
    a, b, c = map(element_of, dot.operand_types)
    kernel = micro_kernel_for(a, b, c, shape_of(dot.a.type)[-1], dots)
    if kernel is None:
        raise CompileError(f"uses the type {c}, which the native engine does not support")
    return kernel


def _matmul(
    b: TileBuilder, dot: tt.DotOp, kernel: MicroKernel, factors: list[SSAValue], **layout: Attribute
) -> SSAValue:
    *_, rows, columns = shape_of(dot.result.type)
    if kernel.is_biased:
        factors[0] = b.binary(arith.XOrIOp, factors[0], -128)
    addend = [] if arith.constant_value(dot.c) == 0 else [b.cast(dot.c, kernel.sum)]
    operands = [*factors, b.index(rows), b.index(columns), *addend]
    type = with_element(dot.result.type, kernel.sum)
    product = b.make(cpu.MatmulOp, operands, type, kernel=StringAttr(kernel.name), **layout)
    return b.cast(product, element_of(dot.result.type))


@rewrites(tt.DotOp)
def plain_matmul(b: TileBuilder, dot: tt.DotOp) -> SSAValue:
    """An element at a time, on operands as they lie."""
    kernel = _micro_kernel(dot)
    factors = [b.cast(factor, kernel.operand) for factor in (dot.a, dot.b)]
    return _matmul(b, dot, kernel, factors, block=array([1, 1]), panel=integer(shape_of(dot.b.type)[-1]))


@rewrites(tt.DotOp)
def _inner_products(
    b: TileBuilder, dot: tt.DotOp, lanes: int, registers: int, dots: Collection[str], by_lane: bool
) -> SSAValue | None:
    """For a few rows, summing the lanes of each result costs less than transposing `b`."""
    *_, rows, columns = shape_of(dot.result.type)
    depth = shape_of(dot.a.type)[-1]
    if rows > _MOST_ROWS_FOR_INNER_PRODUCTS or columns % 4 or depth % (4 * lanes) or not is_turned(dot.b):
        return None
    kernel = _micro_kernel(dot, [name for name in dots if not MICRO_KERNELS[name].is_biased])
    width = min(4, lanes * 4 // element_bytes(kernel.sum))
    factors = [b.cast(factor, kernel.operand) for factor in (dot.a, turned_back(b, dot.b, {}))]
    return _matmul(b, dot, kernel, factors, block=array([registers // 8, width]), panel=integer(1))


@rewrites(tt.DotOp)
def _packed_matmul(
    b: TileBuilder, dot: tt.DotOp, lanes: int, registers: int, dots: Collection[str], by_lane: bool
) -> SSAValue:
    *batch, rows, columns = shape_of(dot.result.type)
    depth = shape_of(dot.a.type)[-1]
    kernel = _micro_kernel(dot, dots if columns % lanes == 0 else ())
    # A block takes three quarters of the registers. The rest hold a row of `b` and an element of `a`.
    lanes = lanes * 4 // max(element_bytes(kernel.sum), 4)
    width = min(columns & -columns, lanes * registers // 8)
    # To multiply by lanes, each row keeps a register of `a` too.
    sums = registers // 2 if by_lane else registers * 3 // 4
    height = min(sums // max(width // lanes, 1), _MOST_ROWS)
    is_wide = (
        columns * element_bytes(kernel.sum) > _WIDEST_PLAIN_ROW_BYTES and rows >= _FEWEST_ROWS_TO_PACK_FOR
    )
    is_b_turned = is_turned(dot.b)
    panel = width if is_wide or is_b_turned else columns
    layout: dict[str, Attribute] = {"block": array([height, width]), "panel": integer(panel)}

    left = dot.a
    if kernel.group == 1 and is_turned(left):
        left = turned_back(b, left, {})
        layout["transposed"] = UnitAttr()
    right = b.cast(turned_back(b, dot.b, {}) if is_b_turned else dot.b, kernel.operand)
    if is_b_turned or panel < columns or kernel.group > 1:
        along_k = [depth // kernel.group, kernel.group]
        along_n = [columns // panel, panel]
        right = b.reshape(right, [*batch, *(along_n + along_k if is_b_turned else along_k + along_n)])
        order = (0, 2, 1, 3) if is_b_turned else (2, 0, 3, 1)
        right = b.transpose(right, [*range(len(batch)), *(len(batch) + axis for axis in order)])
    return _matmul(b, dot, kernel, [b.cast(left, kernel.operand), right], **layout)


@dataclass(frozen=True)
class PackMatmulsPass(KernelPass):
    """Give each product the processor's best micro-kernel, and pack `b` in the panels that it reads.

        %c = tt.dot %a, %b, %zeros     ->     %0 = tt.reshape %b : tensor<32x128xf32> -> tensor<32x1x8x16xf32>
                                              %1 = tt.trans %0 {order = array<i32: 2, 0, 3, 1>}
                                              %c = cpu.matmul %a, %1, %rows, %columns {panel = 16, ...}

    An operand that is a transpose is taken as it lies.
    """

    name = "cpu-pack-matmuls"

    lanes: int = 8
    registers: int = 16
    dots: tuple[str, ...] = ()
    """The processor's instructions for sums of narrow products."""
    by_lane: bool = False
    """Whether the processor multiplies a vector by one lane of another."""

    def run_on(self, function: Operation) -> None:
        patterns = (pattern.given(**asdict(self)) for pattern in (_inner_products, _packed_matmul))
        if apply_patterns(function, *patterns):
            remove_dead_code(function)


@rewrites(tt.DotOp)
def _widen_dot(b: TileBuilder, dot: tt.DotOp, dots: Collection[str]) -> SSAValue | None:
    kernel = _micro_kernel(dot, dots)
    operands = list(map(b.cast, dot.operands, (kernel.operand, kernel.operand, kernel.sum)))
    if operands == list(dot.operands):
        return None
    return b.cast(b.insert(tt.DotOp(*operands)).result, element_of(dot.result.type))


@dataclass(frozen=True)
class WidenDotsPass(KernelPass):
    """Give each `tt.dot` the element types of its micro-kernel, and leave it a `tt.dot`.

    tt.dot %a, %b, %c : f16     ->     tt.dot (arith.extf %a), (arith.extf %b), %c : f32
    """

    name = "cpu-widen-dots"

    dots: tuple[str, ...] = ()

    def run_on(self, function: Operation) -> None:
        apply_patterns(function, _widen_dot.given(dots=self.dots))
