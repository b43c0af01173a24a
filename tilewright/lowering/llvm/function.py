"""The text of one LLVM function, with structured control flow.

A pure instruction is written once, outside all the loops that it does not depend on. That leaves LLVM's own
optimiser next to nothing to do, and it would take longer than all the rest of compiling.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count

from tilewright.lowering.llvm.values import Condition, Index, Value, constant, vector_type, zero


class _Scope:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.pure: list[str] = []


class Function:
    def __init__(self, declarations: dict[str, str]) -> None:
        self.declarations = declarations
        """What the module must hold beside its functions, by symbol."""
        self._slots: list[str] = []
        self._scopes = [_Scope()]
        self._loop_depths: list[int] = []
        self._known: dict[str, Value] = {}
        self._numbers = count()

    def body(self) -> str:
        return "\n".join(["entry:", *self._slots, *self._scopes[0].lines])

    def do(self, instruction: str) -> None:
        self._scopes[-1].lines.append(f"  {instruction}")

    def emit(self, instruction: str, element: str, lanes: int = 1) -> Value:
        """An instruction that stays where it is."""
        name = f"%v{next(self._numbers)}"
        self._scopes[-1].lines.append(f"  {name} = {instruction}")
        return Value(name, element, lanes, len(self._scopes) - 1)

    def pure(self, instruction: str, element: str, lanes: int, *operands: Value) -> Value:
        """An instruction that may run anywhere after its operands."""
        if (known := self._known.get(instruction)) is not None:
            return known
        depth = len(self._scopes) - 1
        # LLVM repacks a vector of `i1` wherever it crosses between blocks.
        if lanes == 1 or element != "i1":
            needed = max([operand.depth for operand in operands])
            for loop in self._loop_depths:
                if loop > needed:
                    depth = loop - 1
                    break
        scope = self._scopes[depth]
        name = f"%v{next(self._numbers)}"
        scope.lines.append(f"  {name} = {instruction}")
        scope.pure.append(instruction)
        value = self._known[instruction] = Value(name, element, lanes, depth)
        return value

    def stack_slot(self, type: str, *, is_zeroed: bool = False) -> Value:
        slot = Value(f"%slot{next(self._numbers)}", "ptr")
        self._slots.append(f"  {slot.text} = alloca {type}")
        if is_zeroed:
            self._slots.append(f"  store {zero(type)}, {slot}")
        return slot

    def invocation(self, symbol: str, arguments: Sequence[Value], element: str, lanes: int = 1) -> str:
        """The instruction that calls `symbol`, which is declared."""
        type = vector_type(element, lanes)
        if symbol not in self.declarations:
            parameters = ", ".join(argument.type for argument in arguments)
            self.declarations[symbol] = f"declare {type} @{symbol}({parameters})"
        return f"call {type} @{symbol}({', '.join(map(str, arguments))})"

    def call(self, symbol: str, arguments: Sequence[Value], element: str = "void", lanes: int = 1) -> Value:
        instruction = self.invocation(symbol, arguments, element, lanes)
        if element == "void":
            self.do(instruction)
            return Value("", element)
        return self.emit(instruction, element, lanes)

    def _labels(self, *names: str) -> list[str]:
        number = next(self._numbers)
        return [f"{name}{number}" for name in names]

    def _open(self, *, is_loop: bool = False) -> None:
        if is_loop:
            self._loop_depths.append(len(self._scopes))
        self._scopes.append(_Scope())

    def _close(self) -> list[str]:
        scope = self._scopes.pop()
        if self._loop_depths and self._loop_depths[-1] == len(self._scopes):
            self._loop_depths.pop()
        for instruction in scope.pure:
            del self._known[instruction]
        return scope.lines

    def leave(self, value: Value | None = None) -> None:
        """Return from the function. What is written next is unreachable."""
        self._scopes[-1].lines += [f"  ret {value or 'void'}", f"{self._labels('unreachable')[0]}:"]

    def branches(self, condition: Condition) -> Iterator[bool]:
        """Yields True for the code that runs if `condition` holds, then False for the other code."""
        if isinstance(condition, bool):
            yield condition
            return
        taken, skipped, join = self._labels("then", "else", "join")
        lines = [f"  br {condition}, label %{taken}, label %{skipped}"]
        for label in (taken, skipped):
            self._open()
            yield label is taken
            lines += [f"{label}:", *self._close(), f"  br label %{join}"]
        self._scopes[-1].lines += [*lines, f"{join}:"]

    @contextmanager
    def when(self, condition: Condition, *, is_rare: bool = False) -> Iterator[None]:
        if condition is True:
            yield
            return
        taken, join = self._labels("then", "join")
        fork = f"  br {constant(condition, 'i1')}, label %{taken}, label %{join}"
        if is_rare:
            fork += ', !prof !{!"branch_weights", i32 1, i32 2000}'
        self._open()
        yield
        lines = self._close()
        self._scopes[-1].lines += [fork, f"{taken}:", *lines, f"  br label %{join}", f"{join}:"]

    @contextmanager
    def forever(self) -> Iterator[Callable[[Condition], None]]:
        """Gives a function that goes on if its argument holds, and leaves the loop if not."""
        head, done = self._labels("loop", "done")

        def go_on_if(condition: Condition) -> None:
            (rest,) = self._labels("next")
            self._scopes[-1].lines += [
                f"  br {constant(condition, 'i1')}, label %{rest}, label %{done}",
                f"{rest}:",
            ]

        self._open(is_loop=True)
        yield go_on_if
        lines = self._close()
        self._scopes[-1].lines += [
            f"  br label %{head}",
            f"{head}:",
            *lines,
            f"  br label %{head}",
            f"{done}:",
        ]

    @contextmanager
    def counted(self, start: Index, stop: Index, step: Index = 1) -> Iterator[Index]:
        """A loop that is known to run at least once, and whose counter cannot overflow."""
        if (
            isinstance(start, int)
            and isinstance(stop, int)
            and isinstance(step, int)
            and stop <= start + step
        ):
            yield start
            return
        before, head, latch, done = self._labels("before", "loop", "latch", "done")
        counter = f"%{head}.i"
        self._open(is_loop=True)
        yield Value(counter, "i64", 1, len(self._scopes) - 1)
        lines = self._close()
        self._scopes[-1].lines += [
            f"  br label %{before}\n{before}:\n  br label %{head}\n{head}:",
            f"  {counter} = phi i64 [{constant(start).text}, %{before}], [{counter}.next, %{latch}]",
            *lines,
            f"  br label %{latch}\n{latch}:",
            f"  {counter}.next = add nsw i64 {counter}, {constant(step).text}",
            f"  {counter}.more = icmp slt i64 {counter}.next, {constant(stop).text}",
            f"  br i1 {counter}.more, label %{head}, label %{done}\n{done}:",
        ]
