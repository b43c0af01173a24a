"""The micro-kernels of `cpu.matmul`: a block of the result is held in registers for the whole of `k`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product

from tilewright.analysis.cpu.micro_kernels import MICRO_KERNELS
from tilewright.lowering.llvm.builder import Builder, Variable
from tilewright.lowering.llvm.routines import Routine, named, neon_dots
from tilewright.lowering.llvm.values import Index, Value, bytes_of, constant, zero
from tilewright.processors import Processor

_LINE_BYTES = 64
_REGION_BYTES = 32
_SIGN_BITS = 0x80808080
_PMADDWD = {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"}


def _fma(code: Builder, a: Value, b: Value, total: Value) -> Value:
    return code.intrinsic("fmuladd", a, b, total)


def _multiply_add(code: Builder, a: Value, b: Value, total: Value) -> Value:
    return code.binary("add", code.binary("mul", a, b), total)


def _dpbf16ps(code: Builder, a: Value, b: Value, total: Value) -> Value:
    pairs = (code.reinterpret(each, "bfloat", 2 * total.lanes) for each in (a, b))
    return code.pure_call(
        f"llvm.x86.avx512bf16.dpbf16ps.{32 * total.lanes}", [total, *pairs], "float", total.lanes
    )


def _pmaddwd(code: Builder, a: Value, b: Value, total: Value) -> Value:
    """With VNNI, LLVM makes one instruction of the two."""
    pairs = [code.reinterpret(each, "i16", 2 * total.lanes) for each in (a, b)]
    return code.binary(
        "add", total, code.pure_call(f"llvm.x86.{_PMADDWD[total.lanes]}", pairs, "i32", total.lanes)
    )


def _dpbusd(code: Builder, a: Value, b: Value, total: Value) -> Value:
    groups = (code.reinterpret(each, "i8", 4 * total.lanes) for each in (a, b))
    return code.pure_call(
        f"llvm.x86.avx512.vpdpbusd.{32 * total.lanes}", [total, *groups], "i32", total.lanes
    )


_STEPS: dict[str, tuple[str, str, Callable[[Builder, Value, Value, Value], Value]]] = {
    "f32": ("float", "float", _fma),
    "f64": ("double", "double", _fma),
    **{name: (name, name, _multiply_add) for name in ("i8", "i16", "i32", "i64")},
    "dpbf16ps": ("i32", "float", _dpbf16ps),
    "dpbusd": ("i32", "i32", _dpbusd),
    "pmaddwd": ("i32", "i32", _pmaddwd),
    "sdot": ("i32", "i32", neon_dots.sdot),
    "bfdot": ("i32", "float", neon_dots.bfdot),
    "fmlal": ("half", "float", neon_dots.fmlal),
    "smlal": ("i16", "i32", neon_dots.smlal),
}
"""For each micro-kernel: the type of a group of operands, the type of a sum, and one step."""
assert _STEPS.keys() == MICRO_KERNELS.keys()


@dataclass(frozen=True)
class Matmul(Routine):
    """Strides are in bytes. `a_stride` is between its rows, or between its columns if it is `transposed`."""

    kernel: str
    height: int
    width: int
    transposed: bool
    unrolled: int
    a_stride: int
    """As a constant, it lets one register address all the rows of a block."""

    def parameters(self) -> list[Value]:
        numbers = "rows columns depth b_stride panel_stride c_stride accumulates regions"
        return [*named("ptr", "a b c upcoming"), *named("i64", numbers)]

    def write(self, code: Builder, processor: Processor) -> None:
        _Product(self, code, processor).write()


class _Product:
    def __init__(self, routine: Matmul, code: Builder, processor: Processor) -> None:
        self._routine = routine
        self._code = code
        self._given = {parameter.text[1:]: parameter for parameter in routine.parameters()}
        self._word, self._sum, self._step = _STEPS[routine.kernel]
        self._lanes = min(routine.width, _lanes(processor, self._sum))
        self._factors_per_load = (
            processor.lanes * 4 // bytes_of(self._word) if processor.multiplies_by_lane else 1
        )

    def write(self) -> None:
        code = self._code
        given = self._given
        tallest = self._routine.height
        with code.when(code.compare("slt", code.fold("smin", given["rows"], given["columns"]), 1)):
            code.leave()
        upcoming = _Upcoming(code, given, self._routine)
        panel = code.variable(given["b"])
        with code.counted(0, given["columns"], self._routine.width) as column:
            b = panel.get()
            additions = self._additions(b)
            for top, height in _blocks_of_rows(code, given["rows"], tallest):
                upcoming.fetch_some()
                self._block(top, height, column, b, additions)
            panel.set(code.offset(b, given["panel_stride"]))

    def _additions(self, panel: Value) -> dict[int, Value]:
        """What is added to each column's sums: what makes up for the bias of `a`, if it has one."""
        if not MICRO_KERNELS[self._routine.kernel].is_biased:
            return {}
        code = self._code
        lanes = self._lanes
        bias = code.splat(constant(_SIGN_BITS, self._word), lanes)
        excess = {at: code.variable(zero(self._sum, lanes)) for at in range(0, self._routine.width, lanes)}
        with code.counted(0, self._given["depth"]) as k:
            row = code.offset(panel, code.mul(k, self._given["b_stride"]))
            for at, total in excess.items():
                vector = code.load(code.offset(row, at * bytes_of(self._word)), self._word, lanes)
                total.set(self._step(code, bias, vector, total.get()))
        return {at: code.binary("sub", 0, total.get()) for at, total in excess.items()}

    def _block(
        self, top: Value, height: int, column: Index, panel: Value, additions: dict[int, Value]
    ) -> None:
        code = self._code
        given = self._given
        lanes = self._lanes
        word = bytes_of(self._word)
        size = bytes_of(self._sum)
        columns = range(0, self._routine.width, lanes)
        corner = code.offset(given["c"], code.mul(top, given["c_stride"]), code.mul(column, size))
        places = {
            (row, at): code.offset(corner, code.mul(given["c_stride"], row), at * size)
            for row in range(height)
            for at in columns
        }
        totals = {key: Variable(code, self._sum, lanes) for key in places}
        for accumulates in code.branches(code.compare("ne", given["accumulates"], 0)):
            for key, total in totals.items():
                start = code.load(places[key], self._sum, lanes) if accumulates else zero(self._sum, lanes)
                total.set(code.binary("add", start, additions[key[1]]) if additions else start)
        a_stride = self._routine.a_stride
        down, along = (word, a_stride) if self._routine.transposed else (a_stride, word)
        starts = [code.offset(given["a"], code.mul(top, down), code.mul(down, row)) for row in range(height)]
        unrolled = self._routine.unrolled if height > 2 else 1
        with code.counted(0, given["depth"], unrolled) as first:
            sums = {key: total.get() for key, total in totals.items()}
            factor = self._factors(
                [code.offset(each, code.mul(first, along)) for each in starts], along, unrolled
            )
            for k in range(unrolled):
                b_row = code.offset(panel, code.mul(first, given["b_stride"]), code.mul(given["b_stride"], k))
                vectors = {at: code.load(code.offset(b_row, at * word), self._word, lanes) for at in columns}
                for row in range(height):
                    element = factor(row, k)
                    for at, vector in vectors.items():
                        sums[row, at] = self._step(code, element, vector, sums[row, at])
            for key, total in totals.items():
                total.set(sums[key])
        for key, total in totals.items():
            code.store(total.get(), places[key])

    def _factors(self, rows: list[Value], along: Index, unrolled: int) -> Callable[[int, int], Value]:
        """Gives an element of `a` in every lane, by its row and its `k` within one trip."""
        code = self._code
        transposed = self._routine.transposed
        adjacent = len(rows) if transposed else unrolled

        @cache
        def load(row: int, k: int, count: int) -> Value:
            return code.load(code.offset(rows[row], code.mul(along, k)), self._word, count)

        def factor(row: int, k: int) -> Value:
            position = row if transposed else k
            lane = position % self._factors_per_load
            count = min(self._factors_per_load, adjacent - position + lane)
            loaded = load(row - lane, k, count) if transposed else load(row, k - lane, count)
            return code.pick(loaded, [lane] * self._lanes)

        return factor


def _blocks_of_rows(code: Builder, rows: Value, tallest: int) -> Iterator[tuple[Value, int]]:
    """The body of a loop for each height of block. The lower ones take what is left."""
    next_top = code.variable(0)
    for height in (tallest, *(low for low in (4, 2, 1) if low < tallest)):
        with code.forever() as go_on_if:
            top = next_top.get()
            left = code.sub(rows, top)
            # Two of four rows keep more sums in flight than six and two.
            is_best = height != 6 or code.compare("ne", left, 8)
            go_on_if(code.all_of([code.compare("sge", left, height), is_best]))
            yield top, height
            next_top.set(code.add(top, height))


@dataclass(frozen=True)
class InnerProducts(Routine):
    """For a `b` that lies column by column. Vectors run along `k`, and their lanes are summed at the end."""

    kernel: str
    height: int
    width: int

    def parameters(self) -> list[Value]:
        return [*named("ptr", "a b c"), *named("i64", "rows columns depth c_stride accumulates")]

    def write(self, code: Builder, processor: Processor) -> None:
        a, b, c, rows, columns, depth, c_stride, accumulates = self.parameters()
        word, element, step = _STEPS[self.kernel]
        lanes = _lanes(processor, element)
        length = code.mul(depth, bytes_of(word))
        with code.when(code.compare("sgt", columns, 0)), code.counted(0, columns, self.width) as left:
            for top, height in _blocks_of_rows(code, rows, self.height):
                totals = [code.variable(zero(element, lanes)) for _ in range(height * self.width)]
                with code.counted(0, length, lanes * bytes_of(word)) as k:
                    factors = [
                        [
                            code.load(
                                code.offset(tile, code.mul(code.add(first, at), length), k), word, lanes
                            )
                            for at in range(count)
                        ]
                        for tile, first, count in ((a, top, height), (b, left, self.width))
                    ]
                    for total, (row_part, column_part) in zip(totals, product(*factors)):
                        total.set(step(code, row_part, column_part, total.get()))
                sums = _sums_of_lanes(code, [total.get() for total in totals], self.width)
                for row, vector in enumerate(sums):
                    distances = code.mul(code.add(top, row), c_stride), code.mul(left, bytes_of(element))
                    place = code.offset(c, *distances)
                    for adds in code.branches(code.compare("ne", accumulates, 0)):
                        old = code.load(place, element, self.width) if adds else None
                        code.store(vector if old is None else _add(code, old, vector), place)


def _lanes(processor: Processor, element: str) -> int:
    return processor.lanes * 4 // max(bytes_of(element), 4)


def _add(code: Builder, lhs: Value, rhs: Value) -> Value:
    return code.binary("add" if lhs.element.startswith("i") else "fadd", lhs, rhs)


def _sums_of_lanes(code: Builder, vectors: list[Value], width: int) -> list[Value]:
    """The sum of each vector's lanes, `width` to a result. Two vectors share each step."""
    count = len(vectors)
    run = vectors[0].lanes
    while run > 1:
        run //= 2
        lanes = vectors[0].lanes
        pairs = list(zip(vectors[::2], vectors[1::2])) or [(vectors[0], vectors[0])]
        low = [lane for lane in range(lanes * min(len(vectors), 2)) if not lane & run]
        high = [lane + run for lane in low]
        vectors = [_add(code, code.shuffle(*pair, low), code.shuffle(*pair, high)) for pair in pairs]
    lanes = vectors[0].lanes
    starts = range(0, count, width)
    return [code.pick(vectors[at // lanes], range(at % lanes, at % lanes + width)) for at in starts]


class _Upcoming:
    """Prefetches the rows of some regions, an equal share before each block."""

    def __init__(self, code: Builder, given: dict[str, Value], routine: Matmul) -> None:
        self._code = code
        self._region = code.variable(given["upcoming"])
        self._end = code.offset(given["upcoming"], code.mul(given["regions"], _REGION_BYTES))
        total = code.variable(0)
        with code.when(code.compare("ne", given["regions"], 0)), code.counted(0, given["regions"]) as number:
            region = code.offset(given["upcoming"], code.mul(number, _REGION_BYTES))
            total.set(code.add(total.get(), code.load(code.offset(region, 8), "i64")))
        sides = ((given["rows"], routine.height), (given["columns"], routine.width))
        blocks = code.binary(
            "mul", *(code.binary("udiv", code.add(size, step - 1), step) for size, step in sides)
        )
        rounded_up = constant(code.add(total.get(), blocks, -1))
        self._share = code.resize(
            code.binary("udiv", code.resize(rounded_up, "i32"), code.resize(blocks, "i32")), "i64"
        )

    def fetch_some(self) -> None:
        """Each region's address and count are advanced where they lie."""
        code = self._code
        wanted = code.variable(self._share)
        with code.forever() as go_on_if:
            region = self._region.get()
            go_on_if(
                code.all_of([code.compare("ne", region, self._end), code.compare("sgt", wanted.get(), 0)])
            )
            start, count, distance, length = (
                code.load(code.offset(region, at), "i64") for at in range(0, _REGION_BYTES, 8)
            )
            for has_rows in code.branches(code.compare("sgt", count, 0)):
                if not has_rows:
                    self._region.set(code.offset(region, _REGION_BYTES))
                    continue
                first = code.binary("and", start, -_LINE_BYTES)
                with code.counted(first, code.add(start, length), _LINE_BYTES) as line:
                    code.prefetch(code.cast("inttoptr", constant(line), "ptr"))
                code.store(code.binary("add", start, distance), region)
                code.store(code.binary("sub", count, 1), code.offset(region, 8))
                wanted.set(code.sub(wanted.get(), 1))
