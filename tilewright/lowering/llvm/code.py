"""Writing the body of one LLVM function: typed values, folded indices and structured control flow."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import reduce
from itertools import count
from typing import NamedTuple

from tilewright.lowering.llvm import parts


class Value(NamedTuple):
    """A scalar, or a vector of `lanes`. A scalar stands for all lanes wherever it meets a vector."""

    text: str
    element: str
    lanes: int = 1

    @property
    def type(self) -> str:
        return vector_type(self.element, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


Index = Value | int
"""An `i64`, or a number that takes the type of the value that it meets."""
Condition = Value | bool

_FOLDS: dict[str, Callable[[int, int], int]] = {
    **{"add": operator.add, "sub": operator.sub, "mul": operator.mul, "and": operator.and_},
    **{"eq": operator.eq, "slt": operator.lt, "sle": operator.le, "smin": min, "smax": max},
}
_IDENTITIES = {"add": 0, "sub": 0, "mul": 1, "and": -1}
_BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64, "ptr": 64}


def vector_type(element: str, lanes: int) -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


def bits_of(element: str) -> int:
    return _BITS.get(element) or int(element[1:])


def bytes_of(element: str) -> int:
    return (bits_of(element) + 7) // 8


def overload(element: str, lanes: int) -> str:
    """How an intrinsic's name spells a type."""
    name = "p0" if element == "ptr" else f"f{_BITS[element]}" if element in _BITS else element
    return name if lanes == 1 else f"v{lanes}{name}"


def constant(number: Index, element: str = "i64") -> Value:
    if isinstance(number, Value):
        return number
    half = 1 << bits_of(element) - 1
    return Value(str((number + half) % (2 * half) - half), element)


def zero(element: str, lanes: int = 1) -> Value:
    return Value("zeroinitializer", element, lanes)


def lane_numbers(element: str, lanes: int) -> Value:
    return Value(f"<{', '.join(f'{element} {lane}' for lane in range(lanes))}>", element, lanes)


class Variable:
    """A stack slot, which LLVM turns into registers."""

    def __init__(self, code: "Code", element: str, lanes: int = 1) -> None:
        self._code, self.element, self.lanes = code, element, lanes
        self.slot = code.stack_slot(vector_type(element, lanes))

    def get(self) -> Value:
        return self._code.load(self.slot, self.element, self.lanes)

    def set(self, value: Index) -> None:
        self._code.store(self._code.splat(constant(value, self.element), self.lanes), self.slot)


class Code:
    def __init__(self) -> None:
        self.declarations: dict[str, str] = {}
        """What the module must hold beside the function, by symbol."""
        self._slots: list[str] = []
        self._lines: parts.Lines = []
        self._types: dict[str, str] = {}
        self._numbers = count()

    def definitions(self, symbol: str, parameters: str) -> str:
        return parts.definitions(symbol, parameters, [*self._slots, *self._lines], self._types)

    @property
    def position(self) -> int:
        return len(self._lines)

    def end_part(self, start: int) -> int:
        """Make a part of the whole ops from `start` on, if they are long enough. Gives the next start."""
        if self.position - start < parts.PART_LINES:
            return start
        self._lines[start:] = [self._lines[start:]]
        return self.position

    def do(self, instruction: str) -> None:
        self._lines.append(f"  {instruction}")

    def emit(self, instruction: str, element: str, lanes: int = 1) -> Value:
        name = f"%v{next(self._numbers)}"
        self._lines.append(f"  {name} = {instruction}")
        self._types[name] = vector_type(element, lanes)
        return Value(name, element, lanes)

    def stack_slot(self, type: str) -> Value:
        name = f"%slot{next(self._numbers)}"
        self._slots.append(f"  {name} = alloca {type}")
        return Value(name, "ptr")

    def variable(self, initial: Index) -> Variable:
        value = constant(initial)
        variable = Variable(self, value.element, value.lanes)
        variable.set(value)
        return variable

    def lasting_variable(self, element: str = "i64") -> Variable:
        """One that is zero when the function starts, wherever it is made."""
        variable = Variable(self, element)
        self._slots.append(f"  store {zero(element)}, {variable.slot}")
        return variable

    def call(self, symbol: str, arguments: Sequence[Value], element: str = "void", lanes: int = 1) -> Value:
        type = vector_type(element, lanes)
        self.declarations[symbol] = f"declare {type} @{symbol}({', '.join(each.type for each in arguments)})"
        instruction = f"call {type} @{symbol}({', '.join(map(str, arguments))})"
        if element == "void":
            self.do(instruction)
            return Value("", element)
        return self.emit(instruction, element, lanes)

    # Lanes

    def splat(self, value: Value, lanes: int) -> Value:
        if value.lanes >= lanes:
            return value
        if value.text[0] not in "%@":
            return Value(f"splat ({value})", value.element, lanes)
        single = self.emit(f"insertelement <1 x {value.element}> poison, {value}, i64 0", value.element)
        source = f"<1 x {value.element}> {single.text}, <1 x {value.element}> poison"
        return self.emit(f"shufflevector {source}, <{lanes} x i32> zeroinitializer", value.element, lanes)

    def unify(self, *operands: Index) -> list[Value]:
        """The operands with equally many lanes."""
        values = [operand for operand in operands if isinstance(operand, Value)]
        element, lanes = (
            values[-1].element if values else "i64",
            max((each.lanes for each in values), default=1),
        )
        return [self.splat(constant(operand, element), lanes) for operand in operands]

    def shuffle(self, first: Value, second: Value, picks: Sequence[int]) -> Value:
        """The lanes `picks` of two vectors laid end to end."""
        if len(picks) == 1:
            return self.lane(second if picks[0] >= first.lanes else first, picks[0] % first.lanes)
        mask = f"<{len(picks)} x i32> <{', '.join(f'i32 {pick}' for pick in picks)}>"
        return self.emit(f"shufflevector {first}, {second}, {mask}", first.element, len(picks))

    def lane(self, vector: Value, number: int) -> Value:
        return (
            vector
            if vector.lanes == 1
            else self.emit(f"extractelement {vector}, i64 {number}", vector.element)
        )

    def pack(self, scalars: Sequence[Value]) -> Value:
        if len(scalars) == 1:
            return scalars[0]
        vector = Value("poison", scalars[0].element, len(scalars))
        for number, scalar in enumerate(scalars):
            vector = self.emit(
                f"insertelement {vector}, {scalar}, i64 {number}", vector.element, vector.lanes
            )
        return vector

    def any_lane(self, mask: Value) -> Value:
        return mask if mask.lanes == 1 else self.call(f"llvm.vector.reduce.or.v{mask.lanes}i1", [mask], "i1")

    # Arithmetic

    def binary(self, opcode: str, lhs: Index, rhs: Index) -> Value:
        lhs, rhs = self.unify(lhs, rhs)
        return self.emit(f"{opcode} {lhs}, {rhs.text}", lhs.element, lhs.lanes)

    def intrinsic(self, name: str, *operands: Index, flags: Sequence[Value] = ()) -> Value:
        values = self.unify(*operands)
        _, element, lanes = values[0]
        return self.call(f"llvm.{name}.{overload(element, lanes)}", [*values, *flags], element, lanes)

    def compare(self, predicate: str, lhs: Index, rhs: Index, opcode: str = "icmp") -> Value:
        lhs, rhs = self.unify(lhs, rhs)
        return self.emit(f"{opcode} {predicate} {lhs}, {rhs.text}", "i1", lhs.lanes)

    def select(self, condition: Condition, chosen: Index, otherwise: Index) -> Value:
        test = constant(condition, "i1")
        chosen, otherwise = (self.splat(each, test.lanes) for each in self.unify(chosen, otherwise))
        return self.emit(f"select {test}, {chosen}, {otherwise}", chosen.element, chosen.lanes)

    def cast(self, opcode: str, value: Value, element: str) -> Value:
        if value.element == element:
            return value
        return self.emit(f"{opcode} {value} to {vector_type(element, value.lanes)}", element, value.lanes)

    def resize(self, value: Value, element: str, extension: str = "sext") -> Value:
        return self.cast(extension if bits_of(value.element) < bits_of(element) else "trunc", value, element)

    # Index arithmetic, folded where it is known, so that callers can leave out what is never needed.

    def fold(self, opcode: str, lhs: Index, rhs: Index) -> Index:
        if isinstance(lhs, int) and isinstance(rhs, int):
            return _FOLDS[opcode](lhs, rhs)
        if opcode == "mul" and 0 in (lhs, rhs):
            return 0
        if rhs == _IDENTITIES.get(opcode):
            return lhs
        if lhs == _IDENTITIES.get(opcode) and opcode != "sub":
            return rhs
        return self.binary(opcode, lhs, rhs) if opcode in _IDENTITIES else self.intrinsic(opcode, lhs, rhs)

    def add(self, *terms: Index) -> Index:
        return reduce(lambda lhs, rhs: self.fold("add", lhs, rhs), terms or [0])

    def sub(self, lhs: Index, rhs: Index) -> Index:
        return self.fold("sub", lhs, rhs)

    def mul(self, lhs: Index, rhs: Index) -> Index:
        return self.fold("mul", lhs, rhs)

    def least(self, *terms: Index) -> Index:
        return reduce(lambda lhs, rhs: self.fold("smin", lhs, rhs), terms)

    def test(self, predicate: str, lhs: Index, rhs: Index) -> Condition:
        if isinstance(lhs, int) and isinstance(rhs, int):
            return bool(_FOLDS[predicate](lhs, rhs))
        return self.compare(predicate, lhs, rhs)

    def all_of(self, conditions: Iterable[Condition]) -> Condition:
        unknown = [condition for condition in conditions if condition is not True]
        if False in unknown:
            return False
        return reduce(lambda lhs, rhs: self.binary("and", lhs, rhs), unknown) if unknown else True

    def negate(self, condition: Condition) -> Condition:
        return not condition if isinstance(condition, bool) else self.binary("xor", condition, -1)

    def any_of(self, conditions: Iterable[Condition]) -> Condition:
        return self.negate(self.all_of(map(self.negate, conditions)))

    def choose(self, condition: Condition, chosen: Index, otherwise: Index) -> Index:
        if isinstance(condition, bool) or chosen == otherwise:
            return chosen if condition else otherwise
        return self.select(condition, chosen, otherwise)

    # Memory

    def address(self, base: Value, element: str, offset: Index) -> Value:
        if offset == 0:
            return base
        offset = constant(offset)
        stored = f"i{8 * bytes_of(element)}"
        return self.emit(f"getelementptr {stored}, {base}, {offset}", "ptr", max(base.lanes, offset.lanes))

    def load(self, address: Value, element: str, lanes: int = 1) -> Value:
        return self.emit(f"load {vector_type(element, lanes)}, {address}, align 1", element, lanes)

    def store(self, value: Value, address: Value) -> None:
        self.do(f"store {value}, {address}, align 1")

    # Control flow

    def _labels(self, *names: str) -> list[str]:
        number = next(self._numbers)
        return [f"{name}{number}" for name in names]

    def _jump(self, target: str, then: str) -> None:
        self._lines += [f"  br label %{target}", f"{then}:"]

    def _fork(self, condition: Condition, taken: str, skipped: str) -> None:
        self._lines += [f"  br {constant(condition, 'i1')}, label %{taken}, label %{skipped}", f"{taken}:"]

    def leave(self, value: Value) -> None:
        """Return from the function. What is written next is unreachable."""
        self._lines += [f"  ret {value}", f"{self._labels('unreachable')[0]}:"]

    def branches(self, condition: Condition) -> Iterator[bool]:
        """Yields True for the code that runs if `condition` holds, then False for the other code."""
        if isinstance(condition, bool):
            yield condition
            return
        taken, skipped, join = self._labels("then", "else", "join")
        self._fork(condition, taken, skipped)
        yield True
        self._jump(join, skipped)
        yield False
        self._jump(join, join)

    @contextmanager
    def when(self, condition: Condition) -> Iterator[None]:
        taken, join = self._labels("then", "join")
        if condition is not True:
            self._fork(condition, taken, join)
        yield
        if condition is not True:
            self._jump(join, join)

    @contextmanager
    def repeat(self, test: Callable[[], Condition]) -> Iterator[None]:
        head, body, done = self._labels("while", "do", "done")
        self._jump(head, head)
        self._fork(test(), body, done)
        yield
        self._jump(head, done)

    @contextmanager
    def loop(self, start: Index, stop: Index, step: Index = 1) -> Iterator[Index]:
        if (
            isinstance(start, int)
            and isinstance(stop, int)
            and isinstance(step, int)
            and start < stop <= start + step
        ):
            yield start
            return
        counter = self.variable(start)
        with self.repeat(lambda: self.compare("slt", counter.get(), stop)):
            yield (position := counter.get())
            counter.set(self.add(position, step))

    @contextmanager
    def loops(self, bounds: Iterable[tuple[Index, Index]]) -> Iterator[tuple[Index, ...]]:
        with ExitStack() as stack:
            yield tuple(stack.enter_context(self.loop(start, stop)) for start, stop in bounds)
