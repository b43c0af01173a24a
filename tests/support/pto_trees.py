"""Generated trees of statements, with loops and branches, that are written as PTO and followed in NumPy."""

from typing import NamedTuple

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from support.corpus import how_many

_DEEPEST = 3
ARCHES = st.sampled_from(["a3", "a5"])
TRIPS = st.tuples(*[st.integers(0, 3)] * 3)


class Statement(NamedTuple):
    kind: str
    numbers: tuple
    bodies: tuple = ()


def statements(kinds, nesting=("for", "counted", "while", "if"), depth=0):
    numbers = st.tuples(*[st.integers(0, 59)] * 3)
    plain = st.builds(Statement, st.sampled_from(kinds), numbers)
    if depth == _DEEPEST:
        return st.lists(plain, max_size=4)
    inner = statements(kinds, nesting, depth + 1)
    nested = st.builds(Statement, st.sampled_from(nesting), numbers, st.tuples(inner, inner))
    return st.lists(st.one_of(plain, plain, nested), min_size=1, max_size=6 - depth)


def seeded(usual, full):
    return settings(
        max_examples=how_many(usual, full),
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


class TreeWriter:
    """Each `write_KIND` writes a statement as PTO, and gives a function that does the same to NumPy arrays.

    That function takes the counters of the loops around it.
    """

    def __init__(self, program, trips):
        self.program = program
        self.trips = [(program.parameter(count), count) for count in trips]
        self.counters = []

    def block(self, body):
        steps = [getattr(self, f"write_{each.kind}")(*each.numbers, *each.bodies) for each in body]
        return lambda counts: [step(counts) for step in steps]

    def repeated(self, loop, count, body):
        with loop as counter:
            self.counters.append(counter)
            step = self.block(body)
            self.counters.pop()
        return lambda counts: [step([*counts, trip]) for trip in range(count)]

    def write_for(self, bound, _, __, body, ___):
        value, count = self.trips[bound % len(self.trips)]
        return self.repeated(self.program.loop(value), count, body)

    def write_counted(self, count, _, __, body, ___):
        return self.repeated(self.program.loop(count % 4), count % 4, body)

    def write_while(self, bound, _, __, body, ___):
        value, count = self.trips[bound % len(self.trips)]
        return self.repeated(self.program.while_loop(value), count, body)

    def write_if(self, bound, _, __, then, otherwise):
        """In a loop, the branch that is taken changes from trip to trip."""
        k, (value, count), in_loop = self.program, self.trips[bound % len(self.trips)], bool(self.counters)
        parity = k.arith("remui", k.arith("addi", value, self.counters[-1] if in_loop else 0), 2)
        with k.region(f"scf.if {k.arith('cmpi eq,', parity, 0)}"):
            steps = [self.block(then)]
        with k.region("else"):
            steps.append(self.block(otherwise))
        return lambda counts: steps[(count + (counts[-1] if in_loop else 0)) % 2](counts)
