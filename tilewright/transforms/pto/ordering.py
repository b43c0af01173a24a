"""Choose the fewest flags that order all conflicting accesses, on every path through a function.

For each pipe we track the accesses that may still be running, as far as that pipe knows. An access that
conflicts with one of those gets a flag from it, and everything that the flag's source pipe knew is known from
then on, so chains of flags are never doubled. A flag's set and wait always lie in one block, which keeps them
balanced whatever the branches and trip counts are: an `scf.if` or a loop is a single step of the block around
it.

Blocks are solved from the inside out. What a pipe knows about the work before a block is kept as symbols in
the low bits, so that the block's summary holds wherever it stands, and each block is solved once.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache

from xdsl.dialects import scf
from xdsl.ir import Operation

from tilewright.analysis.pto.hazards import Access, Hazards
from tilewright.analysis.pto.origins import Loop, trip_count
from tilewright.dialects import pto

_PIPES = range(len(pto.PIPES))
_SCALAR = pto.PIPES.index("PIPE_S")
# Bit p: "lacks what pipe p knew on entering the block". Bit 7 + p: "pipe p may still run earlier work".
FIRST_ACCESS_BIT = 2 * len(_PIPES)
_SYMBOLS = (1 << FIRST_ACCESS_BIT) - 1

# For each pipe, what may still be running.
Pending = Sequence[int]
_ON_ENTRY: Pending = tuple(_SYMBOLS & ~(1 << pipe) for pipe in _PIPES)


@dataclass(eq=False)
class Flag:
    """Orders two pipes. From a pipe to itself, it is a barrier."""

    source: int
    destination: int
    # Whether it is set after an earlier step. If not, it is set just before the wait.
    early: bool = False
    # Whether it is set in one iteration and awaited in the next.
    carried: bool = False


@dataclass(eq=False)
class Step:
    """An op that matters to ordering, with a summary of all that is in it."""

    op: Operation
    # Each access, with what its pipe lacks, when it starts, of the work before this step.
    accesses: list[tuple[Access, int]] = field(default_factory=list)
    on_exit: Pending = _ON_ENTRY
    blocks: list[list["Step"]] = field(default_factory=list)
    waits: list[Flag] = field(default_factory=list)
    sets: list[Flag] = field(default_factory=list)


@cache
def _decode(symbols: int) -> tuple[list[int], list[int]]:
    """The pipes whose knowledge has been taken over, and those whose earlier work has finished."""
    return [p for p in _PIPES if not symbols >> p & 1], [
        p for p in _PIPES if not symbols >> len(_PIPES) + p & 1
    ]


def _either(first: Pending, second: Pending) -> Pending:
    return [a | b for a, b in zip(first, second)]


class Ordering:
    def __init__(self, hazards: Hazards) -> None:
        self._hazards = hazards
        self._others = [~(hazards.on_pipe[p] | 1 << len(_PIPES) + p) for p in _PIPES]

    def instruction(self, op: pto.Instruction) -> Step:
        accesses = self._hazards.accesses[op]
        started = sum(1 << access.bit for access in accesses)
        pending = [each | started for each in _ON_ENTRY]
        if op.hands_over(self._hazards.arch):
            first, second = accesses
            self._await(pending, Flag(first.pipe, second.pipe), {})
        return Step(op, [(access, _ON_ENTRY[access.pipe]) for access in accesses], pending)

    def barrier(self, op: Operation, pipe: str, blocks: Sequence[list[Step]] = ()) -> Step:
        """A step that ends with a barrier. Blocks within it are solved alone."""
        for steps in blocks:
            self._solve(steps, None)
        pending = [0] * len(_PIPES) if pipe == "PIPE_ALL" else list(_ON_ENTRY)
        if pipe != "PIPE_ALL":
            self._await(pending, Flag(pto.PIPES.index(pipe), pto.PIPES.index(pipe)), {})
        return Step(op, [], pending, list(blocks))

    def alternatives(self, op: Operation, blocks: list[list[Step]]) -> Step:
        """A step that runs exactly one of its blocks."""
        step = Step(op, [], [0] * len(_PIPES), blocks)
        for steps in blocks:
            accesses, pending, _ = self._solve(steps, None)
            step.accesses += accesses
            step.on_exit = _either(step.on_exit, pending)
        return step

    def loop(self, op: Loop, steps: list[Step]) -> Step:
        trips = trip_count(op) if isinstance(op, scf.ForOp) else None
        accesses, pending, tokens = self._solve(steps, op if trips is None or trips > 1 else None)
        skipped = list(_ON_ENTRY)
        for flag in carried_flags(steps):
            self._await(pending, flag, tokens)
            self._await(skipped, flag, self._primed([flag]))
        return Step(op, accesses, pending if trips else _either(pending, skipped), [steps])

    def _resolve(self, lacking: int, before: Pending) -> int:
        """Which accesses from before a step are still pending, given the symbols at a point within it."""
        inherited, finished = _decode(lacking & _SYMBOLS)
        pending = -1
        for pipe in inherited:
            pending &= before[pipe]
        for pipe in finished:
            pending &= self._others[pipe]
        return pending

    def _token(self, pending: Pending, pipe: int) -> int:
        """What is still pending for whoever waits for a flag that `pipe` sets now."""
        return pending[pipe] & self._others[pipe]

    def _primed(self, flags: list[Flag]) -> dict[Flag, int]:
        return {flag: self._token(_ON_ENTRY, flag.source) | ~_SYMBOLS for flag in flags}

    def _await(self, pending: list[int], flag: Flag, tokens: dict[Flag, int]) -> None:
        token = tokens[flag] if flag.early else self._token(pending, flag.source)
        # The scalar unit issues all instructions, so when it waits, every pipe does.
        for pipe in _PIPES if flag.destination == _SCALAR else (flag.destination,):
            pending[pipe] &= token

    def _run(
        self,
        steps: list[Step],
        start: Pending,
        tokens: dict[Flag, int],
        visit: Callable[[int, list[int]], None],
        looking_back: bool = False,
    ) -> list[int]:
        """Follow a block. When `looking_back`, only the accesses of the iteration before are tracked."""
        pending = list(start)
        for index, step in enumerate(steps):
            for flag in step.waits:
                self._await(pending, flag, tokens)
            visit(index, pending)
            started = 0 if looking_back else ~_SYMBOLS
            pending = [self._resolve(lacking, pending) | lacking & started for lacking in step.on_exit]
            for flag in step.sets:
                tokens[flag] = self._token(pending, flag.source) | (0 if looking_back else _after(step))
        return pending

    def _solve(
        self, steps: list[Step], loop: Loop | None
    ) -> tuple[list[tuple[Access, int]], list[int], dict[Flag, int]]:
        """Place a block's flags. Gives its accesses, and the pending work and set flags at its end."""
        positions = [index for index, step in enumerate(steps) if step.accesses]
        first_bits = [steps[index].accesses[0][0].bit for index in positions]
        # For each step, what a flag that is set right after it would tell, from each of its pipes.
        offers: list[dict[int, int]] = []
        tokens: dict[Flag, int] = {}
        # For each route, the steps that await its early flags. Those that the loop carries are kept apart.
        held_until: dict[tuple[int, int, Loop | None], list[int]] = defaultdict(list)

        def protect(index: int, pending: list[int], around: Loop | None) -> None:
            step = steps[index]
            while conflict := self._most_urgent(step, pending, around):
                earlier, access = conflict
                setter = positions[bisect_right(first_bits, earlier.bit) - 1]
                flag = Flag(earlier.pipe, access.pipe)
                # The headers use the scalar unit's flags too, so ours may not stay set across an op.
                if flag.source != flag.destination and _SCALAR not in (flag.source, flag.destination):
                    # Once the ids run out, the set stands at the wait, where it covers later waits too.
                    held = [
                        end
                        for end in held_until[flag.source, flag.destination, around]
                        if around or end > setter
                    ]
                    flag.early = len(held) < pto.EVENT_IDS - 1 and (
                        setter >= index if around else setter < index - 1
                    )
                    flag.carried = flag.early and bool(around)
                if flag.early:
                    held_until[flag.source, flag.destination, around].append(index)
                    steps[setter].sets.append(flag)
                    tokens[flag] = offers[setter][flag.source]
                step.waits.append(flag)
                self._await(pending, flag, tokens)

        def visit_forwards(index: int, pending: list[int]) -> None:
            protect(index, pending, None)
            step = steps[index]
            offers.append({})
            for pipe in {access.pipe for access, _ in step.accesses}:
                after = self._resolve(step.on_exit[pipe], pending) | step.on_exit[pipe] & ~_SYMBOLS
                offers[index][pipe] = after & self._others[pipe] | _after(step)

        def summarise(index: int, pending: list[int]) -> None:
            symbols = [each & _SYMBOLS for each in pending]
            accesses.extend(
                (access, self._resolve(lacking, symbols)) for access, lacking in steps[index].accesses
            )

        end = self._run(steps, _ON_ENTRY, tokens, visit_forwards)
        if loop:
            self._run(
                steps, end, tokens, lambda index, pending: protect(index, pending, loop), looking_back=True
            )
        accesses: list[tuple[Access, int]] = []
        tokens = self._primed(carried_flags(steps))
        return accesses, self._run(steps, _ON_ENTRY, tokens, summarise), tokens

    def _most_urgent(self, step: Step, pending: Pending, loop: Loop | None) -> tuple[Access, Access] | None:
        """An unordered conflict. The latest across pipes comes first: its flag may order others too."""
        best = None
        best_rank = (False, 0, 0)
        for access, lacking in step.accesses:
            unordered = self._resolve(lacking, pending)
            for among in (unordered & self._others[access.pipe], unordered):
                if earlier := self._hazards.latest_conflict(access, among, loop):
                    rank = (earlier.pipe != access.pipe, earlier.bit, -access.bit)
                    if rank > best_rank:
                        best = (earlier, access)
                        best_rank = rank
                    break
        return best


def _after(step: Step) -> int:
    """All accesses that come after `step` in the program."""
    return -1 << step.accesses[-1][0].bit + 1


def carried_flags(steps: list[Step]) -> list[Flag]:
    return [flag for step in steps for flag in step.waits if flag.carried]
