"""Generated programs with loops and branches, against the race checker and against NumPy.

A program is a tree of statements over a few tiles and two buffers. It is compiled and run once, and followed
once in NumPy, so a missing flag, a wrong overlap of tiles and a wrong value all show.
"""

from typing import NamedTuple

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.corpus import FULL
from support.pto_programs import Program

TILES, PLACES, DEEPEST = 5, 6, 3
ROWS = 16


class Statement(NamedTuple):
    kind: str
    numbers: tuple
    bodies: tuple = ()


def statements(depth=0):
    kinds = ["load", "load", "store", "store", "add", "half", "temporary", "element", "multiply"]
    numbers = st.tuples(*[st.integers(0, 59)] * 3)
    plain = st.builds(Statement, st.sampled_from(kinds), numbers)
    if depth == DEEPEST:
        return st.lists(plain, max_size=4)
    bodies = st.tuples(statements(depth + 1), statements(depth + 1))
    nested = st.builds(Statement, st.sampled_from(["for", "counted", "while", "if"]), numbers, bodies)
    return st.lists(st.one_of(plain, plain, nested), min_size=1, max_size=6 - depth)


class Writer:
    """Writes each statement as PTO, and gives a function that does the same to NumPy arrays."""

    def __init__(self, arch, columns, trips):
        self.program = k = Program(arch)
        self.shape = ROWS, columns
        self.memory = np.random.default_rng(0).integers(-3, 4, (2, PLACES, *self.shape)).astype("f")
        self.buffers = [k.parameter(buffer) for buffer in self.memory]
        self.trips = [(k.parameter(count), count) for count in trips]
        self.model = self.memory.copy()
        self.tiles = [k.tile("f", self.shape) for _ in range(TILES)]
        self.values = np.zeros((TILES, *self.shape), "f")
        for number, tile in enumerate(self.tiles):
            self.values[number] = number
            k.op("texpands", k.constant(number, "f"), tile)
        self.counters = []

    def block(self, body):
        steps = [getattr(self, f"write_{each.kind}")(*each.numbers, *each.bodies) for each in body]
        return lambda counts: [step(counts) for step in steps]

    def place(self, number, shape=None):
        """One of the places in global memory: a fixed one, or one that moves with the innermost loop."""
        k, buffer, first, moves = self.program, number % 2, number // 2 % 3, self.counters and number >= 30
        index = k.arith("addi", self.counters[-1], first) if moves else first
        at = k.arith("muli", index, ROWS), 0
        view = k.view(self.buffers[buffer], shape or self.shape, at, (self.shape[1], 1))
        return view, lambda counts: self.model[buffer, first + (counts[-1] if moves else 0)]

    def write_load(self, tile, place, _):
        view, array = self.place(place)
        self.program.op("tload", view, self.tiles[tile % TILES])
        return lambda counts: np.copyto(self.values[tile % TILES], array(counts))

    def write_store(self, tile, place, _):
        view, array = self.place(place)
        self.program.op("tstore", self.tiles[tile % TILES], view)
        return lambda counts: np.copyto(array(counts), self.values[tile % TILES])

    def write_add(self, *numbers):
        self.program.op("tadd", *(self.tiles[number % TILES] for number in numbers))
        return lambda counts: np.add(*(self.values[number % TILES] for number in numbers))

    def write_half(self, source, target, halves):
        """Negates a window of one tile into a window of another."""
        k, width = self.program, self.shape[1] // 2
        windows = [(source % TILES, halves % 2 * width), (target % TILES, halves // 2 % 2 * width)]
        k.op("tneg", *(k.subset(self.tiles[tile], (0, start), (ROWS, width)) for tile, start in windows))
        return lambda counts: np.negative(*(self.values[t, :, start : start + width] for t, start in windows))

    def write_temporary(self, tile, source, target):
        """Adds a tile to global memory by way of a short-lived one, whose address is soon reused."""
        k, (origin, old), (destination, new) = self.program, self.place(source), self.place(target)
        temporary = k.op("tload", origin, k.tile("f", self.shape))
        k.op("tstore", k.op("tadd", temporary, self.tiles[tile % TILES], temporary), destination)
        return lambda counts: np.add(old(counts), self.values[tile % TILES], new(counts))

    def write_element(self, source, target, offset):
        k, tile = self.program, self.tiles[source % TILES]
        at = k.index(offset)
        value = k.define(f"pto.tgetval ins({tile}, {at} : {tile.type}, index) outs : f32", "f32")
        k.op("tsetval", at, value, self.tiles[target % TILES])
        return lambda counts: self.values[target % TILES].put(
            offset, self.values[source % TILES].flat[offset]
        )

    def write_multiply(self, left, right, target):
        k, shape = self.program, (ROWS, ROWS)
        views, arrays = zip(*(self.place(number, shape) for number in (left, right, target)))
        staged = [k.op("tload", view, k.tile("f", shape, "mat")) for view in views[:2]]
        operands = [
            k.op("tmov", tile, k.tile("f", shape, side)) for tile, side in zip(staged, ("left", "right"))
        ]
        k.op("tstore", k.op("tmatmul", *operands, k.tile("f", shape, "acc")), views[2])

        def multiply(counts):
            a, b, product = (array(counts)[:, :ROWS] for array in arrays)
            product[:] = a.copy() @ b.copy()

        return multiply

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


@settings(
    max_examples=3000 if FULL else 120,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(
    body=statements(),
    arch=st.sampled_from(["a3", "a5"]),
    # Six of the wide tiles fill the vector buffer, so there the planner must share addresses.
    columns=st.sampled_from([16, 512]),
    trips=st.tuples(*[st.integers(0, 3)] * 3),
)
def test_no_hazard_and_the_right_values(body, arch, columns, trips):
    writer = Writer(arch, columns, trips)
    run = writer.block([*body, Statement("store", (0, 0, 0)), Statement("store", (1, 1, 0))])
    with np.errstate(all="ignore"):
        run([])
    writer.program.run()
    np.testing.assert_array_equal(writer.memory, writer.model)
