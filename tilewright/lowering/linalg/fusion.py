"""Gathering elementwise ops into one, so that the tiles between them need no buffers.

Numerics write one op of the kernel as dozens, which no back end should have to find again.
"""

from collections import defaultdict
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass

from tilewright.analysis.flow import blocks_of, operations
from tilewright.analysis.kinds import is_arithmetic
from tilewright.dialects import tt
from tilewright.dialects.shapes import element_of, has_axes
from tilewright.dialects.tt.types import is_number, is_tile
from tilewright.dialects.upstream import arith
from tilewright.lowering.linalg.numbers import users_attributes
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.edits import erase, replace_op


def _can_fuse(op: Operation) -> bool:
    """An op with a user's attributes stays one of its own, which carries them."""
    if not (is_arithmetic(op) or type(op) is tt.BitcastOp) or len(op.results) != 1:
        return False
    result = op.results[0]
    on_numbers = all(is_number(value.type) for value in (result, *op.operands))
    return has_axes(result) and is_tile(result.type) and on_numbers and not users_attributes(op)


def _groups(block: Block) -> list[list[Operation]]:
    """An op joins the group that has all its users. Each is in program order, and ends in its one result."""
    last_of: dict[Operation, Operation] = {}
    members = defaultdict(list)
    for op in reversed(block.ops):
        if _can_fuse(op):
            wanted_by = {last_of.get(use.operation) for use in op.results[0].uses}
            last = last_of[op] = (wanted_by.pop() if len(wanted_by) == 1 else None) or op
            members[last].append(op)
    return [group[::-1] for group in members.values() if len(group) > 1]


def _fuse(group: list[Operation]) -> None:
    last = group[-1]
    body = Block()
    inputs = []
    elements: dict[SSAValue, SSAValue] = {}
    for op in group:
        for operand in op.operands:
            if operand not in elements and has_axes(operand):
                inputs.append(operand)
                elements[operand] = body.insert_arg(element_of(operand.type), len(body.args))
        kind = arith.BitcastOp if type(op) is tt.BitcastOp else type(op)
        operands = [elements.get(operand, operand) for operand in op.operands]
        (result,) = op.results
        element = TileBuilder(op).at_end(body).make(kind, operands, element_of(result.type), **op.properties)
        elements[result] = element
    b = TileBuilder(last)
    b.at_end(body).insert(tt.MapElementwiseReturnOp([element]))
    replace_op(last, *b.insert(tt.MapElementwiseOp(inputs, last.result_types, Region(body))).results)
    for op in group[:-1]:
        erase(op)


@dataclass(frozen=True)
class FuseElementwisePass(ModulePass):
    """Make one `tt.map_elementwise` of the elementwise ops whose results only each other use.

    Nothing is computed twice, and nothing moves into a loop.

    ```mlir
    %shifted = arith.subf %x, %top : tensor<4xf32>
    %power = math.exp %shifted : tensor<4xf32>
    // becomes
    %power = "tt.map_elementwise"(%x, %top) <{pack = 1 : i32}> ({
    ^bb0(%a: f32, %b: f32):
      %0 = arith.subf %a, %b : f32
      %1 = math.exp %0 : f32
    ```
    """

    name = "tt-fuse-elementwise"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in [block for inner in operations(op) if inner.regions for block in blocks_of(inner)]:
            for group in _groups(block):
                _fuse(group)
