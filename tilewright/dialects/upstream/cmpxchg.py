"""`llvm.cmpxchg`, which xDSL lacks. It is read and printed in generic form."""

from enum import IntEnum

from xdsl.dialects import llvm
from xdsl.dialects.builtin import I64, IntegerAttr, IntegerType, i1, i64
from xdsl.ir import SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, prop_def, result_def


class Ordering(IntEnum):
    """LLVM's numbers for the atomic orderings that we use."""

    MONOTONIC = 2
    ACQUIRE = 4
    ACQUIRE_RELEASE = 6


@irdl_op_definition
class AtomicCmpXchgOp(IRDLOperation):
    """Gives the old value, and whether it was the expected one and so has been replaced."""

    name = "llvm.cmpxchg"

    pointer = operand_def(llvm.LLVMPointerType)
    expected = operand_def(IntegerType)
    value = operand_def(IntegerType)
    result = result_def(llvm.LLVMStructType)
    success_ordering = prop_def(IntegerAttr[I64])
    failure_ordering = prop_def(IntegerAttr[I64])

    def __init__(self, pointer: SSAValue, expected: SSAValue, value: SSAValue) -> None:
        super().__init__(
            operands=[pointer, expected, value],
            result_types=[llvm.LLVMStructType.from_type_list([value.type, i1])],
            properties={
                "success_ordering": IntegerAttr(Ordering.ACQUIRE_RELEASE.value, i64),
                "failure_ordering": IntegerAttr(Ordering.ACQUIRE.value, i64),
            },
        )
