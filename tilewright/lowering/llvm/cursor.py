"""Computing the lanes of fused tiles at one point of a loop."""

from collections.abc import Callable, Mapping

from xdsl.ir import Operation, SSAValue

from tilewright.dialects import tt, tts
from tilewright.dialects.shapes import shape_of
from tilewright.dialects.upstream import arith
from tilewright.lowering.llvm import elementwise
from tilewright.lowering.llvm.code import Value, constant, lane_numbers
from tilewright.lowering.llvm.fusion import MOVERS, is_tile
from tilewright.lowering.llvm.program import Program
from tilewright.lowering.llvm.tiles import Column, Point, lanes_at, projected, start_of

Reader = Callable[["Cursor"], Value]


def through_mover(op: Operation, point: Point) -> Point:
    """The point of a mover's operand that its result shows at `point`."""
    return (
        projected(point, shape_of(op.results[0].type), op.operands[0])
        if isinstance(op, tt.BroadcastOp)
        else point
    )


class Cursor:
    """Computes each lane once. All that it gives must be used where the first of them dominates."""

    def __init__(
        self, program: Program, point: Point, readers: Mapping[Operation, Reader] | None = None
    ) -> None:
        self.program, self.point = program, point
        self.lanes = lanes_at(point)
        self._readers = readers or {}
        self._known: dict[tuple[SSAValue, Point], Value] = {}

    def vector(self, value: SSAValue) -> Value:
        """`value` here, in all lanes even if they are equal."""
        return self.program.code.splat(self.at(value, self.point), self.lanes)

    def part(self, value: SSAValue, shape: tuple[int, ...]) -> Value:
        """What `value` gives here when it is broadcast to `shape`, the shape that the cursor is in."""
        return self.at(value, projected(self.point, shape, value))

    def at(self, value: SSAValue, point: Point) -> Value:
        program = self.program
        while isinstance(mover := value.owner, MOVERS) and mover in program.fusion.fused:
            value, point = mover.src, through_mover(mover, point)
        if not is_tile(value):
            return program.scalars[value]
        if (value, point) not in self._known:
            op = value.owner
            is_fused = program.is_inline(value)
            self._known[value, point] = self.compute(op, point) if is_fused else self._load(value, point)  # type: ignore[arg-type]
        return self._known[value, point]

    def _load(self, value: SSAValue, point: Point) -> Value:
        if (tail := self.program.tails.get(value)) is not None:
            start = self.program.code.least(start_of(point[-1]), tail)
            point = (*point[:-1], Column(start, lanes_at(point)))
        return self.program.buffers[value].load(point)

    def compute(self, op: Operation, point: Point) -> Value:
        code, result = self.program.code, op.results[0]
        if isinstance(op, tts.ReadOp):
            return self._readers[op](self)
        if isinstance(op, tt.SplatOp | tt.BroadcastOp):
            return self.at(op.src, through_mover(op, point))
        if isinstance(op, tt.MakeRangeOp):
            first = code.resize(constant(code.add(op.start.value.data, *map(start_of, point))), "i32")
            lanes = lanes_at(point)
            return first if lanes == 1 else code.binary("add", first, lane_numbers("i32", lanes))
        if (number := arith.constant_value(result)) is not None:
            return elementwise.number(number, result.type, op)
        return elementwise.RULES[op.name](code, op, [self.at(operand, point) for operand in op.operands])
