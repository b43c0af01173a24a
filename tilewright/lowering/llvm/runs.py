"""Finding, with scalar code, how far an index made with `/` and `%` goes on in equal steps."""

from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from tilewright.lowering.llvm import elementwise
from tilewright.lowering.llvm.code import Index, Value, bits_of
from tilewright.lowering.llvm.cursor import Cursor, through_mover
from tilewright.lowering.llvm.fusion import MOVERS, is_generator, is_tile
from tilewright.lowering.llvm.tiles import Column, Point, start_of

ENDLESS = 1 << 40
_RESIZES = ("arith.extsi", "arith.extui", "arith.trunci", "arith.index_cast")


class Run(NamedTuple):
    """The next `length` lanes are `first`, `first + step` and so on."""

    first: Value
    step: Index
    length: Index = ENDLESS


class RunFinder:
    def __init__(self, cursor: Cursor) -> None:
        self._cursor, self._code = cursor, cursor.program.code
        self._known: dict[tuple[SSAValue, Point], Run | None] = {}

    def find(self, value: SSAValue, point: Point) -> Run | None:
        """The run that starts at the first lane of `point`, if `value` is made in a way that shows it."""
        while isinstance(mover := value.owner, MOVERS) and value in self._cursor.program.fusion.costs:
            value, point = mover.src, through_mover(mover, point)
        is_traceable = value in self._cursor.program.fusion.costs
        if not is_tile(value) or not (is_traceable or (point and isinstance(point[-1], Column))):
            return Run(self._cursor.at(value, point), 0)
        if (value, point) not in self._known:
            assert not is_traceable or isinstance(value.owner, Operation)
            self._known[value, point] = self._trace(value.owner, point) if is_traceable else None  # type: ignore[arg-type]
        return self._known[value, point]

    def _trace(self, op: Operation, point: Point) -> Run | None:
        code = self._code
        if is_generator(op):
            counts = op.name == "tt.make_range" and bool(point) and isinstance(point[-1], Column)
            return Run(self._cursor.compute(op, tuple(map(start_of, point))), int(counts))
        runs = [run for operand in op.operands if (run := self.find(operand, point))]
        if len(runs) < len(op.operands):
            return None
        first = elementwise.RULES[op.name](code, op, [run.first for run in runs])
        length = code.least(*(run.length for run in runs))
        if all(run.step == 0 for run in runs):
            return Run(first, 0, length)
        # Narrow integers wrap round too often to have runs.
        if bits_of(first.element) < 32 or bits_of(runs[-1].first.element) < 32:
            return None
        if op.name in ("arith.divsi", "arith.divui", "arith.remsi", "arith.remui") and runs[1].step == 0:
            within = code.least(length, self._until_next_multiple(*runs))
            return Run(first, 0 if "div" in op.name else 1, within)
        if op.name in _RESIZES and bits_of(runs[0].first.element) < bits_of(first.element):
            return self.widened(runs[0], "zext" if op.name == "arith.extui" else "sext")
        step = self._step(op, runs)
        return None if step is None else Run(first, step, length)

    def _step(self, op: Operation, runs: list[Run]) -> Index | None:
        code, steps = self._code, [run.step for run in runs]
        if op.name in _RESIZES:
            return steps[0]
        if op.name in ("arith.addi", "arith.subi"):
            return code.fold(op.name[-4:-1], *steps)
        if op.name == "arith.muli" and 0 in steps:
            factor = runs[steps.index(0)].first
            known = factor.text.removeprefix("-").isdigit()
            return code.mul(code.add(*steps), int(factor.text) if known else code.resize(factor, "i64"))
        if op.name == "arith.select" and steps[0] == 0:
            return code.choose(runs[0].first, *steps[1:])
        return None

    def widened(self, run: Run, extension: str = "sext") -> Run:
        """`run` in `i64`, as far as it does not wrap round in its own type."""
        code, step = self._code, run.step
        first = code.resize(run.first, "i64", extension)
        if step == 0 or run.first.element == "i64":
            return run._replace(first=first)
        low, high = (0, 2**32 - 1) if extension == "zext" else (-(2**31), 2**31 - 1)
        room = code.choose(code.test("slt", step, 0), code.sub(first, low), code.sub(high, first))
        size = code.fold("smax", code.fold("smax", step, code.sub(0, step)), 1)
        return Run(first, step, code.least(run.length, code.add(code.binary("udiv", room, size), 1)))

    def _until_next_multiple(self, dividend: Run, divisor: Run) -> Index:
        code = self._code
        counts_up = code.all_of(
            [
                code.test("eq", dividend.step, 1),
                code.compare("sge", dividend.first, 0),
                code.compare("sgt", divisor.first, 0),
            ]
        )
        left = code.binary("sub", divisor.first, code.binary("srem", dividend.first, divisor.first))
        before_wrap = code.sub((1 << bits_of(left.element) - 1) - 1, dividend.first)
        further = code.intrinsic("smin", code.sub(left, 1), before_wrap)
        return code.choose(counts_up, code.add(code.resize(further, "i64"), 1), 1)
