"""Writing the body of one PTO function: scalar arithmetic, loops and branches."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import partialmethod, reduce
from typing import Any, TypeVar

from xdsl.dialects import scf
from xdsl.dialects.builtin import (
    AnyFloat,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    StringAttr,
    UnitAttr,
    i1,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from tilewright.analysis.constants import fold_binary, fold_comparison
from tilewright.analysis.kinds import cast_kind
from tilewright.analysis.pto.scalar_loops import PER_ELEMENT
from tilewright.dialects import pto
from tilewright.dialects.tts.index_lists import INDEX, Index
from tilewright.dialects.upstream import arith

Condition = bool | SSAValue
_Op = TypeVar("_Op", bound=Operation)
_T = TypeVar("_T")


class PTOBuilder:
    """Appends ops to the current block. Arithmetic on Python numbers is done at once."""

    def __init__(self, entry: Block, origin: Operation, arch: str) -> None:
        self.arch = arch
        self.origin = origin
        """The op that is being lowered. What is written gets its location."""
        self._entry = self._block = entry
        self._constants: dict[tuple[str, Attribute], SSAValue] = {}
        self._remembered: dict[Hashable, Any] = {}

    def emit(self, op: _Op) -> _Op:
        op.location = self.origin.location
        self._block.add_op(op)
        return op

    def value(self, op: Operation) -> SSAValue:
        return self.emit(op).results[0]

    def once(self, key: Hashable, make: Callable[[], _T]) -> _T:
        """What `make` gave for `key` earlier on every path to here, or else what it gives now."""
        if key not in self._remembered:
            self._remembered[key] = make()
        return self._remembered[key]

    @contextmanager
    def lowering(self, op: Operation) -> Iterator[None]:
        outer = self.origin
        self.origin = op
        yield
        self.origin = outer

    def constant(self, number: float, type: Attribute) -> SSAValue:
        key = repr(number), type
        if key not in self._constants:
            if isinstance(type, IntegerType | IndexType):
                op = arith.ConstantOp(IntegerAttr(int(number), type, truncate_bits=True))
            else:
                assert isinstance(type, AnyFloat)
                op = arith.ConstantOp(FloatAttr(float(number), type))
            Rewriter.insert_op(op, InsertPoint.at_start(self._entry))
            self._constants[key] = op.result
        return self._constants[key]

    def index(self, value: Index) -> SSAValue:
        return self.cast(value, INDEX)

    def cast(self, value: Index, type: Attribute, signed: bool = True) -> SSAValue:
        """An integer as one of another width."""
        if isinstance(value, int):
            return self.constant(value, type)
        if value.type == type:
            return value
        return self.value(cast_kind(value.type, type, signed).create(operands=[value], result_types=[type]))

    def _arithmetic(self, kind: type[Operation], a: Index, b: Index) -> Index:
        if (folded := fold_binary(kind, a, b)) is not None:
            return folded
        return self.value(kind(self.index(a), self.index(b)))  # type: ignore[call-arg, arg-type]

    add = partialmethod[Index](_arithmetic, arith.AddiOp)
    sub = partialmethod[Index](_arithmetic, arith.SubiOp)
    mul = partialmethod[Index](_arithmetic, arith.MuliOp)
    div = partialmethod[Index](_arithmetic, arith.DivSIOp)
    rem = partialmethod[Index](_arithmetic, arith.RemSIOp)
    min = partialmethod[Index](_arithmetic, arith.MinSIOp)
    max = partialmethod[Index](_arithmetic, arith.MaxSIOp)

    def weighted_sum(self, terms: Sequence[Index], weights: Sequence[Index], start: Index = 0) -> Index:
        return reduce(self.add, map(self.mul, terms, weights), start)

    def compare(self, a: Index, predicate: str, b: Index) -> Condition:
        if (folded := fold_comparison(predicate, a, b)) is not None:
            return folded
        return self.value(arith.CmpiOp(self.index(a), self.index(b), predicate))

    def all(self, *conditions: Condition) -> Condition:
        unknown = [each for each in conditions if not isinstance(each, bool)]
        if False in conditions or not unknown:
            return False not in conditions
        return reduce(lambda a, b: self.value(arith.AndIOp(a, b)), unknown)

    def choose(self, condition: Condition, a: Index, b: Index) -> Index:
        if isinstance(condition, bool):
            return a if condition else b
        return self.value(arith.SelectOp(condition, self.index(a), self.index(b)))

    @contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        outer = self._block
        count = len(self._remembered)
        self._block = block
        yield
        self._block = outer
        while len(self._remembered) > count:
            self._remembered.popitem()

    @contextmanager
    def loop(
        self, start: Index, stop: Index, step: Index = 1, per_element: str = "", marks: Sequence[str] = ()
    ) -> Iterator[Index]:
        """`per_element` is the reason, if this loop visits the elements of a tile."""
        if isinstance(start, int) and isinstance(step, int) and stop == start + step:
            yield start
            return
        body = Block(arg_types=[INDEX])
        loop = self.emit(scf.ForOp(self.index(start), self.index(stop), self.index(step), [], body))
        loop.attributes |= dict.fromkeys(marks, UnitAttr())
        if per_element:
            loop.attributes[PER_ELEMENT] = StringAttr(f"{self.origin.name} {per_element}")
        with self.inside(body):
            yield body.args[0]
            self.emit(scf.YieldOp())

    @contextmanager
    def when(self, condition: Condition) -> Iterator[None]:
        if condition is True:
            yield
            return
        body = Block()
        self.emit(scf.IfOp(self.cast(condition, i1), [], [body], Region()))
        with self.inside(body):
            yield
            self.emit(scf.YieldOp())

    @contextmanager
    def rarely(self, is_rare: bool = True) -> Iterator[None]:
        """Fence off a branch that few launches take, so that the likely one gets no flags for its sake."""
        if is_rare:
            self.emit(pto.BarrierOp())
        yield
        if is_rare:
            self.emit(pto.BarrierOp())

    def require(self, condition: Condition, message: str, number: Index) -> None:
        """Stop the kernel unless `condition` holds. `message` has a `%ld` for the number."""
        if condition is not True:
            with self.when(self.value(arith.XOrIOp(self.cast(condition, i1), self.constant(1, i1)))):
                self.emit(pto.PrintOp(f"{message}\n", self.cast(number, i64)))
                self.emit(pto.TrapOp())

    def branch(
        self,
        condition: Condition,
        then: Callable[[], Sequence[SSAValue] | None],
        otherwise: Callable[[], Sequence[SSAValue] | None],
    ) -> Sequence[SSAValue]:
        """Each arm writes its code, and may give scalars."""
        if isinstance(condition, bool):
            return (then if condition else otherwise)() or ()
        blocks = Block(), Block()
        for block, arm in zip(blocks, (then, otherwise)):
            with self.inside(block):
                given = self.emit(scf.YieldOp(*(arm() or ()))).operands
        return self.emit(scf.IfOp(condition, [each.type for each in given], [blocks[0]], [blocks[1]])).results
