"""Atomic additions that end a program are summed in the thread, while they go to the same place.

Nothing can tell: it is as if those programs had paused before their last ops, and then all run them at once.
"""

from collections.abc import Sequence
from math import prod

from xdsl.dialects import scf
from xdsl.ir import Operation

from tilewright.analysis.effects import is_pure
from tilewright.analysis.views import view_of
from tilewright.dialects import tts
from tilewright.dialects.shapes import bit_width
from tilewright.lowering.llvm.code import Code, Condition, Index, Value, constant
from tilewright.lowering.llvm.elementwise import llvm_element, number
from tilewright.lowering.llvm.target import Target
from tilewright.lowering.llvm.tiles import Arena, Column, Point, lengths_of

_MOST_LANES = 1 << 16


def final_additions(function: Operation) -> list[tts.AtomicRMWOp]:
    found: list[tts.AtomicRMWOp] = []
    # A program that waits for the addition of an earlier one would wait for ever.
    if any(isinstance(op, scf.WhileOp) for op in function.walk()):
        return found
    for op in reversed(list(function.regions[0].block.ops)[:-1]):
        if isinstance(op, tts.AtomicRMWOp) and _is_plain_addition(op):
            if found and view_of(op).element != view_of(found[0]).element:
                break
            found.append(op)
        elif not all(map(is_pure, op.walk())):
            break
    return found[::-1]


def _is_plain_addition(op: tts.AtomicRMWOp) -> bool:
    view = view_of(op)
    is_strided = view.base is not None and not view.indices and not any(map(lengths_of, view.masks))
    is_wide = bit_width(view.element) >= 32 and prod(view.shape) <= _MOST_LANES
    return op.kind in ("add", "fadd") and not op.result.uses and is_strided and is_wide


class Total:
    """What one op has yet to add to memory, and where."""

    def __init__(self, op: tts.AtomicRMWOp, target: Target, code: Code, arena: Arena) -> None:
        self.earlier: list[Total] = []
        """Whoever sees this addition may rely on those that its program made before."""
        self._code, self._target, self._opcode = code, target, op.kind
        self._sum = arena.allocate(llvm_element(op.result.type, op), lengths_of(op.result))
        self._nothing = number(-0.0, op.result.type, op)
        self._origin, self._is_on = code.lasting_variable("ptr"), code.lasting_variable("i1")
        self._axes = [[code.lasting_variable() for _ in range(3)] for _ in self._sum.lengths]

    def aim_at(self, origin: Value, is_on: Condition, axes: Sequence[Sequence[Index]]) -> None:
        """Each of `axes` is a stride, a lower and an upper bound."""
        code = self._code
        pairs = [(self._origin, origin), (self._is_on, constant(is_on, "i1"))]
        pairs += [(held, constant(new)) for axis in zip(self._axes, axes) for held, new in zip(*axis)]
        with code.when(code.any_of(code.compare("ne", held.get(), new) for held, new in pairs)):
            for total in (*self.earlier, self):
                total.flush()
            size = prod(self._sum.lengths)
            with code.loop(0, size, lanes := self._target.lanes_along(size)) as start:
                self._sum.shaped(size).store((Column(start, lanes),), self._nothing)
            for held, new in pairs:
                held.set(new)

    def add(self, point: Point, value: Value) -> None:
        self._sum.store(point, self._code.binary(self._opcode, self._sum.load(point), value))

    def flush(self) -> None:
        code, axes = self._code, [[held.get() for held in axis] for axis in self._axes]
        with code.when(self._is_on.get()), code.loops((lower, upper) for _, lower, upper in axes) as point:
            offset = code.add(*(code.mul(at, stride) for at, (stride, *_) in zip(point, axes)))
            address = code.address(self._origin.get(), self._sum.element, offset)
            code.emit(
                f"atomicrmw {self._opcode} {address}, {self._sum.load(point)} seq_cst", self._sum.element
            )
        self._is_on.set(0)
