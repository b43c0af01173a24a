"""Pointers that are mere data become `i64` addresses: in memory, in signatures and in reductions."""

from xdsl.dialects.builtin import FunctionType, TensorType, i64
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import IsolatedFromAbove

from tilewright.analysis.flow import blocks_of, is_flow, operations
from tilewright.analysis.kinds import is_arithmetic, moves_elements
from tilewright.analysis.origins import is_pointer
from tilewright.dialects import tt
from tilewright.dialects.shapes import with_element
from tilewright.rewriting import TileBuilder

ACCESSES = (tt.LoadOp, tt.StoreOp, tt.AtomicRMWOp, tt.AtomicCASOp)
_POINTER_OPS = (tt.AddPtrOp, tt.BitcastOp, tt.IntToPtrOp, tt.PtrToIntOp)
_WITH_SCALAR_BODIES = (tt.ReduceOp, tt.ScanOp, tt.MapElementwiseOp)


def update_signature(function: Operation) -> None:
    """Make the type of a function that has a body agree with its arguments and its return op."""
    if "function_type" in function.properties and (blocks := blocks_of(function)):
        returned = blocks[-1].last_op
        assert returned is not None
        function.properties["function_type"] = FunctionType.from_lists(
            blocks[0].arg_types, returned.operand_types
        )


def _define_as_address(value: SSAValue, point: InsertPoint, origin: Operation) -> None:
    pointer_type = value.type
    address = Rewriter.replace_value_with_new_type(value, with_element(pointer_type, i64))
    cast = tt.IntToPtrOp.create(operands=[address], result_types=[pointer_type], location=origin.location)
    address.replace_uses_with_if(cast.results[0], lambda use: use.operation is not cast)
    Rewriter.insert_op(cast, point)


def hold_pointers_as_addresses(root: Operation) -> None:
    """Afterwards tensors of pointers are only in pointer arithmetic, control flow and addresses."""
    functions = []
    for op in (root, *operations(root)):
        if type(op) in _POINTER_OPS or moves_elements(op) or is_arithmetic(op) or is_flow(op):
            continue
        is_body_end = op.next_op is None and isinstance(op.parent_op(), _WITH_SCALAR_BODIES)
        takes_scalars_too = is_body_end or type(op) in (*ACCESSES, *_WITH_SCALAR_BODIES, tt.PrintOp)

        def is_data(value: SSAValue, scalars: bool = takes_scalars_too) -> bool:
            return is_pointer(value.type) and (scalars or isinstance(value.type, TensorType))

        for position, operand in enumerate(op.operands):
            if is_data(operand) and not (position == 0 and isinstance(op, ACCESSES)):
                op.operands[position] = TileBuilder(op).make(
                    tt.PtrToIntOp, [operand], with_element(operand.type, i64)
                )
        for result in filter(is_data, op.results):
            _define_as_address(result, InsertPoint.after(op), op)
        for block in blocks_of(op):
            for argument in filter(is_data, block.args):
                _define_as_address(argument, InsertPoint.at_start(block), op)
        if op.regions and op.has_trait(IsolatedFromAbove):
            functions.append(op)
    for function in functions:
        update_signature(function)
