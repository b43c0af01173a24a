"""Tiles of booleans as tiles of bytes.

Upstream MLIR gives each element of a `memref<8xi1>` a byte, but reads and writes a `vector<8xi1>` as bits.
So a tile of `i1` that one vectorised op and one scalar op share is garbled.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects import tensor
from xdsl.dialects.builtin import ModuleOp, TensorType, i1, i8
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from tilewright.analysis.flow import blocks_of, is_flow, operations, terminator
from tilewright.dialects.shapes import with_element
from tilewright.dialects.upstream import arith
from tilewright.lowering.linalg.functions import Function, functions_in
from tilewright.lowering.linalg.tensors import VIEWS, empty, generic
from tilewright.rewriting import TileBuilder

_WITH_BODIES = (linalg.GenericOp, linalg.ReduceOp, linalg.FillOp, linalg.BroadcastOp, linalg.TransposeOp)
_MOVEMENTS = (*VIEWS, tensor.EmptyOp, tensor.InsertSliceOp, tensor.ExtractOp, tensor.InsertOp)
_BITWISE = (arith.AndIOp, arith.OrIOp, arith.XOrIOp, arith.MaxUIOp, arith.MinUIOp)


def _holds_booleans(value: SSAValue) -> bool:
    return type(value.type) is TensorType and value.type.element_type == i1


def _takes_bytes(op: Operation) -> bool:
    return isinstance(op, (*_WITH_BODIES, *_MOVEMENTS)) or is_flow(op)


def _as_byte(b: TileBuilder, value: SSAValue) -> SSAValue:
    """Of a scalar that is still a boolean, so that its own users need not change."""
    byte = Rewriter.replace_value_with_new_type(value, i8)
    if uses := list(byte.uses):
        boolean = b.cast(byte, i1)
        for use in uses:
            use.operation.operands[use.index] = boolean
    return byte


def _converted(b: TileBuilder, tile: SSAValue, to_bytes: bool) -> SSAValue:
    element = i8 if to_bytes else i1
    result = empty(b, with_element(tile.type, element))
    return generic(b, [tile], [result], lambda b, x, _: [b.cast(x, element)]).results[0]


def _only_combines_bits(body: Block) -> bool:
    """Such a body can work on the bytes themselves, and upstream then still knows it as a reduction."""
    *ops, end = body.ops
    is_closed = all(value.owner in (body, *ops) for op in (*ops, end) for value in op.operands)
    return is_closed and set(body.arg_types) == {i1} and all(isinstance(op, _BITWISE) for op in ops)


def _convert_body(b: TileBuilder, op: Operation) -> None:
    body = op.regions[0].block
    if not isinstance(op, linalg.GenericOp) and _only_combines_bits(body):
        for value in (*body.args, *(result for inner in body.ops for result in inner.results)):
            Rewriter.replace_value_with_new_type(value, i8)
        return
    for operand, argument in zip(op.operands, body.args):
        if _holds_booleans(operand):
            _as_byte(b.at_start(body), argument)
    end = terminator(body)
    end.operands = [b.before(end).cast(x, i8) if x.type == i1 else x for x in end.operands]


def _convert_scalars(b: TileBuilder, op: Operation) -> None:
    if isinstance(op, linalg.FillOp | tensor.InsertOp):
        op.operands[0] = b.cast(op.operands[0], i8)
    if isinstance(op, tensor.ExtractOp):
        _as_byte(b.after(op), op.result)
    elif isinstance(op, _WITH_BODIES):
        _convert_body(b, op)


def _defined_by(op: Operation) -> Sequence[SSAValue[Any]]:
    arguments = (argument for block in blocks_of(op) for argument in block.args) if op.regions else ()
    return [value for value in (*op.results, *arguments) if _holds_booleans(value)]


def _is_at_border(definer: Operation, tile: SSAValue) -> bool:
    return not all(map(_takes_bytes, (definer, *(use.operation for use in tile.uses))))


def _convert_function(function: Function) -> None:
    """Other ops, and the function's own signature, keep their booleans, with a conversion beside them.

    That needs a static shape, which all of Triton's tiles have. A function with another is left alone.
    """
    ops = [function, *operations(function)]
    tiles = [(op, tile) for op in ops for tile in _defined_by(op)]
    users = dict.fromkeys(use.operation for _, tile in tiles for use in tile.uses)
    if any(not tile.type.has_static_shape() and _is_at_border(op, tile) for op, tile in tiles):
        return
    for op in users:
        if _takes_bytes(op):
            _convert_scalars(TileBuilder(op), op)
    for op, tile in tiles:
        uses = list(tile.uses)
        if _takes_bytes(op):
            as_bytes = Rewriter.replace_value_with_new_type(tile, with_element(tile.type, i8))
            for use in uses:
                if not _takes_bytes(user := use.operation):
                    user.operands[use.index] = _converted(TileBuilder(user), as_bytes, to_bytes=False)
        elif uses := [use for use in uses if _takes_bytes(use.operation)]:
            b = TileBuilder(op)
            place = b.at_start(tile.owner) if isinstance(tile.owner, Block) else b.after(op)
            as_bytes = _converted(place, tile, to_bytes=True)
            for use in uses:
                use.operation.operands[use.index] = as_bytes


@dataclass(frozen=True)
class BooleansToBytesPass(ModulePass):
    """Hold each tile of `i1` as one of `i8`, which upstream's vectoriser reads and writes rightly.

    ```mlir
    %mask = linalg.fill ins(%flag : i1) outs(%empty : tensor<4xi1>) -> tensor<4xi1>
    // becomes
    %byte = arith.extui %flag : i1 to i8
    %mask = linalg.fill ins(%byte : i8) outs(%empty : tensor<4xi8>) -> tensor<4xi8>
    ```
    """

    name = "linalg-booleans-to-bytes"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions_in(op):
            _convert_function(function)
