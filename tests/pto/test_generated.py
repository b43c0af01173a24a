"""Generated programs with loops and branches, against the race checker and against NumPy.

A program is a tree of statements over a few tiles and two buffers. It is compiled and run once, and followed
once in NumPy, so a missing flag, a wrong overlap of tiles and a wrong value all show.
"""

import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support.pto_programs import Program
from support.pto_trees import ARCHES, TRIPS, Statement, TreeWriter, seeded, statements

TILES, PLACES, ROWS = 5, 6, 16


class Writer(TreeWriter):
    def __init__(self, arch, columns, trips):
        super().__init__(k := Program(arch), trips)
        self.shape = ROWS, columns
        self.memory = np.random.default_rng(0).integers(-3, 4, (2, PLACES, *self.shape)).astype("f")
        self.buffers = [k.parameter(buffer) for buffer in self.memory]
        self.model = self.memory.copy()
        self.tiles = [k.tile("f", self.shape) for _ in range(TILES)]
        self.values = np.zeros((TILES, *self.shape), "f")
        for number, tile in enumerate(self.tiles):
            self.values[number] = number
            k.op("texpands", k.constant(number, "f"), tile)
        self.names = itertools.count()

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

    def write_chosen(self, bound, first, second):
        """Doubles one of two tiles, which is chosen at run time."""
        k, (value, count) = self.program, self.trips[bound % len(self.trips)]
        pair = [self.tiles[number % TILES] for number in (first, second)]
        test = k.arith("cmpi sgt,", value, 1)
        tile = k.define(f"arith.select {test}, {pair[0]}, {pair[1]} : {pair[0].type}", pair[0].type)
        k.op("tadd", tile, tile, tile)
        values = self.values[(first if count > 1 else second) % TILES]
        return lambda counts: np.add(values, values, values)

    def write_walk(self, bound, tile, buffer):
        """Stores a tile through a pointer that a loop carries and advances."""
        k, (value, count), start = self.program, self.trips[bound % len(self.trips)], self.buffers[buffer % 2]
        pointer = start._replace(name=f"%at{next(self.names)}")
        bounds = f"{pointer}_i = {k.index(0)} to {value} step {k.index(1)}"
        with k.region(f"{pointer}_end = scf.for {bounds} iter_args({pointer} = {start}) -> ({start.type})"):
            k.op("tstore", self.tiles[tile % TILES], k.view(pointer, self.shape))
            step = k.index(ROWS * self.shape[1])
            moved = k.define(f"pto.addptr {pointer}, {step} : {start.type} -> {start.type}", start.type)
            k.line(f"scf.yield {moved} : {start.type}")
        return lambda counts: np.copyto(self.model[buffer % 2, :count], self.values[tile % TILES])

    def write_call(self, _, __, ___, body, ____):
        with self.program.call(f"helper{next(self.names)}", [*self.tiles, *self.counters]):
            return self.block(body)


KINDS = [
    "load",
    "load",
    "store",
    "store",
    "add",
    "half",
    "temporary",
    "element",
    "multiply",
    "chosen",
    "walk",
]


@seeded(usual=50, full=3000)
@given(
    body=statements(KINDS, ("for", "counted", "while", "if", "call")),
    arch=ARCHES,
    # Six of the wide tiles fill the vector buffer, so there the planner must share addresses.
    columns=st.sampled_from([16, 512]),
    trips=TRIPS,
)
def test_no_hazard_and_the_right_values(body, arch, columns, trips):
    writer = Writer(arch, columns, trips)
    run = writer.block([*body, Statement("store", (0, 0, 0)), Statement("store", (1, 1, 0))])
    with np.errstate(all="ignore"):
        run([])
    writer.program.run()
    np.testing.assert_array_equal(writer.memory, writer.model)
