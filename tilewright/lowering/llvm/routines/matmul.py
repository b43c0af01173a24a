"""The micro-kernels of `cpu.matmul`: a block of the result is held in registers for the whole of `k`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from tilewright.analysis.cpu.micro_kernels import MICRO_KERNELS
from tilewright.lowering.llvm.builder import Builder, Variable
from tilewright.lowering.llvm.routines import Routine, named
from tilewright.lowering.llvm.values import Index, Value, bytes_of, constant, zero
from tilewright.processors import Processor

_LINE_BYTES = 64
_REGION_BYTES = 32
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


_STEPS: dict[str, tuple[str, str, Callable[[Builder, Value, Value, Value], Value]]] = {
    "f32": ("float", "float", _fma),
    "f64": ("double", "double", _fma),
    **{name: (name, name, _multiply_add) for name in ("i8", "i16", "i32", "i64")},
    "dpbf16ps": ("i32", "float", _dpbf16ps),
    "pmaddwd": ("i32", "i32", _pmaddwd),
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

    def parameters(self) -> list[Value]:
        numbers = "rows columns depth a_stride b_stride panel_stride c_stride accumulates regions"
        return [*named("ptr", "a b c upcoming"), *named("i64", numbers)]

    def write(self, code: Builder, processor: Processor) -> None:
        _Product(self, code, processor).write()


class _Product:
    def __init__(self, routine: Matmul, code: Builder, processor: Processor) -> None:
        self._routine = routine
        self._code = code
        self._given = {parameter.text[1:]: parameter for parameter in routine.parameters()}
        self._word, self._sum, self._step = _STEPS[routine.kernel]
        self._lanes = min(routine.width, processor.lanes * 4 // max(bytes_of(self._sum), 4))
        self._factors_per_load = (
            processor.lanes * 4 // bytes_of(self._word) if processor.multiplies_by_lane else 1
        )

    def write(self) -> None:
        code, given, tallest = self._code, self._given, self._routine.height
        with code.when(code.compare("slt", code.fold("smin", given["rows"], given["columns"]), 1)):
            code.leave()
        upcoming = _Upcoming(code, given, self._routine)
        next_top = code.variable(0)
        # The lower blocks take what is left. Two of four rows keep more sums in flight than six and two.
        for height in (tallest, *(low for low in (4, 2, 1) if low < tallest)):
            with code.forever() as go_on_if:
                top = next_top.get()
                left = code.sub(given["rows"], top)
                go_on_if(
                    code.all_of(
                        [code.compare("sge", left, height), height != 6 or code.compare("ne", left, 8)]
                    )
                )
                panel = code.variable(given["b"])
                with code.counted(0, given["columns"], self._routine.width) as column:
                    upcoming.fetch_some()
                    self._block(top, height, column, panel.get())
                    panel.set(code.offset(panel.get(), given["panel_stride"]))
                next_top.set(code.add(top, height))

    def _block(self, top: Value, height: int, column: Index, panel: Value) -> None:
        code, given, lanes = self._code, self._given, self._lanes
        word, size = bytes_of(self._word), bytes_of(self._sum)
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
                total.set(code.load(places[key], self._sum, lanes) if accumulates else zero(self._sum, lanes))
        down, along = (word, given["a_stride"]) if self._routine.transposed else (given["a_stride"], word)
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
        code, transposed = self._code, self._routine.transposed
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
