"""Random offsets, masks and pointers: the address kinds of a generated kernel."""

from contextlib import contextmanager
from math import prod
from typing import NamedTuple

from support.sketch import Value

PAGE = 4096
"""The number of 32-bit elements in each input, and in each program's own part of a buffer."""
_LARGEST = 1 << 20
PREDICATES = ["slt", "sle", "sgt", "sge", "eq", "ne", "ult", "ule", "ugt", "uge"]


class Index(NamedTuple):
    value: Value
    bound: int
    """On its magnitude, so that no offset overflows."""


class Place(NamedTuple):
    """Pointers, and their offsets from the start of whichever input they belong to."""

    pointer: Value
    offset: Value


class Addresses:
    """Every value that it builds broadcasts to `shape`. The first of each list of choices is the simplest."""

    def __init__(self, k, pick, shape):
        self.k, self.pick, self.shape = k, pick, shape
        self.indices, self.held = [], []
        """Indices and data that earlier ops gave, for later ones to use again."""

    def one_of(self, *builders):
        return self.pick(builders)()

    def perhaps(self):
        return self.pick([False, True])

    def axis(self):
        return self.pick(range(len(self.shape)))

    @contextmanager
    def scope(self, *indices, held=(), shape=None):
        """What is built inside is forgotten afterwards, as a region's values must be."""
        outer = self.indices, self.held, self.shape
        self.shape = shape or self.shape
        self.indices = [index for index in (*self.indices, *indices) if self._fits(index.value)]
        self.held = list(filter(self._fits, (*self.held, *held)))
        yield
        self.indices, self.held, self.shape = outer

    def _fits(self, value):
        is_within = all(length in (1, whole) for length, whole in zip(value.shape, self.shape))
        return is_within and len(value.shape) in (0, len(self.shape))

    def full(self, value):
        return value.broadcast(self.shape)

    def lanes(self, axis):
        return self.k.arange(self.shape[axis])[
            tuple(... if a == axis else None for a in range(len(self.shape)))
        ]

    def flat_lanes(self):
        """0, 1, 2 and so on over the whole tile."""
        total = self.lanes(0)
        for axis in range(1, len(self.shape)):
            total = total * self.shape[axis] + self.lanes(axis)
        return total

    def scalar(self):
        k = self.k
        return self.one_of(
            lambda: Index(k.n, 40),
            lambda: Index(k.m, 3),
            lambda: Index(k.pid(), 8),
            lambda: Index(k.constant(self.pick([1, 0, 2, 3, 5, 16, -1, -7])), 16),
            *[lambda index=index: index for index in self.indices if not index.value.shape][-3:],
        )

    def condition(self):
        return self.scalar().value.compare(self.pick(["sgt", "slt", "eq"]), self.pick([0, 1, 2]))

    def trip_count(self):
        return self.one_of(lambda: 2, lambda: self.k.m, lambda: self.k.pid() % 3)

    def _leaf(self):
        axis = self.axis()
        return self.one_of(
            lambda: Index(self.lanes(axis), self.shape[axis]),
            lambda: Index(self.k.pid() * self.shape[axis] + self.lanes(axis), 9 * self.shape[axis]),
            lambda: Index(self.flat_lanes(), prod(self.shape)),
            self.scalar,
            *[lambda index=index: index for index in self.indices[-3:]],
        )

    def index(self, depth):
        if depth == 0:
            return self._leaf()
        k, (a, a_bound) = self.k, self.index(depth - 1)

        def combined(operation, other, bound):
            return Index(operation(a, other.value), bound(a_bound, other.bound))

        def divisor():
            return self.pick([3, 1, 2, 4, 7, 16, 24, -3, k.n])

        def split():
            size = divisor()
            return Index(a // size * self.pick([5, 32, -2]) + a % size, 33 * a_bound)

        def add(x, y):
            return x + y

        result = self.one_of(
            lambda: combined(add, self.index(self.pick(range(depth))), add),
            lambda: combined(add, self.scalar(), add),
            lambda: combined(lambda x, y: y - x, self._leaf(), add),
            lambda: combined(lambda x, y: x * y, self.scalar(), lambda x, y: x * y),
            lambda: Index(a % divisor(), a_bound),
            lambda: Index(a // divisor(), a_bound),
            lambda: Index(k.binary("remui", a, self.pick([8, 5, k.n])), 40),
            split,
            lambda: Index(self.one_of(lambda: a >> 1, lambda: a << 1, lambda: a & 15), 2 * a_bound + 15),
            lambda: combined(lambda x, y: k.binary(self.pick(["minsi", "maxsi"]), x, y), self._leaf(), max),
            lambda: combined(lambda x, y: k.where(self.mask(0), x, y), self._leaf(), max),
            lambda: Index(
                a.cast("arith.trunci", "i8").cast(self.pick(["arith.extsi", "arith.extui"]), "i32"), 255
            ),
            lambda: Index(k.load(k.x + (a & PAGE - 1)) % 32, 32),
        )
        self.indices.append(result if result.bound < _LARGEST else Index(a, a_bound))
        return self.indices[-1]

    def mask(self, depth):
        if depth == 0:
            sides = [
                self.index(self.pick([0, 1])).value,
                self.one_of(self.scalar, self.scalar, self._leaf).value,
            ]
            left, right = sides[:: self.pick([1, -1])]
            return left.compare(self.pick(PREDICATES), right)
        left, right = self.mask(depth - 1), self.mask(0)
        return self.one_of(lambda: left & right, lambda: left | right, lambda: left & ~right)

    def live_lanes(self, offset, count=PAGE):
        """A mask that holds only where `offset` is within a page, which has `count` elements."""
        inside = self.one_of(
            lambda: (offset >= 0) & (offset < count),
            lambda: offset.compare("ult", count),
            lambda: (offset > -1) & (offset <= count - 1),
            lambda: (offset.wide() >= 0) & (offset.wide() < count),
        )
        return self.one_of(lambda: inside, lambda: inside & self.mask(0), lambda: self.mask(1) & inside)

    def edge(self, count=PAGE):
        """An offset near an end of the page, so that tiles reach past it."""
        return self.k.constant(self.pick([0, count - 5, -3, count - 40, 300, 1]))

    def moved(self, place, step):
        return Place(
            place.pointer + (step.wide() if self.pick([False, False, True]) else step), place.offset + step
        )

    def full_place(self, place):
        return Place(*map(self.full, place))

    def _alike(self, first, second):
        return (
            (first, second)
            if first.pointer.shape == second.pointer.shape
            else map(self.full_place, (first, second))
        )

    def _selected(self, place):
        first, second = self._alike(place, self.place(0))
        condition = self.one_of(self.condition, lambda: self.mask(0))
        return Place(*(self.k.where(condition, a, b) for a, b in zip(first, second)))

    def branched(self, place):
        first, second = self._alike(place, self.place(0))
        return Place(*self.k.branch(self.condition(), lambda: self.moved(first, self.k.n), lambda: second))

    def _swapped(self, place):
        first, second = self._alike(place, self.place(0))
        swap = lambda i, *both: [*self.moved(Place(*both[2:]), i), *both[:2]]  # noqa: E731
        return Place(*self.k.loop(self.trip_count(), [*first, *second], swap)[:2])

    def _recast(self, place):
        step = self.scalar().value
        pointer = self.one_of(
            lambda: (place.pointer.cast("tt.bitcast", "*i8") + step * 4).cast("tt.bitcast", "*i32"),
            lambda: (place.pointer.cast("tt.ptr_to_int", "i64") + step.wide() * 4).cast(
                "tt.int_to_ptr", "*i32"
            ),
        )
        return Place(pointer, place.offset + step)

    def place(self, depth):
        if depth == 0:
            edge = self.edge()
            start = Place(self.pick([self.k.x, self.k.y]) + edge, edge)
            return self.moved(start, self.index(self.pick([0, 1, 2, 3])).value)
        place = self.place(depth - 1)
        return self.one_of(
            lambda: self.moved(place, self.index(self.pick([0, 1])).value),
            lambda: self._selected(place),
            lambda: self.branched(place),
            lambda: self._swapped(place),
            lambda: self._recast(place),
        )

    def distinct_offsets(self, count=PAGE):
        """No two lanes have the same, so that a store through them has one outcome."""
        total, pitch = self.edge(count), self.pick([1, 1, 2, -1])
        for axis in list(range(len(self.shape)))[:: self.pick([-1, 1])]:
            size, lanes = self.shape[axis], self.lanes(axis)
            if self.pick([False, False, True]):
                lanes = (lanes + self.k.n) % (size + 1)
            total, pitch = total + lanes * pitch, pitch * (size + 1)
        return self.one_of(lambda: total, lambda: self.flat_lanes() + self.edge(count) + self.scalar().value)
