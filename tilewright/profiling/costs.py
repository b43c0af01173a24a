"""Sharing a launch's time among its source lines, by the rough cost of what each line's ops do.

The cycles are those of a recent x86 or Arm core. They only need to be right beside each other.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import prod

from xdsl.dialects.builtin import f64
from xdsl.ir import Operation

from tilewright.analysis.cpu.micro_kernels import MICRO_KERNELS
from tilewright.analysis.kinds import is_elementwise
from tilewright.dialects import cpu
from tilewright.dialects.shapes import bit_width, shape_of
from tilewright.dialects.tt.types import is_float
from tilewright.dialects.upstream import arith
from tilewright.errors import Position
from tilewright.profiling import causes
from tilewright.profiling.causes import Cause
from tilewright.profiling.counts import Count, Counts
from tilewright.profiling.launches import Tensor
from tilewright.profiling.limits import Limits
from tilewright.syntax.diagnostics import source_position

_LINE_BYTES = 64
_CACHED_BYTES_PER_CYCLE = 32
_LONGEST_SHUFFLED_STRIDE = 4

# Cycles for one register.
_SIMPLE = 0.4
_FLOAT_DIVISION = 6
_SHUFFLES = 3
# Cycles for one element.
_LONE_ACCESS = 1
_INTEGER_DIVISION = 6
_LIBRARY_CALL = 20
_ATOMIC = 20

_FLOAT_DIVISIONS = {"arith.divf", "math.sqrt", "math.rsqrt"}
_INSTRUCTIONS = {
    *_FLOAT_DIVISIONS,
    *(f"math.{name}" for name in ("absf", "absi", "fma", "floor", "ceil", "trunc", "round", "roundeven")),
    *(f"math.{name}" for name in ("copysign", "ctlz", "cttz", "ctpop", "isnan", "isinf", "isfinite")),
}
"""The other `math` ops that are left at this level are calls."""
_UNCOUNTED = ("arith.select", "arith.bitcast", "tt.bitcast", "arith.extf", "arith.truncf")

Line = tuple[str | None, int | None]
"""A file, and a line's number."""


def by_line_and_cause() -> dict[Line, dict[Cause, float]]:
    return defaultdict(lambda: defaultdict(float))


@dataclass
class Costs:
    """Of one launch."""

    operations: float
    """On floats, as executed, and those of integer matmuls. A multiply-add is two."""
    bytes: float
    """What the kernel must read and write: an element counts once for each, however often it is touched."""
    footprint: float
    """The bytes of the cache lines that hold those elements."""
    lines: dict[Line, dict[Cause, float]] = field(default_factory=by_line_and_cause)
    """Estimated cycles, of all threads together."""


def costs_of(counts: Counts, limits: Limits) -> Costs:
    traffic = _Traffic(counts)
    operations = sum(_operations(op) * count.elements for op, count in counts.ops.items())
    costs = Costs(operations, traffic.bytes, traffic.footprint)
    # The peak is two multiply-adds of whole registers in a cycle.
    cycles_per_second = limits.operations_per_second / (4 * limits.lanes)
    cycles_per_byte = cycles_per_second / limits.bytes_per_second(traffic.footprint)
    locking = {source_position(op) for op in counts.ops if isinstance(op, cpu.LockOp)}
    for op, count in counts.ops.items():
        position = source_position(op)
        for cause, cycles in _cycles(op, count, limits.lanes):
            if _reaches_memory(op):
                cycles += traffic.cycles(op, cycles_per_byte)
                cause = causes.LOCKED_ATOMIC if position in locking else cause
            costs.lines[_line(position)][cause] += cycles
    return costs


def _line(position: Position | None) -> Line:
    return (position.file, position.line) if position else (None, None)


def _reaches_memory(op: Operation) -> bool:
    return isinstance(op, cpu.LoadOp | cpu.StoreOp | cpu.AtomicRMWOp | cpu.AtomicCASOp)


def _size(op: cpu.AccessOp) -> int:
    return max(bit_width(op.unit) // 8, 1)


def _operations(op: Operation) -> int:
    """For each of the op's `Count.elements`."""
    if isinstance(op, cpu.MatmulOp) or op.name == "math.fma":
        return 2
    if isinstance(op, cpu.AtomicRMWOp):
        return int(is_float(op.unit))
    if not is_elementwise(op) or op.name in _UNCOUNTED:
        return 0
    return int(is_float(op.results[0].type) and is_float(op.operands[0].type))


_Stream = tuple[Tensor | Operation, bool]
"""The reads or the writes of one tensor, or of one op whose tensor is not known."""


class _Traffic:
    """The first touch of a cache line goes as far as the launch's data lies. Later ones find it nearby."""

    def __init__(self, counts: Counts) -> None:
        self._counts = counts
        self._named: dict[_Stream, float] = defaultdict(float)
        self._touched: dict[_Stream, float] = defaultdict(float)
        for op, count in counts.ops.items():
            if isinstance(op, cpu.AccessOp) and _reaches_memory(op):
                for stream in self._streams(op):
                    self._named[stream] += count.elements * _size(op)
                    self._touched[stream] += self._line_bytes(op)
        self.bytes = sum(
            min(named, source.size) if isinstance(source, Tensor) else named
            for (source, _), named in self._named.items()
        )
        by_source: dict[Tensor | Operation, float] = defaultdict(float)
        for stream in self._touched:
            by_source[stream[0]] = max(by_source[stream[0]], self._first_touches(stream))
        self.footprint = sum(by_source.values())

    def _streams(self, op: Operation) -> list[_Stream]:
        directions = {cpu.LoadOp.name: [False], cpu.StoreOp.name: [True]}.get(op.name, [False, True])
        return [(self._counts.ops[op].tensor or op, writes) for writes in directions]

    def _line_bytes(self, op: Operation) -> float:
        assert isinstance(op, cpu.AccessOp)
        count = self._counts.ops[op]
        if count.lanes == 1:
            return count.elements * _size(op)
        return count.elements * (_LINE_BYTES if count.distance is None else min(count.distance, _LINE_BYTES))

    def _first_touches(self, stream: _Stream) -> float:
        source, _ = stream
        return (
            min(self._touched[stream], source.span) if isinstance(source, Tensor) else self._touched[stream]
        )

    def cycles(self, op: Operation, cycles_per_byte: float) -> float:
        total = 0.0
        for stream in self._streams(op):
            first = self._first_touches(stream) / (self._touched[stream] or 1)
            total += self._line_bytes(op) * (first * cycles_per_byte + (1 - first) / _CACHED_BYTES_PER_CYCLE)
        return total


def _cycles(op: Operation, count: Count, lanes: int) -> Iterator[tuple[Cause, float]]:
    """What the op costs the core itself, if anything. `lanes` is the processor's."""

    def registers(bits: int, elements: int = count.lanes) -> float:
        return count.runs * max(elements * bits / (32 * lanes), 1)

    if isinstance(op, cpu.MatmulOp):
        kernel = MICRO_KERNELS[op.kernel.data]
        per_cycle = 2 * kernel.group * lanes * 32 / bit_width(kernel.sum)
        filled = min((op.depth if op.takes_columns else shape_of(op.result.type)[-1]) / lanes, 1)
        yield causes.MATMUL if filled == 1 else causes.NARROW_MATMUL, count.elements / per_cycle / filled
    elif isinstance(op, cpu.TransposeOp | cpu.CopyOp):
        moved = registers(bit_width(op.result.type), prod(shape_of(op.result.type)))
        if isinstance(op, cpu.CopyOp):
            yield causes.TILES, moved
        else:
            yield causes.TRANSPOSE, moved * _SHUFFLES
    elif isinstance(op, cpu.AtomicRMWOp | cpu.AtomicCASOp):
        yield causes.ATOMIC, count.elements * _ATOMIC
    elif isinstance(op, cpu.LockOp):
        yield causes.LOCKED_ATOMIC, count.runs * _ATOMIC
    elif isinstance(op, cpu.LoadOp | cpu.StoreOp | cpu.GetOp | cpu.SetOp):
        yield _access_cycles(op, count, registers(bit_width(op.unit)))
    elif isinstance(op, cpu.ScanOp):
        yield causes.SCAN, registers(bit_width(op.values[0].type)) * _SHUFFLES * count.lanes.bit_length()
    elif is_elementwise(op):
        widest = max(bit_width(value.type) for value in (*op.operands, *op.results))
        yield _arithmetic_cycles(op, count, registers(widest))


def _access_cycles(op: cpu.AccessOp, count: Count, registers: float) -> tuple[Cause, float]:
    in_memory = _reaches_memory(op)
    if count.lanes == 1:
        return causes.SCALAR, count.runs * _LONE_ACCESS
    if count.distance is not None and count.distance <= _size(op):
        return causes.MEMORY if in_memory else causes.TILES, registers
    cycles = count.runs * count.lanes * _LONE_ACCESS
    if (
        count.is_distance_constant
        and count.distance
        and count.distance <= _LONGEST_SHUFFLED_STRIDE * _size(op)
    ):
        cycles = registers * count.distance / _size(op)
    if not in_memory:
        return causes.SHUFFLE, cycles
    if count.distance is None:
        return causes.GATHER if isinstance(op, cpu.LoadOp) else causes.SCATTER, cycles
    return causes.strided(count.distance, _size(op), _LINE_BYTES), cycles


def _arithmetic_cycles(op: Operation, count: Count, registers: float) -> tuple[Cause, float]:
    kind = op.operands[0].type
    short_name = op.name.partition(".")[2]
    if op.name == "arith.remf" or (op.dialect_name() == "math" and op.name not in _INSTRUCTIONS):
        return causes.library_call(short_name, str(kind)), count.runs * count.lanes * _LIBRARY_CALL
    divides_integers = not is_float(kind) and ("div" in short_name or "rem" in short_name)
    if divides_integers and arith.constant_value(op.operands[1]) is None:
        return causes.INTEGER_DIVISION, count.runs * count.lanes * _INTEGER_DIVISION
    if count.lanes == 1:
        return causes.SCALAR, count.runs * (_FLOAT_DIVISION if op.name in _FLOAT_DIVISIONS else _SIMPLE)
    if op.name in _FLOAT_DIVISIONS:
        # Narrow integers are divided as floats.
        is_of_integers = all(isinstance(each.owner, arith.SIToFPOp | arith.UIToFPOp) for each in op.operands)
        is_quotient = is_of_integers and kind == f64 and op.name == "arith.divf"
        return causes.INTEGER_DIVISION if is_quotient else causes.FLOAT_DIVISION, registers * _FLOAT_DIVISION
    return causes.DOUBLES if kind == f64 else causes.ARITHMETIC, registers * _SIMPLE
