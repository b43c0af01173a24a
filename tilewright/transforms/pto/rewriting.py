"""New ops keep the source location of the op that they stand for."""

from collections.abc import Sequence

from xdsl.ir import Operation


def located_at(origin: Operation, ops: Sequence[Operation]) -> Sequence[Operation]:
    for op in ops:
        op.location = origin.location
    return ops
