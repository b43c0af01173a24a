"""Random indices and masks at the ends of each integer type, where they wrap round within a tile.

Only one kind of wrap is left out, as Triton leaves it open: a signed `i32` or `i64` sum that overflows
between two elements, and is then compared or widened as signed.
"""

from typing import NamedTuple

from support.random_addresses import PAGE, PREDICATES, Addresses
from support.sketch import Value

WIDTHS = {"i32": 32, "i64": 64, "i8": 8, "i16": 16}
_SIGNLESS = [name for name in PREDICATES if not name.startswith("s")]


def signed(number, element):
    half = 1 << WIDTHS[element] - 1
    return (number + half) % (2 * half) - half


def ends_of(element):
    half = 1 << WIDTHS[element] - 1
    return [-1, half - 1, -half, 0, 1 - half, half - 2]


def resize(value, element, extension="arith.extsi"):
    if value.element == element:
        return value
    return value.cast(extension if WIDTHS[element] > WIDTHS[value.element] else "arith.trunci", element)


class Key(NamedTuple):
    """Integers that lie round `centre`."""

    value: Value
    centre: int
    may_be_signed: bool


class Wrapping(Addresses):
    def _near(self, number, element):
        """A scalar a few steps from `number`: a constant, or known only at run time."""
        constant = self.k.constant(signed(number + self.pick([0, -2, 3, 9, -20]), element), element)
        return self.one_of(lambda: constant + resize(self.scalar().value, element), lambda: constant)

    def key(self, steps=None):
        """`steps` is an `Index`. The keys differ wherever it does, if their type is wide enough."""
        element = self.pick(["i32", *WIDTHS])
        is_free, steps = steps is None, steps or self.index(self.pick([0, 0, 1]))
        half = 1 << WIDTHS[element] - 1
        is_narrow = WIDTHS[element] < 32

        def across(centre):
            start = self._near(centre, element)
            moved = resize(steps.value, element)
            value = self.one_of(lambda: start + moved, lambda: start - moved)
            return Key(value, centre, is_narrow or centre == 0)

        def up_to(end, direction):
            # The scalar hides the start from constant folding. `m` is from -2 to 3.
            start = resize(self.k.m + 2, element) * direction + signed(end, element)
            distance = resize(self.k.binary("maxsi", steps.value, 0), element)
            if is_free and self.pick([True, False]):
                distance = resize(self.lanes(self.axis()), element)
            return Key(start + distance if direction > 0 else start - distance, end, True)

        def truncated():
            # Blockify takes a scalar not to wrap between neighbouring programs.
            may_wrap = is_narrow or (element == "i32" and steps.value.shape)
            centre = self.pick([0, half, 2 * half, -half]) if may_wrap else 0
            return Key(resize(self._near(centre, "i64") + steps.value.wide(), element), centre, True)

        return self.one_of(
            lambda: across(0),
            lambda: across(half),
            lambda: up_to(-half, 1),
            lambda: up_to(half - 1, -1),
            truncated,
        )

    def _compared(self, key):
        element = key.value.element
        bound = self.one_of(
            lambda: self._near(key.centre, element),
            lambda: self._near(0, element),
            lambda: self.k.constant(self.pick(ends_of(element)), element),
        )
        left, right = [key.value, bound][:: self.pick([1, -1])]
        return left.compare(self.pick(PREDICATES if key.may_be_signed else _SIGNLESS), right)

    def mask(self, depth):
        if depth > 0 or self.pick([True] * 5 + [False]):
            return super().mask(depth)
        key = self.key()
        mask = self._compared(key)
        return self.one_of(lambda: mask, lambda: mask & self._compared(key))

    def _widened(self, key):
        """The keys as `i64` offsets, those on one side of the wrap small."""
        element = key.value.element
        extension = self.pick(["arith.extui", *["arith.extsi"] * key.may_be_signed])
        side = signed(key.centre - self.pick([0, 1]), element)
        if extension == "arith.extui" and element != "i64":
            side %= 1 << WIDTHS[element]
        wide = resize(key.value, "i64", extension)
        return wide - side if side else wide

    def _divided(self, key):
        k, value = self.k, key.value
        ops = ["remui", "divui", *["remsi", "divsi"] * key.may_be_signed]
        divisor = self.pick([7, 24, 100, signed((1 << WIDTHS[value.element] - 2) + 7, value.element)])
        value = self.one_of(
            lambda: k.binary(self.pick(ops), value, divisor),
            lambda: k.binary("minui", value, self.pick([100, -3])),
            lambda: k.binary("shrui", value, self.pick([1, WIDTHS[value.element] - 3])),
            lambda: value & 63,
        )
        return resize(value, "i64", self.pick(["arith.extui", "arith.extsi"]))

    def wrapping_access(self, page, steps=None):
        """Pointers from keys, and a mask that keeps them in the page. Distinct `steps` stay distinct."""
        if self.pick([False, False, True]):
            # The usual test of both bounds in one comparison.
            index = (steps or self.index(0)).value - self.scalar().value
            bound = self.one_of(lambda: self.k.n * 9, lambda: PAGE)
            return page + resize(index, "i64", "arith.extui"), index.compare("ult", bound)
        key = self.key(steps)
        offset = self._widened(key) if steps or self.pick([True, True, False]) else self._divided(key)
        edge = self.pick([0, 300, PAGE - 5])
        pointer = self.one_of(lambda: page + offset + edge, lambda: page + (offset + edge))
        return pointer, (offset + edge).compare("ult", PAGE)
