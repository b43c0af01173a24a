"""Random loads, and what a kernel computes from them. Floats are summed only where that is exact."""

from math import prod

from support.random_addresses import PAGE, PREDICATES
from support.random_wrapping import WIDTHS, Wrapping, ends_of, resize

BYTES = {"i8": 1, "i16": 2, "i32": 4, "i64": 8, "f16": 2, "bf16": 2, "f32": 4, "f64": 8}
_INTEGER_OPS = [
    *["addi", "subi", "muli", "andi", "ori", "xori", "divsi", "divui", "remsi", "remui"],
    *["shli", "shrsi", "shrui", "minsi", "maxui", "maxsi", "minui"],
]
_LONG_ROW = 128
_FLOAT_OPS = ["addf", "subf", "divf", "maximumf", "minimumf", "mulf"]


def convert(value, element):
    """Between types of `BYTES`. One of the two is an integer."""
    if value.element == element:
        return value
    if "f" in element + value.element:
        return value.cast("arith.sitofp" if "f" in element else "arith.fptosi", element)
    return value.cast("arith.extsi" if BYTES[element] > BYTES[value.element] else "arith.trunci", element)


def count_of(element):
    """How many fill a page."""
    return 4 * PAGE // BYTES[element]


class Block:
    """A block pointer or a descriptor of the generator's shape, into a page of `i32` seen as an array."""

    def __init__(self, values, page):
        self.k, self.tile = values.k, values.full(values.k.constant(0))
        k, rank = self.k, len(values.shape)
        sizes = [[PAGE], [64, 64], [4, 16, 64]][rank - 1]
        strides = [prod(sizes[axis + 1 :]) for axis in range(rank)]
        self.is_descriptor = values.perhaps()
        if not self.is_descriptor and values.perhaps():
            sizes, strides = sizes[::-1], strides[::-1]
        corner = [values.scalar().value + values.pick([0, size - 3]) for size in sizes]
        self.corner, self.axes = self._listed(corner, "i32"), ", ".join(map(str, range(rank)))
        size_type = "i32" if self.is_descriptor else "i64"
        layout = f"[{self._listed(sizes, size_type)}], [{self._listed(strides, 'i64')}]"
        if self.is_descriptor:
            text = f"tt.make_tensor_descriptor {page}, {layout} : <i32>, <{self.tile.type}>"
            self.made = k.op(text, (), f"!tt.tensordesc<{self.tile.type}>")
            return
        text = f"tt.make_tensor_ptr {page}, {layout}, [{self.corner}] {{order = array<i32: {self.axes}>}}"
        self.made = k.op(f"{text} : <{self.tile.type}>", (), f"!tt.ptr<{self.tile.type}>")
        if values.perhaps():
            steps = self._listed([values.scalar().value for _ in sizes], "i32")
            self.made = k.op(f"tt.advance {self.made}, [{steps}] : <{self.tile.type}>", (), self.made.type)

    def _listed(self, numbers, element):
        return ", ".join(str(self.k.constant(number, element)) for number in numbers)

    def load(self):
        made = self.made
        if self.is_descriptor:
            text = f"tt.descriptor_load {made}[{self.corner}] : {made.type} -> {self.tile.type}"
        else:
            text = (
                f"tt.load {made} {{boundaryCheck = array<i32: {self.axes}>, padding = 1 : i32}} : {made.type}"
            )
        return self.k.op(text, self.tile.shape, "i32")

    def store(self, value):
        made = self.made
        if self.is_descriptor:
            text = f"tt.descriptor_store {made}[{self.corner}], {value} : {made.type}, {value.type}"
        else:
            text = f"tt.store {made}, {value} {{boundaryCheck = array<i32: {self.axes}>}} : {made.type}"
        self.k.lines.append(text)


class Values(Wrapping):
    """`integer` gives `i32`, and `real` gives `f32`."""

    def read(self, place):
        mask = self.live_lanes(place.offset)
        pointer = self.full(place.pointer) if mask.shape else place.pointer
        by_lane = (
            [self.flat_lanes, lambda: self.held[-1] if self.held else 1]
            if pointer.shape == self.shape
            else []
        )
        return self.k.load(
            pointer, mask, self.one_of(lambda: None, lambda: -7, lambda: self.scalar().value, *by_lane)
        )

    def _read_as(self, element):
        offset = self.index(self.pick([0, 1])).value + self.edge(count_of(element))
        inside = offset.compare("ult", count_of(element))
        return convert(self.k.load(self.k.x.cast("tt.bitcast", f"*{element}") + offset, inside), "i32")

    def within_row(self):
        """The lanes of each row that are below a bound, and that bound."""
        k, columns = self.k, self.lanes(len(self.shape) - 1)
        bound = self.one_of(lambda: k.n * 5, lambda: k.n * k.m + k.pid(), lambda: k.constant(70))
        mask = self.one_of(
            lambda: columns < bound,
            lambda: columns + k.m < bound + k.m,
            lambda: columns <= bound - 1,
            lambda: ~(columns >= bound),
        )
        return mask, bound

    def _padded(self, page, other):
        """Rows that are shorter than the tile's. The first one ends where the page does."""
        mask, bound = self.within_row()
        start = page + (PAGE - bound - self.k.pid(self.pick("xy")) * self.pick([0, 300]))
        rows = self.lanes(0) * -7 if len(self.shape) > 1 else 0
        return self.k.load(self.full(start + rows + self.lanes(len(self.shape) - 1)), mask, other)

    def _pads(self):
        return self.shape[-1] >= _LONG_ROW and self.pick([True, True, True, False])

    def loaded(self):
        if self._pads():
            return self._padded(self.k.x, self.pick([None, -7, self.k.m]))
        return self.one_of(
            lambda: self.k.load(self.k.x + self.flat_lanes()),
            lambda: self.read(self.place(0)),
            lambda: self.read(self.place(0)),
            lambda: self.read(self.place(self.pick([1, 1, 2]))),
            lambda: self._read_as(self.pick(list(BYTES))),
            lambda: Block(self, self.k.y).load(),
            *[lambda: self.k.load(*self.wrapping_access(self.k.x), -1)] * 2,
        )

    def _folded(self, value, ops):
        """A reduction, with its axis put back, or a scan."""
        axis, op, reverse = self.axis(), self.pick(ops), self.pick([None, None, False, True])
        (result,) = self.k.combine([self.full(value)], axis, lambda a, b: [self.k.binary(op, a, b)], reverse)
        return self._spread(result, axis) if reverse is None else result

    def _spread(self, reduced, axis):
        return (
            reduced[tuple(None if a == axis else ... for a in range(len(self.shape)))]
            if reduced.shape
            else reduced
        )

    def _folded_as(self, value):
        element = self.pick(list(BYTES))
        if "f" in element:
            return convert(self._folded(convert(value % 32, element), ["addf", "maxnumf", "minimumf"]), "i32")
        return convert(
            self._folded(
                convert(value, element), ["addi", "muli", "minsi", "maxui", "andi", "maxsi", "minui"]
            ),
            "i32",
        )

    def _any_or_all(self, value):
        return self._folded(value > self.scalar().value, ["ori", "andi", "xori"]).cast("arith.extui", "i32")

    def _argmax(self, value):
        k, axis = self.k, self.axis()

        def larger(a, a_at, b, b_at):
            wins = (a > b) | (a.compare("eq", b) & (a_at < b_at))
            return [k.where(wins, a, b), k.where(wins, a_at, b_at)]

        return self._spread(
            k.combine([self.full(value & 3), self.full(self.lanes(axis))], axis, larger)[1], axis
        )

    def _recurrence(self, value):
        """A scan whose body does not commute."""
        tiles = [self.full(value | 1), self.full(value)]
        return self.k.combine(tiles, self.axis(), lambda a, b, c, d: [a * c, b * c + d], self.perhaps())[1]

    def _transposed(self, tile):
        size = prod(self.shape)
        rows = self.pick([rows for rows in (2, 3, 4, 16, 32) if size % rows == 0] or [1])
        if len(self.shape) > 1 and self.perhaps():
            turned = tile.permute(
                *self.pick([(1, 0)] if len(self.shape) == 2 else [(0, 2, 1), (2, 0, 1), (1, 0, 2)])
            )
        else:
            turned = tile.reshape(rows, size // rows).permute(1, 0)
        return turned if turned.shape == self.shape else turned.reshape(*self.shape)

    def _gathered(self, tile):
        axis = self.axis()
        at = self.full(self.k.binary("remui", self.index(1).value, self.shape[axis]))
        at = resize(at, self.pick(["i32", "i64", "i16", *["i8"] * (self.shape[axis] <= 256)]))
        text = f"tt.gather {tile}[{at}] {{axis = {axis} : i32}} : ({tile.type}, {at.type}) -> {tile.type}"
        return self.k.op(text, self.shape, "i32")

    def _interleaved(self, tile):
        """Joined with another, and split again along a different axis."""
        k, pair = self.k, tile.apply(f"tt.join {tile}, {self.full(self.integer(0))}", (*self.shape, 2))
        pair = (
            pair.reshape(2, prod(self.shape)).permute(1, 0).reshape(*pair.shape) if self.perhaps() else pair
        )
        left, right = k.fresh(self.shape, "i32"), k.fresh(self.shape, "i32")
        k.lines.append(f"{left}, {right} = tt.split {pair} : {pair.type} -> {tile.type}")
        return left - right

    def _counted(self, tile):
        size = prod(self.shape)
        bins = self.k.binary("remui", tile, size).reshape(size)
        bins = resize(self.pick([bins, bins, tile.reshape(size)]), self.pick(list(WIDTHS)))
        return bins.apply(f"tt.histogram {bins}", element="i32").reshape(*self.shape)

    def _factor(self, shape, element):
        *batch, rows, columns = range(len(shape))
        order = (*batch, columns, rows) if self.pick([False, False, True]) else None
        with self.scope(shape=tuple(shape[axis] for axis in order) if order else shape):
            factor = convert(self.full(self.integer(0) % 8), element)
        return factor.permute(*order) if order else factor

    def dot(self, c, a=None):
        """`c` plus a product of small whole numbers, over any batch axis."""
        *batch, rows, columns = self.shape
        if a:
            with self.scope(shape=(*batch, columns, columns)):
                b = convert(
                    self.full((self.lanes(len(batch)) + self.lanes(len(batch) + 1) * 3) % 5 // 4), "f32"
                )
        else:
            element = "i8" if c.element == "i32" else self.pick(["f32", "f16", "bf16"])
            depth = self.pick(
                [depth for depth in (4, 1, 16, 3, 32) if depth * max(rows, columns) * prod(batch) <= 1024]
                or [1]
            )
            a, b = (
                self._factor((*batch, rows, depth), element),
                self._factor((*batch, depth, columns), element),
            )
        return self.k.op(f"tt.dot {a}, {b}, {c} : {a.type} * {b.type} -> {c.type}", self.shape, c.element)

    def _in_other_width(self, value):
        k, element = self.k, self.pick(list(WIDTHS))

        def at_an_end():
            end = k.constant(self.pick(ends_of(element)), element)
            return self.one_of(lambda: end, lambda: end + resize(self.index(0).value & 3, element))

        left = resize(value, element, self.pick(["arith.extsi", "arith.extui"]))
        left = self.one_of(lambda: left, lambda: k.where((value & 1) > 0, left, at_an_end()))
        right = self.one_of(lambda: convert(self._operand(), element), at_an_end)
        left, right = [left, right][:: self.pick([1, 1, -1])]
        result = self.one_of(
            *[lambda: k.binary(self.pick(_INTEGER_OPS), left, right)] * 3,
            lambda: k.where(left.compare(self.pick(PREDICATES), right), left, 5),
        )
        if element == "i64":
            result = result ^ (result >> 32)
        return resize(result, "i32", self.pick(["arith.extsi", "arith.extui"]))

    def _operand(self):
        return self.one_of(lambda: self.index(0).value, lambda: self.integer(0))

    def derived(self, value):
        k = self.k
        product = lambda: convert(self.dot(self.full(convert(value & 255, self.pick(["f32", "i32"])))), "i32")  # noqa: E731
        return self.one_of(
            *[lambda: k.binary(self.pick(_INTEGER_OPS), value, self._operand())] * 2,
            lambda: k.where(value.compare(self.pick(PREDICATES), 3), value, self._operand()),
            lambda: value - self._folded(value, ["addi", "maxsi", "minui", "xori"]),
            lambda: self.one_of(
                lambda: self._folded_as(value),
                lambda: self._folded_as(value),
                lambda: self._any_or_all(value),
            ),
            lambda: self.pick([self._argmax, self._recurrence])(value),
            lambda: self._transposed(self.full(value)),
            lambda: self.pick([self._gathered, self._interleaved, self._counted])(self.full(value)),
            *[lambda: self._in_other_width(value)] * 2,
            *[lambda: k.where(self.within_row()[0], value, 0)] * (self.shape[-1] >= _LONG_ROW),
            lambda: convert(self.real(1), "i32") + value,
            *[product] * (len(self.shape) >= 2 and self.shape[-1] <= 64),
        )

    def integer(self, depth):
        if depth == 0 and self.held and self.pick([True, True, False]):
            return self.pick(self.held[::-1])
        self.held.append(self.derived(self.integer(depth - 1)) if depth else self.loaded())
        return self.held[-1]

    def _in_other_format(self, value):
        element = self.pick(["bf16", "f16", "f64", "f8E4M3FN", "f8E5M2"])
        if element.startswith("f8"):
            narrow = value.apply(f"tt.fp_to_fp {value}, rounding = rtne", element=element)
            return narrow.cast("tt.fp_to_fp", "f32")
        there, back = ("arith.truncf", "arith.extf")[:: -1 if element == "f64" else 1]
        a, b = value.cast(there, element), self.real(0).cast(there, element)
        return self.k.binary(self.pick(_FLOAT_OPS), a, b).cast(back, "f32")

    def _fused(self, *values):
        a, b, c = map(self.full, values)
        return self.k.op(f"math.fma {a}, {b}, {c} : {a.type}", a.shape, "f32")

    def real(self, depth):
        k = self.k
        if depth == 0 and self._pads():
            return self._padded(k.f, 1.5)
        if depth == 0:
            offset = self.index(self.pick([0, 1])).value + self.edge()
            return k.load(k.f + offset, offset.compare("ult", PAGE), 1.5)
        value = self.real(depth - 1)
        exact = ["arith.negf", "math.absf", "math.floor", "math.ceil", "math.sqrt", "math.roundeven"]
        return self.one_of(
            lambda: k.binary(self.pick(_FLOAT_OPS), value, self.real(0)),
            lambda: self._in_other_format(value),
            lambda: self._fused(value, self.real(0), self.real(0)),
            lambda: k.op(f"{self.pick(exact)} {value} : {value.type}", value.shape, "f32"),
            lambda: k.where(
                k.binary(f"cmpf {self.pick(['olt', 'uge', 'une', 'one'])},", value, 0.5), value, 2.0
            ),
            lambda: self._folded(value, ["maximumf", "minimumf"]),
            # Which zero these give, of two, is open.
            lambda: k.binary("addf", self._folded(value, ["maxnumf", "minnumf"]), 0.0),
        )
