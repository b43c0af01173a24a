"""Kernels with one right outcome, drawn from the kinds that break compilers.

Programs write only to their own pages, or by atomics that commute.
"""

from math import prod
from typing import NamedTuple

from support.random_addresses import PAGE, Index, Place
from support.random_values import BYTES, Block, Values, convert, count_of
from support.random_wrapping import WIDTHS, resize
from support.sketch import Sketch

_SHAPES = [
    *[(8,), (1,), (2,), (32,), (128,), (1024,), (3,), (24,), (100,)],
    *[(4, 8), (1, 16), (16, 1), (8, 2), (2, 32), (16, 16), (64, 4), (16, 64), (3, 5), (7, 48), (18, 12)],
    *[(2, 4, 4), (4, 1, 16), (2, 8, 32), (3, 4, 1), (2, 3, 6)],
    *[(256,), (512,), (2, 256), (4, 256), (1, 512)],
    *[(4096,), (4096, 1), (1, 4096), (2, 2048), (2048, 2), (256, 16), (512, 8)],
]
_GRIDS = [(1,), (3,), (2,), (5,), (3, 2), (2, 2, 2)]


class Launch(NamedTuple):
    text: str
    grid: tuple
    n: int
    m: int
    blockify: int
    vector_bits: int
    is_outlined: bool
    """Whether the native engine cuts it into several functions, as it does a far longer kernel."""


class HoistingSketch(Sketch):
    """As in Triton's output, each constant and range stands once, at the top."""

    def __init__(self, **parameters):
        super().__init__(**parameters)
        self._hoisted = {}

    def op(self, text, shape, element):
        if not text.startswith(("arith.constant", "tt.make_range", "tt.get_")):
            return super().op(text, shape, element)
        if text not in self._hoisted:
            self._hoisted[text] = self.fresh(shape, element)
        return self._hoisted[text]

    def text(self):
        head, _, body = super().text().partition("\n")
        return "\n".join([head, *(f"{value} = {text}" for text, value in self._hoisted.items()), body])


class Statements(Values):
    """Effects, and the control flow around them."""

    def __init__(self, k, pick, grid):
        super().__init__(k, pick, pick(_SHAPES))
        self.shown, program = 0, k.pid()
        for axis in range(1, len(grid)):
            name = "xyz"[axis]
            program = program * k.op(f"tt.get_num_programs {name} : i32", (), "i32") + k.pid(name)
        self.start = program * PAGE

    def show(self, value, mask=None):
        """Store a value where only a much later one overwrites it."""
        size = prod(self.shape)
        first = self.shown if self.shown + size <= PAGE else 0
        pointer = (self.k.reals if value.element == "f32" else self.k.integers) + self.start + first
        self.k.store(pointer + self.flat_lanes() if value.shape else pointer, value, mask)
        self.shown = first + size

    def _own_page(self):
        """Through either of two arguments that share a buffer."""
        return self.pick([self.k.own, self.k.alias]) + self.start

    def _own_access(self, element="i32"):
        if element == "i32" and prod(self.shape) <= 256 and self.pick([False] * 4 + [True]):
            return self.wrapping_access(self._own_page(), Index(self.flat_lanes(), prod(self.shape)))
        page = self._own_page() if element == "i32" else self._own_page().cast("tt.bitcast", f"*{element}")
        offset = self.distinct_offsets(count_of(element))
        return page + offset, self.live_lanes(offset, count_of(element))

    def _some_element(self):
        return self.pick(["i32"] * 4 + list(BYTES))

    def _move_in_place(self):
        k, (source, target) = self.k, (self._own_access(self._some_element()) for _ in range(2))
        source = target if self.pick([False, False, True]) else source
        old = k.load(*source)
        kept = k.load(*target) if self.perhaps() else None
        self._store(target, convert(old, "i32") + 1)
        if kept:
            self._store(source, convert(kept, "i32"))

    def _store(self, access, value):
        pointer, mask = access
        self.k.store(pointer, convert(value, pointer.element[len("!tt.ptr<") : -1]), mask)

    def _through_bools(self):
        """Each is a byte in memory."""
        pointer, mask = self._own_access("i8")
        pointer = pointer.cast("tt.bitcast", "*i1")
        self.k.store(pointer, self.integer(0) > self.scalar().value, mask)
        self.show(self.k.load(pointer, mask).cast("arith.extui", "i32"))

    def _read_own(self):
        self.held.append(
            self.one_of(
                lambda: self.k.load(*self._own_access()), lambda: Block(self, self._own_page()).load()
            )
        )

    def _overwrite(self):
        """What was read before may be used by the store, and after it."""
        if self.perhaps():
            self._read_own()
        value = self.integer(self.pick([0, 1]))
        if self.pick([True, True, True, False]):
            self._store(self._own_access(self._some_element()), value)
        else:
            Block(self, self._own_page()).store(self.full(value))
        if self.perhaps():
            self._read_own()
        if self.perhaps():
            self.show(self.held[-1] + self.integer(0))

    def _ordering(self, semantics=("acq_rel", "relaxed", "acquire", "release")):
        return f"{self.pick(semantics)}, {self.pick(['gpu', 'sys'])}"

    def _atomic(self):
        k, value = self.k, self.full(self.integer(0))
        ordering = self._ordering()
        if self.pick([True, False]):
            offset = self.full(self.index(1).value + self.edge())
            k.atomic("add", k.counts + offset, value, self.live_lanes(offset), ordering)
        elif self.pick([True, True, False]):
            pointer, mask = self._own_access()
            kind = self.pick(["add", "max", "umin", "xor", "exch", "min", "umax", "and", "or"])
            old = k.atomic(kind, self.full(pointer), value, mask, ordering)
            self.show(k.where(mask, old, 0))
        else:
            pointer = self._own_page() + self.flat_lanes()
            self.show(k.compare_and_swap(pointer, self.full(k.constant(0)), value, ordering))

    def _add_to_totals(self):
        """Programs add to one place, or to a few, and drop the old values."""
        k, value = self.k, self.integer(0)
        start = k.counts + self.one_of(lambda: k.n, lambda: k.pid() // 2 * 3, lambda: k.pid("y"))
        if prod(self.shape) < PAGE and self.perhaps():
            mask = self.pick([self.within_row()[0], None])
            k.atomic("add", start + self.flat_lanes(), value, mask, self._ordering())
        else:
            total = self.full(value).reshape(prod(self.shape)).fold("addi", 0)
            k.atomic("add", start, total, self.one_of(lambda: None, self.condition), self._ordering())

    def _publish(self):
        """Each program adds to a total and then raises a flag, so the total is never behind the flags."""
        k, total, flags = self.k, self.k.signals, self.k.signals + 1
        acquires = self._ordering(["acquire", "acq_rel"])
        raised = k.atomic("or", flags + k.arange(8), 0, None, acquires).fold("addi", 0)
        is_behind = k.atomic("or", total, 0, None, self._ordering()) < raised
        self.show(is_behind.cast("arith.extui", "i32"))
        k.atomic("add", total, 1, None, self._ordering())
        own = self.one_of(lambda: self.start // PAGE, lambda: k.pid() // 2)
        k.atomic("add", flags + own, 1, None, self._ordering(["release", "acq_rel"]))

    def _count_at_an_end(self):
        """A loop whose counter comes up to the greatest integer, or starts at the least."""
        k, element = self.k, self.pick(["i32", "i64"])
        half, step = 1 << WIDTHS[element] - 1, self.pick([1, 4])
        start = resize(k.m + 2 + k.pid() % 2, element) + self.pick([half - 16, -half])
        stop = start + resize(k.binary("maxsi", k.constant(self.trip_count()), 0), element) * min(step, 2)

        def body(i, total):
            return [total * 3 + resize(i, "i32") + resize(i >> 31, "i32")]

        self.show(k.loop(stop, [k.constant(0)], body, start, step)[0])

    def _loop(self, initial, body):
        k, count = self.k, self.k.constant(self.trip_count())

        def scoped(i, *carried):
            with self.scope(Index(i, 3)):
                return body(i, *carried)

        if self.pick([True, True, False]):
            return k.loop(count, initial, scoped)
        step = lambda i, *carried: [i + 1, *scoped(i, *carried)]  # noqa: E731
        return k.repeat([k.constant(0), *initial], lambda i, *_: i < count, step)[1:]

    def _branch(self, then, otherwise=list):
        def scoped(body):
            with self.scope():
                return body()

        return self.k.branch(self.condition(), lambda: scoped(then), lambda: scoped(otherwise))

    def _walk(self, depth):
        """A loop that carries a sum, pointers, an index and a mask."""
        k, start = self.k, self.full_place(self.place(0))

        def body(i, total, pointer, offset, index, mask):
            self.indices.append(Index(index, prod(self.shape) + 120))
            place, inside = Place(pointer, offset), self.live_lanes(offset)
            total = total * 3 + k.load(pointer, inside & mask if self.perhaps() else inside)
            if self.pick([False, False, True]):
                self.statement(depth - 1)
            place = self.one_of(
                lambda: self.moved(place, self.scalar().value),
                lambda: self.moved(place, self.index(0).value),
                lambda: self.branched(place),
            )
            return [
                total,
                *place,
                index + k.n,
                mask & (index < self.scalar().value) if self.perhaps() else mask,
            ]

        initial = [self.full(k.constant(0)), *start, self.flat_lanes(), self.full(self.mask(0))]
        total, pointer, offset, *_ = self._loop(initial, body)
        self.show(total + self.read(Place(pointer, offset)) if self.perhaps() else total)

    def _next_tiles(self, tiles, depth):
        """As many tiles again. Each is an old one, or comes from those, before or after another is made."""
        self.held += tiles
        if depth > 0 and self.pick([False, False, True]):
            return self._through_control_flow(tiles[:: self.pick([1, -1])], depth - 1)
        choices = lambda tile: [  # noqa: E731
            lambda: tile + self.pick(tiles) * 3,
            lambda: self.pick(tiles),
            lambda: self.derived(tile),
            lambda: tile ^ self.derived(self.pick(tiles)),
            lambda: self.integer(0),
        ]
        results = [self.full(self.one_of(*choices(tile))) for tile in tiles]
        if self.pick([False, False, False, True]):
            self.statement(0)
        return results[:: self.pick([1, -1])]

    def _through_control_flow(self, tiles, depth):
        if self.pick([True, True, False]):
            return self._loop(tiles, lambda i, *carried: self._next_tiles(carried, depth))
        return self._branch(lambda: self._next_tiles(tiles, depth), lambda: tiles[:: self.pick([1, -1])])

    def _carry(self, depth):
        initial = [self.full(self.integer(0)) for _ in range(self.pick([1, 2, 2, 3]))]
        results = self._through_control_flow(initial, depth - 1)
        self.held += results
        for tile in [*results, *initial[: self.perhaps()]]:
            self.show(tile)

    def _accumulate_products(self):
        k = self.k

        def body(i, total):
            start = self.one_of(lambda: total, lambda: k.binary("mulf", total, 2.0))
            result = self.dot(start, self.pick([None, None, total]))
            return [k.binary("subf", result, total) if self.pick([False, False, True]) else result]

        # A sum of zeros has no certain sign.
        (total,) = self._loop([convert(self.full(self.integer(0) & 7), "f32")], body)
        corner = (self.lanes(len(self.shape) - 2) < k.n) & self.within_row()[0] if self.perhaps() else None
        self.show(convert(total, "i32"), corner)

    def _accumulate_then_reduce(self):
        k, element = self.k, self.pick(["i32", "f32"])
        op = self.pick(["addf", "addf", "maxnumf"] if element == "f32" else ["addi", "addi", "maxsi"])
        term = lambda: self.full(convert(self.loaded() % 32, element))  # noqa: E731
        start = self.one_of(lambda: self.full(k.constant(0, element)), term)
        (total,) = self._loop([start], lambda i, total: [k.binary(op, total, term())])
        axis = self.axis()
        self.show(self.full(convert(self._spread(total.fold(op, axis), axis), "i32")))

    def _interleave(self):
        """Stores that fill each other's gaps. With an odd pitch, those of the second row meet the first's."""
        k, count, columns = self.k, self.pick([2, 4]), self.pick([8, 32, 3])
        with self.scope(shape=(2, columns)):
            pitch = self.one_of(lambda: k.n | 1, lambda: (k.n + columns) * count, lambda: k.constant(512))
            first = self._own_page() + self.lanes(0) * pitch + self.lanes(1) * count
            mask = self.pick([None, self.lanes(1) < k.n])
            for place in list(range(count))[:: self.pick([1, -1])]:
                k.store(first + place, self.full(self.integer(0)) + place, mask)
                if self.pick([False] * 5 + [True]):
                    self._read_own()
                    self.show(self.held[-1] + self.integer(0))

    def _follow_table(self):
        """Rows that loaded numbers select. The table may be at the end of its buffer, or change meanwhile."""
        k, rows = self.k, self.pick([1, 4])
        table = self.one_of(lambda: k.x + (PAGE - 3 * rows), self._own_page)

        def trip(i, total):
            numbers = k.load(table + i * rows + self.lanes(0)) & 31
            if self.perhaps():
                k.store(self._own_page() + (i + 1) * rows, i + 7)
            return [total * 3 + k.load(k.y + numbers * 128 + self.lanes(1))]

        with self.scope(shape=(rows, 128)):
            start = self.full(k.constant(0))
            self.show(self.one_of(lambda: k.loop(3, [start], trip), lambda: trip(k.pid() % 3, start))[0])

    def _tile_of_a_product(self):
        """Programs share strips of the operands, which are perhaps memory that they write."""
        k, element, depth = self.k, self.pick(["f32", "i8", "bf16"]), self.pick([64, 16])
        rows, columns = self.pick([(16, 16), (2, 16), (32, 16), (1, 4)])
        down, across = self.one_of(
            lambda: (k.pid("y"), k.pid()), lambda: (k.pid() // (k.m | 2), k.pid() % (k.m | 2))
        )
        row, column, along = k.arange(rows)[:, None], k.arange(columns)[None, :], k.arange(depth)
        left = self.pick([k.x, k.x, self._own_page()]) + (down & 7) * 16 + row * depth + along[None, :]
        right = self.one_of(
            lambda: column * depth + along[:, None], lambda: along[:, None] * columns + column
        )
        right = k.y + (across & 7) * 16 + right

        def factor(pointer):
            loaded = k.load(pointer, self.pick([None, k.arange(pointer.shape[1])[None, :] < k.n * 2]))
            return convert(loaded, "i8") if element == "i8" else convert(loaded % 8, element)

        def trip(i, total):
            a, b = factor(left + i), factor(right + i)
            if self.pick([False, False, True]):
                k.store(self._own_page() + k.arange(128), i + 1)
            text = f"tt.dot {a}, {b}, {total} : {a.type} * {b.type} -> {total.type}"
            return [k.op(text, self.shape, total.element)]

        with self.scope(shape=(rows, columns)):
            (total,) = k.loop(2, [self.full(k.constant(1, "i32" if element == "i8" else "f32"))], trip)
            self.show(convert(total, "i32"), self.pick([None, row < k.n, row < 1, row + k.m < 1]))

    def _unpack(self):
        """Neighbours share an element, from a start that may be negative or inside a group."""
        k, count = self.k, self.pick([2, 8])
        with self.scope(shape=(2, 32)):
            place = self.one_of(lambda: self.lanes(1), lambda: self.lanes(1) + k.m * self.pick([8, 1]))
            pointer = self.pick([k.x, self._own_page()]) + 16 + self.lanes(0) * 100 + place // count
            self.show(k.load(pointer, self.pick([None, self.lanes(1) < k.n])))

    def _step_by_an_argument(self):
        k = self.k
        with self.scope(shape=(4, 512)):
            place = k.pid(self.pick("yz")) * k.n + self.lanes(0) * 512 + self.lanes(1)
            self.show(k.load(k.x + place).fold("addi", 1)[:, None].fold("addi", 0).fold("addi", 0))

    def _in_other_shape(self, depth):
        with self.scope(shape=self.pick(_SHAPES)):
            self.statement(depth)

    def statement(self, depth):
        """Gives no values, so that it can be the whole of a region."""
        nested = [
            lambda: self._walk(depth),
            lambda: self.one_of(*[self._accumulate_then_reduce] * 3, self._count_at_an_end),
            lambda: self._carry(depth),
            lambda: self._carry(depth),
            lambda: self._loop([], lambda i: self.statement(depth - 1)),
            lambda: self._branch(lambda: self.statement(depth - 1)),
            *[self._accumulate_products] * (len(self.shape) >= 2 and self.shape[-1] <= 64),
        ]
        self.one_of(
            *[lambda: self.show(self.integer(self.pick([0, 1, 1, 2])))] * 2,
            lambda: self.show(self.real(self.pick([1, 2]))),
            self._overwrite,
            lambda: self.one_of(self._move_in_place, self._move_in_place, self._through_bools),
            self._atomic,
            *nested * (depth > 0),
        )
        return []

    def kernel(self):
        if self.pick([False, False, False, True]):
            self.one_of(lambda: self.statement(0), lambda: self._in_other_shape(0))
        if self.pick([False] * 7 + [True]):
            self.k.lines.append(f"cf.cond_br {self.condition()}, ^leave, ^stay\n^leave:\ntt.return\n^stay:")
        self.statement(2)
        if self.pick([False] * 3 + [True]):
            self.one_of(
                self._interleave,
                self._unpack,
                self._follow_table,
                self._tile_of_a_product,
                self._step_by_an_argument,
            )
        for _ in range(self.pick([0] * 8 + [1, 2])):
            self._add_to_totals()
        if self.pick([False] * 15 + [True]):
            self._publish()
        return self.k.text()


def random_launch(pick):
    """`pick` chooses one item of a sequence. Earlier items make simpler kernels."""
    inputs = {"x": "*i32", "y": "*i32", "f": "*f32"}
    outputs = {"integers": "*i32", "reals": "*f32", "own": "*i32", "alias": "*i32", "counts": "*i32"}
    outputs["signals"] = "*i32"
    grid = pick(_GRIDS)
    text = Statements(HoistingSketch(**inputs, **outputs, n="i32", m="i32"), pick, grid).kernel()
    n, m = pick([5, 1, 13, 32, 40]), pick([2, 3, 0, 1, -2])
    blockify, vector_bits = pick([1, 1, 1, 2, 3, 4]), pick([512, 256, 512, 256, 128])
    return Launch(text, grid, n, m, blockify, vector_bits, pick([False] * 5 + [True]))
