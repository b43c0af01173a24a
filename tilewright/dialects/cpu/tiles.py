"""Ops on whole tiles, and the place of a tile in memory."""

from collections.abc import Sequence
from math import prod
from typing import Self

from xdsl.dialects.builtin import IntAttr, IntegerAttr, StringAttr, TensorType, UnitAttr, i1
from xdsl.ir import Attribute, ParametrizedAttribute, SSAValue
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.traits import Pure

from tilewright.dialects.cpu.syntax import CpuOp, array, integer, numbers_of
from tilewright.dialects.forms import require
from tilewright.dialects.shapes import element_of, shape_of
from tilewright.dialects.tts.index_lists import INDEX, STATIC_LIST


@irdl_attr_definition
class ArenaAttr(ParametrizedAttribute):
    """The encoding of a tile that lies, in row-major order, at this offset of its thread's arena."""

    name = "cpu.arena"

    offset: IntAttr

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            return [IntAttr(parser.parse_integer(allow_negative=False))]

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string(f"<{self.offset.data}>")


@irdl_op_definition
class MatmulOp(CpuOp):
    """`a @ b`, plus `c` if there is one, by the micro-kernel `kernel`, in blocks of the shape `block`.

    The operands are `a`, `b`, how many rows and columns are wanted, any `c`, and any rows to prefetch: their
    address, count, and distance and length in bytes. `b` lies in panels of `panel` columns. In a panel, the
    elements that one instruction sums are adjacent. With `transposed`, `a` lies column by column.
    If panels are one column wide and blocks are wider, vectors run along `k`.
    """

    name = "cpu.matmul"

    a = operand_def(TensorType)
    b = operand_def(TensorType)
    rows = operand_def(INDEX)
    columns = operand_def(INDEX)
    rest = var_operand_def()
    kernel = prop_def(StringAttr)
    block_array = prop_def(STATIC_LIST, prop_name="block")
    panel = prop_def(IntegerAttr)
    transposed = opt_prop_def(UnitAttr)
    result = result_def(TensorType)

    traits = traits_def(Pure())

    @property
    def c(self) -> SSAValue | None:
        return next((value for value in self.rest if isinstance(value.type, TensorType)), None)

    @property
    def upcoming(self) -> list[SSAValue]:
        return [value for value in self.rest if not isinstance(value.type, TensorType)]

    @property
    def block(self) -> tuple[int, ...]:
        return numbers_of(self, "block")

    @property
    def takes_columns(self) -> bool:
        return self.panel.value.data == 1 < self.block[1]

    @property
    def depth(self) -> int:
        return prod(shape_of(self.a.type)) // prod(shape_of(self.result.type)[:-1])

    def verify_(self) -> None:
        shape = shape_of(self.result.type)
        require(len(shape) >= 2 and len(self.block) == 2 and min(self.block) > 0, "needs matrices")
        require(prod(shape_of(self.b.type)) * shape[-2] == prod(shape) * self.depth, "the shapes do not fit")
        require(self.panel.value.data in (1, self.block[1], shape[-1]), "a panel is a column, a block or all")
        require(self.c is None or self.c.type == self.result.type, "`c` must have the result's type")
        require(len(self.upcoming) % 4 == 0, "rows to prefetch take four operands")


@irdl_op_definition
class TransposeOp(CpuOp):
    """Sees its operand as having `shape`, and permutes the axes, in squares of `block` that fit registers.

    The last axis moves. Each of its elements is a `group` of adjacent ones.
    """

    name = "cpu.transpose"

    source = operand_def(TensorType)
    shape_array = prop_def(STATIC_LIST, prop_name="shape")
    order_array = prop_def(STATIC_LIST, prop_name="order")
    block = prop_def(IntegerAttr)
    result = result_def(TensorType)

    traits = traits_def(Pure())

    @classmethod
    def of(
        cls, source: SSAValue, shape: Sequence[int], order: Sequence[int], block: int, type: Attribute
    ) -> Self:
        properties = {"shape": array(shape), "order": array(order), "block": integer(block)}
        return cls.create(operands=[source], result_types=[type], properties=properties)

    @property
    def shape(self) -> tuple[int, ...]:
        return numbers_of(self, "shape")

    @property
    def order(self) -> tuple[int, ...]:
        return numbers_of(self, "order")

    @property
    def group(self) -> int:
        return prod(shape_of(self.source.type)) // prod(self.shape)

    def verify_(self) -> None:
        shape = self.shape
        require(sorted(self.order) == list(range(len(shape))) and shape, "the order must name each axis once")
        require(self.order[-1] != len(shape) - 1, "the last axis must move")
        block = self.block.value.data
        require(block > 1 and shape[-1] % block == shape[self.order[-1]] % block == 0, "needs whole blocks")
        _require_same_elements(self.source, self.result)


@irdl_op_definition
class CopyOp(CpuOp):
    """The same elements in another place, and perhaps in another shape."""

    name = "cpu.copy"

    source = operand_def(TensorType)
    result = result_def(TensorType)

    traits = traits_def(Pure())

    def verify_(self) -> None:
        _require_same_elements(self.source, self.result)


def _require_same_elements(source: SSAValue, result: SSAValue) -> None:
    sizes = {prod(shape_of(tile.type)) for tile in (source, result)}
    require(len(sizes) == 1 and element_of(source.type) == element_of(result.type), "must keep the elements")


@irdl_op_definition
class MemoizeOp(CpuOp):
    """The tile that its body yields, unless this thread has made it from the same keys in this launch.

    Up to `slots` tiles are kept, in a `table` at that offset of the arena. The result lies there, and
    lasts until the op runs again. `is_new` says whether the body ran.
    """

    name = "cpu.memoize"

    keys = var_operand_def()
    slots = prop_def(IntegerAttr)
    table = opt_prop_def(IntegerAttr)
    result = result_def(TensorType)
    is_new = result_def(i1)
    body = region_def("single_block")

    def verify_(self) -> None:
        end = self.body.block.last_op
        require(end is not None and end.operand_types == (self.result.type,), "must yield its result")
        require(self.slots.value.data > 0, "needs a slot")
