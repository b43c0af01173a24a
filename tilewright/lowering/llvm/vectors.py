"""Loading and storing the lanes of one vector, wherever they lie."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from tilewright.lowering.llvm.emitter import Emitter
from tilewright.lowering.llvm.routines.masked import MOST_ELEMENTS, MaskedCopy
from tilewright.lowering.llvm.values import (
    Condition,
    Value,
    bits_of,
    bytes_of,
    constant,
    constants,
    overload,
    zero,
)

ZEROS_BYTES = 2048
"""A load that is switched off as a whole reads from the middle of this many zeros, and so needs no branch."""
_SMALLEST_PAGE = 4096
_PERMUTES = {8: "llvm.x86.avx2.permd", 16: "llvm.x86.avx512.permvar.si.512"}


class Window(NamedTuple):
    """Adjacent elements, and for each the lane that it belongs to, if any."""

    start: int
    lanes: list[int | None]


def windows_of(places: Sequence[int], widest: int) -> list[Window]:
    """Cover `places` with windows that stay between the least and the greatest of them."""
    lane_at = {place: lane for lane, place in enumerate(places)}
    pending = sorted(lane_at)
    span = pending[-1] + 1 - pending[0]
    end = pending[-1] + 1
    windows = []
    while pending:
        taken = [place for place in pending if place < pending[0] + widest]
        pending = pending[len(taken) :]
        width = min(1 << (taken[-1] - taken[0]).bit_length(), span)
        start = min(taken[0], end - width)
        windows.append(
            Window(start, [lane_at[at] if at in taken else None for at in range(start, start + width)])
        )
    return windows


def _one_window(places: Sequence[int]) -> Window | None:
    """If the places differ, and are near enough for a mask of bits."""
    lane_at = {place: lane for lane, place in enumerate(places)}
    span = range(min(places), max(places) + 1)
    if len(lane_at) < len(places) or len(span) > MOST_ELEMENTS:
        return None
    return Window(span.start, [lane_at.get(place) for place in span])


def zeros(emitter: Emitter) -> Value:
    emitter.code.declarations["zeros"] = (
        f"@zeros = private constant [{ZEROS_BYTES} x i8] zeroinitializer, align {ZEROS_BYTES}"
    )
    return Value(f"getelementptr (i8, ptr @zeros, i64 {ZEROS_BYTES // 2})", "ptr")


class Vectors:
    """Lanes that a mask switches off touch no memory, and are loaded as any value."""

    def __init__(self, emitter: Emitter, element: str, lanes: int) -> None:
        self._emitter = emitter
        self._code = emitter.code
        self._element = element
        self._lanes = lanes
        self._size = bytes_of(element)
        self._has_masks = bits_of(element) in emitter.processor.masked_widths

    def _few_windows(self, places: Sequence[int], mask: Condition) -> list[Window] | None:
        """None if it is better to take the lanes one by one."""
        if mask is not True and len(set(places)) < len(places):
            return None
        windows = windows_of(places, self._lanes)
        return windows if len(windows) <= max(2, self._lanes // 2) else None

    def _mask_in(self, window: Window, mask: Condition) -> Value:
        on = self._code.splat(constant(mask, "i1"), self._lanes)
        picks = [self._lanes if lane is None else lane for lane in window.lanes]
        return self._code.shuffle(on, zero("i1", self._lanes), picks)

    def _addresses(self, first: Value, places: Sequence[int]) -> Value:
        return self._code.offset(first, constants([place * self._size for place in places], "i64"))

    def load(self, first: Value, places: Sequence[int], mask: Condition, *, some_on: bool = False) -> Value:
        """The elements that are `places` from `first`. `some_on` promises that the mask leaves a lane on."""
        code = self._code
        if not any(places):
            is_on = mask is True or code.any_lane(constant(mask, "i1"))
            return code.load(
                first if is_on is True else code.select(is_on, first, zeros(self._emitter)), self._element
            )
        if mask is not True and not self._has_masks and (whole := _one_window(places)):
            start = self._readable(code.offset(first, whole.start * self._size), whole, mask, some_on)
            return self.load(start, [place - whole.start for place in places], True)
        if (windows := self._few_windows(places, mask)) is None:
            if mask is not True or self._emitter.processor.gathers:
                return self.gather(self._addresses(first, places), mask)
            return code.pack(
                [code.load(code.offset(first, place * self._size), self._element) for place in places]
            )
        result = None
        for window in windows:
            address = code.offset(first, window.start * self._size)
            if mask is True:
                loaded = code.load(address, self._element, len(window.lanes))
            else:
                loaded = self._load_masked(address, self._mask_in(window, mask))
            within = [place - window.start for place in places]
            is_here = [0 <= at < loaded.lanes and window.lanes[at] is not None for at in within]
            spread = code.pick(loaded, [at if here else 0 for at, here in zip(within, is_here)])
            picks = [lane + self._lanes * here for lane, here in enumerate(is_here)]
            result = spread if result is None else code.shuffle(result, spread, picks)
        assert result is not None
        return result

    def _load_masked(self, address: Value, mask: Value) -> Value:
        code = self._code
        element = self._element
        lanes = mask.lanes
        if lanes == 1:
            return code.load(code.select(mask, address, zeros(self._emitter)), element)
        if self._has_masks:
            symbol = f"llvm.masked.load.{overload(element, lanes)}.p0"
            return code.call(symbol, [address, mask, zero(element, lanes)], element, lanes)
        return Vectors(self._emitter, element, lanes).load(address, range(lanes), mask)

    def _readable(self, start: Value, window: Window, mask: Condition, some_on: bool) -> Value:
        """Where all of `window` can be read. One live lane shows that its page can, so a copy is rare."""
        code = self._code
        if not some_on:
            start = code.select(code.any_lane(constant(mask, "i1")), start, zeros(self._emitter))
        within = code.binary("and", code.cast("ptrtoint", start, "i64"), _SMALLEST_PAGE - 1)
        source = code.variable(start)
        with code.when(
            code.compare("ugt", within, _SMALLEST_PAGE - len(window.lanes) * self._size), is_rare=True
        ):
            source.set(self._emitter.scratch)
            self._copy(self._emitter.scratch, start, self._mask_in(window, mask))
        return source.get()

    def _copy(self, target: Value, source: Value, mask: Value) -> None:
        bits = self._code.resize(self._code.reinterpret(mask, f"i{mask.lanes}"), "i64", "zext")
        self._emitter.call(MaskedCopy(f"i{8 * self._size}"), [target, source, bits])

    def _if_any(self, mask: Condition) -> AbstractContextManager[None]:
        """A gather or a scatter takes its time even with no lane on."""
        return self._code.when(mask is True or self._code.any_lane(constant(mask, "i1")))

    def gather(self, addresses: Value, mask: Condition) -> Value:
        if mask is True:
            return self._gather(addresses, mask)
        result = self._code.variable(zero(self._element, self._lanes))
        with self._if_any(mask):
            result.set(self._gather(addresses, mask))
        return result.get()

    def gather_nearby(self, first: Value, distances: Value, mask: Condition) -> Value:
        """Lanes that turn out to lie within one vector, as in a small table, take a load and a permute."""
        code = self._code
        processor = self._emitter.processor
        if not processor.permutes or self._lanes != processor.lanes or self._size > 4:
            return self.gather(code.offset(first, distances), mask)
        span = self._lanes * self._size
        start = code.binary("and", code.lane(distances, 0), -span)
        within = code.binary("xor", distances, start)
        strays = code.compare("ne", code.binary("and", within, -span | self._size - 1), 0)
        address = code.offset(first, start)
        in_page = code.binary("and", code.cast("ptrtoint", address, "i64"), _SMALLEST_PAGE - 1)
        # One live lane shows that its page can be read.
        conditions = [
            code.negate(code.any_lane(strays)),
            code.compare("ule", in_page, _SMALLEST_PAGE - span),
            mask is True or code.any_lane(constant(mask, "i1")),
        ]
        result = code.variable(zero(self._element, self._lanes))
        for is_nearby in code.branches(code.all_of(conditions)):
            if is_nearby:
                result.set(
                    self._permuted(address, code.binary("udiv", code.resize(within, "i32"), self._size))
                )
            else:
                result.set(self.gather(code.offset(first, distances), mask))
        return result.get()

    def _permuted(self, address: Value, picks: Value) -> Value:
        code = self._code
        lanes = self._lanes
        bits = f"i{8 * self._size}"
        words = code.resize(code.load(address, bits, lanes), "i32", "zext")
        picked = code.pure_call(_PERMUTES[lanes], [words, picks], "i32", lanes)
        return code.reinterpret(code.resize(picked, bits), self._element, lanes)

    def _gather(self, addresses: Value, mask: Condition) -> Value:
        code = self._code
        if not self._emitter.processor.gathers or self._size < 4:
            addresses = code.select(mask, addresses, zeros(self._emitter))
            mask = True
        symbol = f"llvm.masked.gather.{overload(self._element, self._lanes)}.{overload('ptr', self._lanes)}"
        operands = [
            addresses,
            code.splat(constant(mask, "i1"), self._lanes),
            zero(self._element, self._lanes),
        ]
        return code.call(symbol, operands, self._element, self._lanes)

    def store(self, value: Value, first: Value, places: Sequence[int], mask: Condition) -> None:
        """Where several lanes have one place, the last wins."""
        code = self._code
        windows = self._few_windows(places, mask)
        has_gaps = windows is None or any(None in window.lanes for window in windows)
        if windows is None or (has_gaps and not self._emitter.processor.gathers):
            if mask is not True:
                return self.scatter(value, self._addresses(first, places), mask)
            for lane, place in enumerate(places):
                code.store(code.lane(value, lane), code.offset(first, place * self._size))
            return None
        for window in windows:
            address = code.offset(first, window.start * self._size)
            part = code.pick(value, [lane or 0 for lane in window.lanes])
            if mask is True and None not in window.lanes:
                code.store(part, address)
            else:
                self._store_masked(part, address, self._mask_in(window, mask))
        return None

    def _hidden(self, mask: Value) -> Value:
        """The same mask, which LLVM cannot fold to a constant.

        With AVX-512 it merges a truncation into a masked store. If it then sees that one lane is on, it
        stores that lane untruncated, over the next elements.
        """
        code = self._code
        packed = code.pure(f"bitcast {mask} to i{mask.lanes}", f"i{mask.lanes}", 1, mask)
        word = code.cast("zext", packed, "i64")
        word = code.pure(f'call i64 asm "", "=r,0"({word})', "i64", 1, word)
        packed = code.cast("trunc", word, packed.element)
        return code.pure(f"bitcast {packed} to {mask.type}", "i1", mask.lanes, packed)

    def _store_masked(self, value: Value, address: Value, mask: Value) -> None:
        code = self._code
        if value.lanes == 1:
            with code.when(mask):
                code.store(value, address)
        elif self._has_masks:
            if value.element in ("i8", "i16", "i32") and 8 in self._emitter.processor.masked_widths:
                mask = self._hidden(mask)
            code.call(f"llvm.masked.store.{overload(value.element, value.lanes)}.p0", [value, address, mask])
        else:
            for is_partial in code.branches(code.any_lane(constant(code.negate(mask)))):
                code.store(value, self._emitter.scratch if is_partial else address)
                if is_partial:
                    self._copy(address, self._emitter.scratch, mask)

    def scatter(self, value: Value, addresses: Value, mask: Condition) -> None:
        with self._if_any(mask):
            self._scatter(value, addresses, mask)

    def _scatter(self, value: Value, addresses: Value, mask: Condition) -> None:
        code = self._code
        if mask is not True and (not self._emitter.processor.gathers or self._size < 4):
            addresses = code.select(mask, addresses, self._emitter.scratch)
            mask = True
        symbol = f"llvm.masked.scatter.{overload(self._element, self._lanes)}.{overload('ptr', self._lanes)}"
        code.call(symbol, [value, addresses, code.splat(constant(mask, "i1"), self._lanes)])

    def layouts(self, first: Value, distances: Value, is_adjacent: Condition | None) -> Iterator[Value]:
        """A branch for lanes that turn out to be adjacent, with their first address, and one with all."""
        code = self._code
        start = code.lane(distances, 0)
        if is_adjacent is None:
            in_order = code.binary(
                "add", start, constants(range(0, self._lanes * self._size, self._size), "i64")
            )
            is_adjacent = code.negate(code.any_lane(code.compare("ne", distances, in_order)))
        for is_taken in code.branches(is_adjacent):
            yield code.offset(first, start if is_taken else distances)
