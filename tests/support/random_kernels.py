"""Kernels with one right outcome, drawn from the kinds that break compilers.

Programs write only to their own pages, or by atomics that commute. Floats are summed only where that is exact.
"""

from math import prod
from typing import NamedTuple

from hypothesis import strategies
from support.random_addresses import PAGE, PREDICATES, Addresses, Index, Place
from support.sketch import Sketch

_SHAPES = [(8,), (1,), (2,), (32,), (128,), (4, 8), (1, 16), (16, 1), (8, 2), (2, 32), (16, 16), (2, 4, 4), (4, 1, 16)]
_INTEGER_OPS = "addi subi muli andi ori xori divsi divui remsi remui shli shrsi shrui minsi maxui".split()  # noqa: SIM905
_FLOAT_OPS = ["addf", "subf", "mulf", "divf", "maximumf", "minimumf"]
SHOWN = 4
"""How many tiles a program can write to each output."""


class Launch(NamedTuple):
    text: str
    grid: tuple
    n: int
    m: int
    blockify: int


class Values(Addresses):
    """Loaded data, and what is computed from it. Integers are `i32`."""

    def read(self, place):
        mask = self.live_lanes(place.offset)
        pointer = place.pointer.broadcast(self.shape) if mask.shape else place.pointer
        other = self.one_of(lambda: None, lambda: -7, lambda: self.scalar().value, lambda: pointer.shape and self.flat_lanes() or 1)
        return self.k.load(pointer, mask, other)

    def _read_as(self, element, count):
        """From an input seen as `count` elements of another type."""
        offset = self.index(1).value + self.pick([0, count - 5])
        return self.k.load(self.k.x.cast("tt.bitcast", f"*{element}") + offset, offset.compare("ult", count))

    def _read_block(self):
        """Through a block pointer or a descriptor, from an input seen as an array that fills its page."""
        k, rank = self.k, len(self.shape)
        sizes = [(PAGE,), (32, 32), (4, 8, 32)][rank - 1]
        tile = k.constant(0).broadcast(self.shape)
        corner = [self.scalar().value + self.pick([0, size - 3]) for size in sizes]
        listed = lambda values, element: ", ".join(str(k.constant(v, element)) for v in values)  # noqa: E731
        strides = listed([prod(sizes[axis + 1 :]) for axis in range(rank)], "i64")
        if self.pick([False, True]):
            kind = f"!tt.tensordesc<{tile.type}>"
            text = f"tt.make_tensor_descriptor {k.x}, [{listed(sizes, 'i32')}], [{strides}]"
            made = k.op(f"{text} : <i32>, <{tile.type}>", (), kind)
            return k.op(f"tt.descriptor_load {made}[{listed(corner, 'i32')}] : {kind} -> {tile.type}", self.shape, "i32")
        axes = ", ".join(map(str, range(rank)))
        text = f"tt.make_tensor_ptr {k.x}, [{listed(sizes, 'i64')}], [{strides}], [{listed(corner, 'i32')}]"
        made = k.op(f"{text} {{order = array<i32: {axes}>}} : <{tile.type}>", (), f"!tt.ptr<{tile.type}>")
        checks = f"{{boundaryCheck = array<i32: {axes}>, padding = 1 : i32}}"
        return k.op(f"tt.load {made} {checks} : {made.type}", self.shape, "i32")

    def loaded(self):
        return self.one_of(
            lambda: self.k.load(self.k.x + self.flat_lanes()),
            lambda: self.read(self.place(0)),
            lambda: self.read(self.place(0)),
            lambda: self.read(self.place(self.pick([1, 1, 2]))),
            lambda: self._read_as("i8", 4 * PAGE).cast("arith.extsi", "i32"),
            lambda: self._read_as("i64", PAGE // 2).cast("arith.trunci", "i32"),
            self._read_block,
        )

    def _spread(self, reduced, axis):
        if not reduced.shape:
            return reduced
        return reduced[tuple(None if a == axis else ... for a in range(len(self.shape)))]

    def _folded(self, value, ops):
        axis, op = self.pick(range(len(self.shape))), self.pick(ops)
        reverse = self.pick([None, None, False, True])
        (result,) = self.k.combine([value.broadcast(self.shape)], axis, lambda a, b: [self.k.binary(op, a, b)], reverse)
        return self._spread(result, axis) if reverse is None else result

    def _argmax(self, value):
        k, axis = self.k, self.pick(range(len(self.shape)))

        def larger(a, a_at, b, b_at):
            wins = (a > b) | (a.compare("eq", b) & (a_at < b_at))
            return [k.where(wins, a, b), k.where(wins, a_at, b_at)]

        tiles = [tile.broadcast(self.shape) for tile in (value & 3, self.lanes(axis))]
        return self._spread(k.combine(tiles, axis, larger)[1], axis)

    def _recurrence(self, value):
        """A scan whose body does not commute."""
        tiles = [tile.broadcast(self.shape) for tile in (value | 1, value)]
        axis, reverse = self.pick(range(len(self.shape))), self.pick([False, True])
        return self.k.combine(tiles, axis, lambda a, b, c, d: [a * c, b * c + d], reverse)[1]

    def _rearranged(self, value):
        tile, size = value.broadcast(self.shape), prod(self.shape)
        if size == 1:
            return tile
        if self.pick([True, False]):
            rows = self.pick([2, size // 2])
            return tile.reshape(rows, size // rows).permute(1, 0).reshape(*self.shape)
        axis = self.pick(range(len(self.shape)))
        at = (self.index(1).value & self.shape[axis] - 1).broadcast(self.shape)
        text = f"tt.gather {tile}[{at}] {{axis = {axis} : i32}} : ({tile.type}, {at.type}) -> {tile.type}"
        return self.k.op(text, self.shape, "i32")

    def _product(self, value):
        """The dot of a tile and a square, over any batch axis."""
        if len(self.shape) == 1:
            return value
        k, element, side = self.k, self.pick(["f32", "f16", "bf16", "i8"]), self.shape[-1]
        square = (*self.shape[:-2], side, side)
        factors = (value & 7).broadcast(self.shape), k.arange(prod(square)).reshape(*square) % 5 - 2
        a, b = (x.cast("arith.trunci" if element == "i8" else "arith.sitofp", element) for x in factors)
        c = (value & 255).broadcast(self.shape)
        c = c if element == "i8" else c.cast("arith.sitofp", "f32")
        result = k.op(f"tt.dot {a}, {b}, {c} : {a.type} * {b.type} -> {c.type}", self.shape, c.element)
        return result if element == "i8" else result.cast("arith.fptosi", "i32")

    def _in_other_width(self, value):
        element = self.pick(["i8", "i16", "i64"])
        there, back = ("arith.extsi", "arith.trunci") if element == "i64" else ("arith.trunci", "arith.extui")
        a, b = value.cast(there, element), self.index(0).value.cast(there, element)
        return self.k.binary(self.pick(_INTEGER_OPS), a, b).cast(back, "i32")

    def integer(self, depth):
        if depth == 0:
            return self.loaded()
        k, value = self.k, self.integer(depth - 1)
        other = lambda: self.one_of(lambda: self.index(0).value, self.loaded)  # noqa: E731
        return self.one_of(
            lambda: k.binary(self.pick(_INTEGER_OPS), value, other()),
            lambda: k.where(value.compare(self.pick(PREDICATES), 3), value, other()),
            lambda: value - self._folded(value, ["addi", "maxsi", "minui", "xori"]),
            lambda: self._folded(value, ["addi", "maxsi"]),
            lambda: self._argmax(value),
            lambda: self._recurrence(value),
            lambda: self._rearranged(value),
            lambda: self._product(value),
            lambda: self._in_other_width(value),
            lambda: self.real(1).cast("arith.fptosi", "i32") + value,
        )

    def _in_narrow_type(self, value):
        element = self.pick(["bf16", "f16", "f8E4M3FN", "f8E5M2"])
        if element.startswith("f8"):
            narrow = value.apply(f"tt.fp_to_fp {value}, rounding = rtne", element=element)
            return narrow.cast("tt.fp_to_fp", "f32")
        a, b = value.cast("arith.truncf", element), self.real(0).cast("arith.truncf", element)
        return self.k.binary(self.pick(_FLOAT_OPS), a, b).cast("arith.extf", "f32")

    def real(self, depth):
        k = self.k
        if depth == 0:
            offset = self.index(1).value + self.edge()
            return k.load(k.f + offset, offset.compare("ult", PAGE), 1.5)
        value = self.real(depth - 1)
        return self.one_of(
            lambda: k.binary(self.pick(_FLOAT_OPS), value, self.real(0)),
            lambda: self._in_narrow_type(value),
            lambda: k.where(k.binary(f"cmpf {self.pick(['olt', 'uge', 'une'])},", value, 0.5), value, 2.0),
            lambda: self._folded(value, ["maximumf", "minimumf"]),
            lambda: k.binary("addf", self._folded(value, ["maxnumf", "minnumf"]), 0.0),
            lambda: k.binary("mulf", value, self._folded((self.integer(0) & 63).cast("arith.sitofp", "f32"), ["addf"])),
        )


class Statements(Values):
    """Effects, and the control flow around them."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.shown = 0

    def program(self):
        return self.k.pid("y") * 8 + self.k.pid()

    def show(self, value):
        k, self.shown = self.k, self.shown + 1
        start = self.program() * PAGE + self.shown % SHOWN * (PAGE // SHOWN)
        pointer = (k.reals if value.element == "f32" else k.integers) + start
        k.store(pointer + self.flat_lanes() if value.shape else pointer, value)

    def _own_access(self):
        """Through either of two arguments that share a buffer."""
        offset = self.distinct_offsets()
        return self.pick([self.k.own, self.k.alias]) + self.program() * PAGE + offset, self.live_lanes(offset)

    def _move_in_place(self):
        k, first, second = self.k, self._own_access(), self._own_access()
        old = k.load(*first)
        kept = k.load(*second) if self.pick([False, True]) else None
        k.store(second[0], old + 1, second[1])
        if kept:
            k.store(first[0], kept, first[1])

    def _store_and_read_back(self):
        pointer, mask = self._own_access()
        self.k.store(pointer, self.integer(self.pick([0, 1])), mask)
        if self.pick([False, True]):
            self.show(self.k.load(*self._own_access()))

    def _atomic(self):
        if self.pick([True, False]):
            offset = (self.index(1).value + self.edge()).broadcast(self.shape)
            self.k.atomic("add", self.k.counts + offset, self.integer(0), self.live_lanes(offset))
        else:
            pointer, mask = self._own_access()
            old = self.k.atomic(self.pick(["add", "max", "umin", "xor", "exch"]), pointer, self.integer(0), mask)
            self.show(self.k.where(mask, old, 0))

    def _walk(self, depth):
        """A loop that carries a sum, pointers, an index and a mask."""
        k, start = self.k, self._full(self.place(0))
        initial = [k.constant(0).broadcast(self.shape), *start, self.flat_lanes(), self.mask(0).broadcast(self.shape)]

        def body(i, total, pointer, offset, index, mask):
            with self.scope(Index(i, 3), Index(index, 400)):
                place = Place(pointer, offset)
                inside = self.live_lanes(offset)
                total = total * 3 + k.load(pointer, inside & mask if self.pick([False, True]) else inside)
                if self.pick([False, True]):
                    self.statement(depth - 1)
                place = self.one_of(
                    lambda: self.moved(place, self.scalar().value),
                    lambda: self.moved(place, self.index(0).value),
                    lambda: self._branched(place),
                )
                return [total, *place, index + k.n, mask & (index < self.scalar().value) if self.pick([False, True]) else mask]

        count = k.constant(self.trip_count())
        if self.pick([True, True, False]):
            total, pointer, offset, *_ = k.loop(count, initial, body)
        else:
            step = lambda i, *carried: [i + 1, *body(i, *carried)]  # noqa: E731
            _, total, pointer, offset, *_ = k.repeat([k.constant(0), *initial], lambda i, *_: i < count, step)
        self.show(total + self.read(Place(pointer, offset)) if self.pick([False, True]) else total)

    def _repeat(self, depth):
        def body(i):
            with self.scope(Index(i, 3)):
                self.statement(depth - 1)

        self.k.loop(self.trip_count(), [], body)

    def statement(self, depth):
        nested = [
            lambda: self._walk(depth),
            lambda: self._repeat(depth),
            lambda: self.k.branch(self.condition(), lambda: self.statement(depth - 1)) and None,
        ]
        self.one_of(
            lambda: self.show(self.integer(self.pick([0, 1, 2]))),
            lambda: self.show(self.integer(1)),
            lambda: self.show(self.real(self.pick([1, 2]))),
            self._store_and_read_back,
            self._move_in_place,
            self._atomic,
            *nested * (depth > 0),
        )

    def return_early(self):
        self.k.lines.append(f"cf.cond_br {self.condition()}, ^leave, ^stay\n^leave:\ntt.return\n^stay:")


@strategies.composite
def launches(draw):
    def pick(choices):
        return choices[draw(strategies.integers(0, len(choices) - 1))]

    inputs = {"x": "*i32", "y": "*i32", "f": "*f32"}
    outputs = {"integers": "*i32", "reals": "*f32", "own": "*i32", "alias": "*i32", "counts": "*i32"}
    k = Sketch(**inputs, **outputs, n="i32", m="i32")
    statements = Statements(k, pick, pick(_SHAPES))
    if pick([False, False, False, True]):
        statements.statement(0)
    if pick([False] * 5 + [True]):
        statements.return_early()
    statements.statement(2)
    grid = pick([(1,), (3,), (8,), (5,), (8, 2), (3, 2)])
    return Launch(k.text(), grid, pick([5, 1, 13, 32, 40]), pick([2, 0, 1, 3, -2]), pick([1, 2, 3, 4]))
