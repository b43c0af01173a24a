"""Generated programs whose cube and vector cores pass tiles both ways, within loops and branches.

One tree of statements is written twice, once for each kind of core, so each push has its pop.
"""

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st
from support.pto_programs import Program, tile_type
from support.pto_trees import ARCHES, TRIPS, Statement, TreeWriter, seeded, statements

WHOLE, PLACES, SLOT = (16, 16), 6, 1024
DOWN, UP = 1, 2
SHIFT = np.roll(np.eye(16, dtype="f"), 1, axis=1)


class Writer(TreeWriter):
    """The vector cores keep a running total, of which each holds half. The cube core shifts columns."""

    def __init__(self, arch, trips, directions, split):
        super().__init__(k := Program(arch), trips)
        self.directions, self.split = directions, f"{{split = {split}}}"
        self.half = (8, 16) if split == 1 else (16, 8)
        self.source = np.random.default_rng(0).integers(-3, 4, (PLACES, *WHOLE)).astype("f")
        self.results = {core: np.zeros_like(self.source) for core in ("cube", "vector")}
        self.expected = {core: array.copy() for core, array in self.results.items()}
        arrays = {"source": self.source, "shift": SHIFT, "slots": np.zeros(2 * SLOT, "f"), **self.results}
        self.pointers = {name: k.parameter(array) for name, array in arrays.items()}
        self.sum = np.zeros(WHOLE, "f")

    def open_pipe(self):
        k, buffers, slots = self.program, [], self.pointers["slots"]
        for direction, owner, space in ((DOWN, "vector", "vec"), (UP, "cube", "mat")):
            name = f'name = "to_{owner}"'
            if not direction & self.directions:
                text = "arith.constant 0 : i32"
            elif owner == self.core:
                text = f"pto.reserve_buffer {{{name}, size = 8192, location = <{space}>, auto = true}} -> i32"
            else:
                text = f"pto.import_reserved_buffer {{{name}, peer_func = @{owner}}} -> i32"
            buffers.append(k.define(text, "i32"))
        k.line(
            f"pto.{self.unit}_initialize_pipe {{dir_mask = {self.directions}, slot_size = {SLOT}}}"
            f"(gm_slot_buffer = {slots} : {slots.type}, "
            f"c2v_consumer_buf = {buffers[0]} : i32, v2c_consumer_buf = {buffers[1]} : i32)"
        )

    def function(self, core, body):
        k, self.core = self.program, core
        self.unit, self.peer = ("aic", "aiv") if core == "cube" else ("aiv", "aic")
        with k.call(core, core=core):
            self.open_pipe()
            if core == "cube":
                staged = k.op("tload", k.view(self.pointers["shift"], WHOLE), k.tile("f", WHOLE, "mat"))
                self.shift = k.op("tmov", staged, k.tile("f", WHOLE, "right"))
                self.product = k.tile("f", WHOLE, "acc")
            else:
                number = k.define("pto.get_subblock_idx", "i64")
                start = k.arith("muli", k.define(f"arith.index_cast {number} : i64 to index", "index"), 8)
                self.corner = (start, 0) if self.half[0] == 8 else (0, start)
                self.total = k.op("texpands", k.constant(0, "f"), k.tile("f", self.half))
            return self.block(body)

    def view(self, name, place):
        k = self.program
        shape, (row, column) = (WHOLE, (0, 0)) if self.core == "cube" else (self.half, self.corner)
        return k.view(
            self.pointers[name], shape, (k.arith("addi", row, place % PLACES * 16), column), (16, 1)
        )

    def push(self, tile):
        self.program.line(f"pto.tpush_to_{self.peer}({tile} : {tile.type}) {self.split}")

    def pop(self):
        type = tile_type("f", WHOLE, "mat") if self.core == "cube" else self.total.type
        return self.program.define(f"pto.tpop_from_{self.peer} {self.split} -> {type}", type)

    def free(self):
        self.program.line(f"pto.tfree_from_{self.peer} {self.split}")

    def shifted(self, staged):
        k = self.program
        return k.op("tmatmul", k.op("tmov", staged, k.tile("f", WHOLE, "left")), self.shift, self.product)

    def write_down(self, place, count, _):
        """One or two tiles go to the vector cores, which hold them all before they free any."""
        k, places = self.program, [(place + each) % PLACES for each in range(1 + count % 2)]
        if self.core == "cube":
            for each in places:
                self.push(self.shifted(k.op("tload", self.view("source", each), k.tile("f", WHOLE, "mat"))))
        else:
            for tile in [self.pop() for _ in places]:
                k.op("tadd", self.total, tile, self.total)
                self.free()
        return lambda counts: np.add(self.sum, self.source[places].sum(0) @ SHIFT, self.sum)

    def write_up(self, place, _, __):
        if self.core == "cube":
            self.program.op("tstore", self.shifted(self.pop()), self.view("cube", place))
            self.free()
        else:
            self.push(self.total)
        return lambda counts: np.matmul(self.sum, SHIFT, self.expected["cube"][place % PLACES])

    def write_there_and_back(self, *_):
        if self.core == "cube":
            self.push(self.shifted(self.pop()))
        else:
            self.push(self.total)
            self.program.op("tneg", self.pop(), self.total)
        self.free()
        return lambda counts: np.negative(self.sum @ SHIFT, self.sum)

    def write_load(self, place, _, __):
        if self.core == "vector":
            self.program.op("tload", self.view("source", place), self.total)
        return lambda counts: np.copyto(self.sum, self.source[place % PLACES])

    def write_store(self, place, _, __):
        if self.core == "vector":
            self.program.op("tstore", self.total, self.view("vector", place))
        return lambda counts: np.copyto(self.expected["vector"][place % PLACES], self.sum)


_TRANSFERS = {DOWN: ["down"], UP: ["up"], DOWN | UP: ["down", "up", "there_and_back"]}
_PROGRAMS = st.one_of(
    st.tuples(st.just(directions), statements([*kinds, *kinds, "load", "store"]))
    for directions, kinds in _TRANSFERS.items()
)
# Three loops of three trips go round every ring of slots several times.
_LONG = [Statement(kind, (1, 1, 1)) for kind in _TRANSFERS[DOWN | UP]]
for _ in range(3):
    _LONG = [Statement("counted", (3, 0, 0), (_LONG, []))]


@seeded(usual=40, full=1500)
@given(program=_PROGRAMS, arch=ARCHES, trips=TRIPS, split=st.sampled_from([1, 2]))
@example(program=(DOWN | UP, _LONG), arch="a3", trips=(0, 0, 0), split=1)
@example(program=(DOWN | UP, _LONG), arch="a5", trips=(0, 0, 0), split=2)
def test_no_hazard_and_the_right_values(program, arch, trips, split):
    directions, body = program
    transfer, store = (Statement(kind, (0, 0, 0)) for kind in (_TRANSFERS[directions][0], "store"))
    writer = Writer(arch, trips, directions, split)
    writer.function("cube", [*body, transfer, store])
    writer.function("vector", [*body, transfer, store])([])
    writer.program.run()
    np.testing.assert_equal(writer.results, writer.expected)
