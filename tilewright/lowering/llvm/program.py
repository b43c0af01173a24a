"""The state of emitting one program, and the driver that hands each op to its rule."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import prod
from typing import Any, NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from tilewright.dialects.upstream import arith
from tilewright.limits import MAX_ARENA_BYTES
from tilewright.lowering.llvm import elementwise
from tilewright.lowering.llvm.code import Code, Index, Value
from tilewright.lowering.llvm.elementwise import llvm_element
from tilewright.lowering.llvm.fusion import Fusion, is_lane_wise, is_tile
from tilewright.lowering.llvm.lifetimes import Lifetimes
from tilewright.lowering.llvm.prefetch import Prefetches
from tilewright.lowering.llvm.target import Target
from tilewright.lowering.llvm.tiles import Arena, Buffer, lengths_of
from tilewright.lowering.llvm.totals import Total, final_additions
from tilewright.syntax.diagnostics import error_at

Rule = Callable[["Program", Any], None]
RULES: dict[str, Rule] = {}
FILL = "fill"
"""Stands in `RULES` for every lane-wise op whose result is a tile in memory."""


def rule(*names: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


class Launch(NamedTuple):
    """What a program knows of the launch that it is part of."""

    grid: Sequence[Value]
    program_id: Sequence[Value]


class Program:
    def __init__(self, function: Operation, target: Target, code: Code) -> None:
        self.code, self.target = code, target
        self.fusion = Fusion(function)
        self.lifetimes = Lifetimes(function, self.fusion)
        self.arena = Arena(code, Value("%arena", "ptr"))
        self.prefetches = Prefetches(function, self.fusion, code, self.arena)
        self.totals: dict[Operation, Total] = {
            op: Total(op, target, code, self.arena) for op in final_additions(function)
        }
        for position, total in enumerate(totals := list(self.totals.values())):
            total.earlier = totals[:position]
        self.scalars: dict[SSAValue, Value] = {}
        self.buffers: dict[SSAValue, Buffer] = {}
        self.tails: dict[SSAValue, Index] = {}
        """For tiles that are in memory only in part: the place that stands for the rest of each row."""
        self.launch = Launch((), ())
        self.sites: dict[Operation, int] = {}
        """The assertions and prints, with the number that the code reports each by."""
        self.work = 0
        """Roughly how many lanes the code so far computes, if each loop runs once."""
        self.has_loops = False
        self._kept: set[SSAValue] = set()

    def is_inline(self, value: SSAValue) -> bool:
        """Whether a loop that wants lanes of `value` has to compute them."""
        return value.owner in self.fusion.fused and value not in self._kept

    def index(self, value: SSAValue | int) -> Index:
        """A scalar integer as an `i64`, or as its number if that is known."""
        if isinstance(value, int):
            return value
        known = arith.constant_value(value)
        return self.code.resize(self.scalars[value], "i64") if known is None else int(known)

    def allocate(self, value: SSAValue, op: Operation) -> Buffer:
        """Memory for a tile that `op` defines."""
        receiver = self.lifetimes.in_place.get(value)
        if receiver is None:
            self.buffers[value] = self.arena.allocate(llvm_element(value.type, op), lengths_of(value))
        else:
            self.buffers[value] = self.buffers[receiver]
        if self.arena.size > MAX_ARENA_BYTES:
            raise error_at(op, f"brings the live tiles past the limit of {MAX_ARENA_BYTES >> 20} MiB")
        return self.buffers[value]

    @contextmanager
    def scratch(self, element: str, lengths: tuple[int, ...]) -> Iterator[Buffer]:
        yield (buffer := self.arena.allocate(element, lengths))
        self.arena.release(buffer)

    def emit_block(self, block: Block) -> None:
        """All but the terminator, whose operands stay alive until `finish` is called on it."""
        start = self.code.position
        for op in block.ops:
            if op.next_op is not None and op not in self.fusion.fused:
                self._emit(op)
                self.finish(op)
                start = self.code.end_part(start)

    def finish(self, op: Operation) -> None:
        for value in self.lifetimes.dying.get(op, ()):
            if not isinstance(value.owner, arith.ConstantOp) or is_lane_wise(value.owner):
                self.arena.release(self.buffers[value])

    def apply(self, body: Block, arguments: Sequence[Value]) -> list[Value]:
        """What a body of scalar ops returns. If they are all lane-wise, the arguments may be vectors."""
        self.scalars.update(zip(body.args, arguments, strict=True))
        self.emit_block(body)
        assert body.last_op is not None
        return [self.scalars[value] for value in body.last_op.operands]

    def _emit(self, op: Operation) -> None:
        tiles = [prod(lengths_of(value)) for value in (*op.operands, *op.results)]
        self.work += max(tiles, default=1) * (1 + self.fusion.sizes[op])
        kept = self.fusion.kept.get(op, ())
        self._kept.difference_update(kept)  # The body of a reduction is written more than once.
        for value in kept:
            self.allocate(value, op)
        self._apply_rule(op)
        self._kept.update(kept)

    def _apply_rule(self, op: Operation) -> None:
        result = op.results[0] if op.results else None
        if op in self.fusion.aliases:
            self.buffers[op.results[0]] = self.buffers[op.operands[0]].shaped(*lengths_of(op.results[0]))
        elif result and is_tile(result) and is_lane_wise(op):
            RULES[FILL](self, op)
        elif result and op.name in elementwise.RULES:
            operands = [self.scalars[operand] for operand in op.operands]
            self.scalars[result] = elementwise.RULES[op.name](self.code, op, operands)
        elif op.name in RULES:
            RULES[op.name](self, op)
        else:
            raise error_at(op, "is not supported by the native engine")
