"""The locks behind `cpu.lock`. Pages share them, and the scheduler owns the table."""

from dataclasses import dataclass

from tilewright.lowering.llvm.builder import Builder
from tilewright.lowering.llvm.routines import Routine, named
from tilewright.lowering.llvm.values import Value
from tilewright.processors import Processor

LOCK_COUNT = 1024
LOCK_BYTES = 64
"""A cache line each."""
_LOOKS_BEFORE_YIELDING = 2000


@dataclass(frozen=True)
class WaitForLock(Routine):
    """Takes a lock that was found held."""

    def parameters(self) -> list[Value]:
        return named("ptr", "lock")

    def write(self, code: Builder, processor: Processor) -> None:
        (lock,) = self.parameters()
        with code.forever():
            with code.counted(0, _LOOKS_BEFORE_YIELDING):
                looks_free = code.compare(
                    "eq", code.emit(f"load atomic i32, {lock} monotonic, align 4", "i32"), 0
                )
                with code.when(looks_free):
                    was_held = code.emit(f"atomicrmw xchg {lock}, i32 1 seq_cst", "i32")
                    with code.when(code.compare("eq", was_held, 0)):
                        code.leave()
            code.call("sched_yield", [], "i32")
