"""Instructions on scalars and vectors. Index arithmetic is folded, so callers can leave out what is dead."""

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import reduce

from tilewright.lowering.llvm.function import Function
from tilewright.lowering.llvm.values import (
    TRUE,
    Condition,
    Index,
    Value,
    bits_of,
    constant,
    overload,
    vector_type,
)

_FOLDS: dict[str, Callable[[int, int], int]] = {
    **{"add": operator.add, "sub": operator.sub, "mul": operator.mul, "and": operator.and_},
    **{"eq": operator.eq, "ne": operator.ne, "slt": operator.lt, "sle": operator.le, "smin": min},
}
_IDENTITIES = {"add": 0, "sub": 0, "mul": 1, "and": -1}


class Variable:
    """A stack slot, which LLVM turns into registers."""

    def __init__(self, code: "Builder", element: str, lanes: int = 1, *, is_zeroed: bool = False) -> None:
        """One that `is_zeroed` is so when the function starts, wherever it is made."""
        self._code = code
        self.element = element
        self.lanes = lanes
        self._slot = code.stack_slot(vector_type(element, lanes), is_zeroed=is_zeroed)

    def get(self) -> Value:
        return self._code.load(self._slot, self.element, self.lanes)

    def set(self, value: Index) -> None:
        self._code.store(self._code.splat(constant(value, self.element), self.lanes), self._slot)


class Builder(Function):
    def variable(self, initial: Index) -> Variable:
        value = constant(initial)
        variable = Variable(self, value.element, value.lanes)
        variable.set(value)
        return variable

    # Lanes

    def splat(self, value: Value, lanes: int) -> Value:
        if value.lanes >= lanes:
            return value
        if value.is_constant:
            return Value(f"splat ({value})", value.element, lanes)
        if value.element == "i1":
            return self.compare("slt", self.splat(self.cast("sext", value, "i32"), lanes), 0)
        type = vector_type(value.element, lanes)
        single = self.pure(f"insertelement {type} poison, {value}, i64 0", value.element, lanes, value)
        instruction = f"shufflevector {single}, {type} poison, <{lanes} x i32> zeroinitializer"
        return self.pure(instruction, value.element, lanes, single)

    def unify(self, *operands: Index) -> list[Value]:
        """The operands with equally many lanes."""
        element = "i64"
        lanes = 1
        for operand in operands:
            if isinstance(operand, Value):
                element = operand.element
                lanes = max(lanes, operand.lanes)
        return [self.splat(constant(operand, element), lanes) for operand in operands]

    def shuffle(self, first: Value, second: Value, picks: Sequence[int]) -> Value:
        """The lanes `picks` of two vectors laid end to end."""
        if list(picks) == list(range(first.lanes)):
            return first
        if len(picks) == 1 or first.lanes == 1:
            return self.pack(
                [self.lane(first if at < first.lanes else second, at % first.lanes) for at in picks]
            )
        mask = f"<{len(picks)} x i32> <{', '.join(f'i32 {pick}' for pick in picks)}>"
        return self.pure(f"shufflevector {first}, {second}, {mask}", first.element, len(picks), first, second)

    def pick(self, vector: Value, picks: Sequence[int]) -> Value:
        return self.shuffle(vector, vector, picks)

    def lane(self, vector: Value, number: int) -> Value:
        if vector.lanes == 1:
            return vector
        return self.pure(f"extractelement {vector}, i64 {number}", vector.element, 1, vector)

    def pack(self, scalars: Sequence[Value]) -> Value:
        if len(set(scalars)) == 1:
            return self.splat(scalars[0], len(scalars))
        vector = Value("poison", scalars[0].element, len(scalars))
        for number, scalar in enumerate(scalars):
            instruction = f"insertelement {vector}, {scalar}, i64 {number}"
            vector = self.pure(instruction, vector.element, vector.lanes, vector, scalar)
        return vector

    def reinterpret(self, value: Value, element: str, lanes: int = 1) -> Value:
        """The same bits, in a type of any number of lanes."""
        if (value.element, value.lanes) == (element, lanes):
            return value
        return self.pure(f"bitcast {value} to {vector_type(element, lanes)}", element, lanes, value)

    def any_lane(self, mask: Value) -> Value:
        return mask if mask.lanes == 1 else self.compare("ne", self.reinterpret(mask, f"i{mask.lanes}"), 0)

    # Arithmetic

    def binary(self, opcode: str, lhs: Index, rhs: Index) -> Value:
        lhs, rhs = self.unify(lhs, rhs)
        return self.pure(f"{opcode} {lhs}, {rhs.text}", lhs.element, lhs.lanes, lhs, rhs)

    def pure_call(self, symbol: str, arguments: Sequence[Value], element: str, lanes: int) -> Value:
        return self.pure(self.invocation(symbol, arguments, element, lanes), element, lanes, *arguments)

    def intrinsic(self, name: str, *operands: Index, flags: Sequence[Value] = ()) -> Value:
        values = self.unify(*operands)
        element = values[0].element
        lanes = values[0].lanes
        return self.pure_call(f"llvm.{name}.{overload(element, lanes)}", [*values, *flags], element, lanes)

    def compare(self, predicate: str, lhs: Index, rhs: Index, opcode: str = "icmp") -> Value:
        lhs, rhs = self.unify(lhs, rhs)
        return self.pure(f"{opcode} {predicate} {lhs}, {rhs.text}", "i1", lhs.lanes, lhs, rhs)

    def select(self, condition: Condition, chosen: Index, otherwise: Index) -> Value:
        chosen, otherwise = self.unify(chosen, otherwise)
        if isinstance(condition, bool):
            return chosen if condition else otherwise
        # With a scalar condition, a choice of vectors would be a branch.
        lanes = max(condition.lanes, chosen.lanes)
        test, chosen, otherwise = (self.splat(each, lanes) for each in (condition, chosen, otherwise))
        return self.pure(
            f"select {test}, {chosen}, {otherwise}", chosen.element, lanes, test, chosen, otherwise
        )

    def cast(self, opcode: str, value: Value, element: str) -> Value:
        if value.element == element:
            return value
        return self.pure(
            f"{opcode} {value} to {vector_type(element, value.lanes)}", element, value.lanes, value
        )

    def resize(self, value: Value, element: str, extension: str = "sext") -> Value:
        return self.cast(extension if bits_of(value.element) < bits_of(element) else "trunc", value, element)

    # Indices and conditions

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

    def test(self, predicate: str, lhs: Index, rhs: Index) -> Condition:
        if isinstance(lhs, int) and isinstance(rhs, int):
            return bool(_FOLDS[predicate](lhs, rhs))
        return self.compare(predicate, lhs, rhs)

    def all_of(self, conditions: Iterable[Condition]) -> Condition:
        unknown = [condition for condition in conditions if condition is not True and condition != TRUE]
        if False in unknown:
            return False
        return reduce(lambda lhs, rhs: self.binary("and", lhs, rhs), unknown) if unknown else True

    def negate(self, condition: Condition) -> Condition:
        return not condition if isinstance(condition, bool) else self.binary("xor", condition, -1)

    # Memory

    def offset(self, base: Value, *distances: Index) -> Value:
        """`base` plus bytes. The distances that change least often are added first, to be hoisted."""
        values = sorted((each for each in distances if isinstance(each, Value)), key=lambda each: each.depth)
        if known := sum(each for each in distances if isinstance(each, int)):
            values.append(constant(known))
        for distance in values:
            lanes = max(base.lanes, distance.lanes)
            base = self.pure(f"getelementptr i8, {base}, {distance}", "ptr", lanes, base, distance)
        return base

    def load(self, address: Value, element: str, lanes: int = 1) -> Value:
        return self.emit(f"load {vector_type(element, lanes)}, {address}, align 1", element, lanes)

    def store(self, value: Value, address: Value) -> None:
        self.do(f"store {value}, {address}, align 1")

    def prefetch(self, address: Value, *, to_first_level: bool = False) -> None:
        flags = (constant(flag, "i32") for flag in (0, 3 if to_first_level else 2, 1))
        self.call("llvm.prefetch.p0", [address, *flags])
