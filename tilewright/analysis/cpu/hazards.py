"""Which accesses must keep their order, and which may share a loop."""

from collections.abc import Iterable

from xdsl.ir import Operation

from tilewright.analysis.aliasing import Aliasing, may_overlap
from tilewright.analysis.cpu.layouts import squeezed
from tilewright.analysis.views import view_of
from tilewright.dialects import tts


def is_plain_read(op: Operation) -> bool:
    return type(op) is tts.ReadOp and not op.is_volatile


def updates_in_step(read: Operation, write: Operation) -> bool:
    """Whether each element is written where it was read, and where no other is."""
    first = view_of(read)
    second = view_of(write)
    if not is_plain_read(read) or first.indices or second.indices or first.result.type != second.result.type:
        return False
    if first.base is None or (first.base, first.offset, first.strides) != (
        second.base,
        second.offset,
        second.strides,
    ):
        return False
    span = 1
    for stride, length in reversed(squeezed(list(zip(first.strides, first.shape)), first.shape)):
        if not isinstance(stride, int) or abs(stride) < span:
            return False
        span += abs(stride) * (length - 1)
    return True


def conflicting(aliasing: Aliasing, access: Operation, others: Iterable[Operation]) -> list[Operation]:
    """Those of `others` that may touch what `access` does, if either writes."""
    storages = aliasing.storages(view_of(access).base)
    candidates = (other for other in others if not (is_plain_read(access) and is_plain_read(other)))
    return [other for other in candidates if may_overlap(storages, aliasing.storages(view_of(other).base))]
