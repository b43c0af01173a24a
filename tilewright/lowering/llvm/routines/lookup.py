"""Finding a memoised tile by its keys. `analysis/cpu/memo_tables.py` has the layout of the table."""

from dataclasses import dataclass
from enum import IntEnum

from tilewright.analysis.cpu.memo_tables import BUCKET_BYTES, EntryWord, entry_bytes
from tilewright.lowering.llvm.builder import Builder
from tilewright.lowering.llvm.routines import Routine, named
from tilewright.lowering.llvm.values import Index, Value, constant
from tilewright.processors import Processor

_MULTIPLIER = 0x9E3779B97F4A7C15


class _State(IntEnum):
    ENTRIES_USED = 0
    OLDEST_ENTRY = 1
    EXPECTED_ENTRY = 2
    LATEST_SLOT = 3
    HIGHEST_SLOT = 4
    FILLS = 5


STATE_WORDS = len(_State)


@dataclass(frozen=True)
class Lookup(Routine):
    """Gives the tile's address, plus one if the caller has to fill it.

    Tiles take a ring of slots in turn. The ring starts as one slot, and grows when keys come again after
    their tile has gone. So tiles that are never used again, or only soon, stay in the cache.
    """

    keys: int

    def parameters(self) -> list[Value]:
        return [*named("ptr", "state table keys"), *named("i64", "slots buckets tile_bytes")]

    def write(self, code: Builder, processor: Processor) -> Value:
        return _Table(self, code).look_up()


class _Table:
    def __init__(self, routine: Lookup, code: Builder) -> None:
        self._code = code
        self._state, self._tiles, given, self._slots, self._buckets, self._tile_bytes = routine.parameters()
        self._entries = code.offset(self._tiles, code.mul(self._slots, self._tile_bytes))
        self._keys = [code.load(code.offset(given, 8 * at), "i64") for at in range(routine.keys)]

    def _get(self, field: _State) -> Value:
        return self._code.load(self._code.offset(self._state, 8 * field), "i64")

    def _set(self, field: _State, value: Index) -> None:
        self._code.store(constant(value), self._code.offset(self._state, 8 * field))

    def _word(self, entry: Index, position: int) -> Value:
        code = self._code
        return code.offset(self._entries, code.mul(entry, entry_bytes(len(self._keys))), 8 * position)

    def _tile(self, slot: Value, *, must_fill: bool) -> Value:
        code = self._code
        start = code.cast("ptrtoint", self._tiles, "i64")
        return constant(code.add(start, code.mul(slot, self._tile_bytes), int(must_fill)))

    def look_up(self) -> Value:
        code = self._code
        # Programs that share tiles mostly want them in the same order.
        self._try(self._get(_State.EXPECTED_ENTRY))
        bucket = self._bucket()
        self._try(code.cast("zext", code.load(bucket, "i32"), "i64"))

        entry = self._get(_State.OLDEST_ENTRY)
        following = code.binary("add", entry, 1)
        self._set(_State.OLDEST_ENTRY, code.select(code.compare("eq", following, self._slots), 0, following))
        self._set(_State.ENTRIES_USED, code.intrinsic("umax", self._get(_State.ENTRIES_USED), following))
        code.store(code.resize(entry, "i32"), bucket)
        for position, key in enumerate(self._keys, EntryWord.KEYS):
            code.store(key, self._word(entry, position))
        return self._give_slot(entry)

    def _bucket(self) -> Value:
        code = self._code
        mixed = constant(0)
        for key in self._keys:
            folded = code.binary("xor", code.binary("lshr", mixed, 29), code.add(mixed, key))
            mixed = code.binary("mul", folded, _MULTIPLIER)
        number = code.binary("lshr", code.mul(code.binary("lshr", mixed, 32), self._buckets), 32)
        return code.offset(self._word(self._slots, 0), code.mul(number, BUCKET_BYTES))

    def _try(self, entry: Value) -> None:
        """Return, if `entry` has the keys."""
        code = self._code
        with code.when(code.compare("ult", entry, self._get(_State.ENTRIES_USED))):
            same = [
                code.compare("eq", code.load(self._word(entry, position), "i64"), key)
                for position, key in enumerate(self._keys, EntryWord.KEYS)
            ]
            with code.when(code.all_of(same)):
                self._set(_State.EXPECTED_ENTRY, code.add(entry, 1))
                slot = code.load(self._word(entry, EntryWord.SLOT), "i64")
                owner = code.load(self._word(slot, EntryWord.OWNER), "i64")
                with code.when(code.compare("eq", owner, entry)):
                    code.leave(self._tile(slot, must_fill=False))
                self._grow_for(entry)
                code.leave(self._give_slot(entry))

    def _grow_for(self, entry: Value) -> None:
        code = self._code
        age = code.sub(self._get(_State.FILLS), code.load(self._word(entry, EntryWord.FILL), "i64"))
        with code.when(code.compare("ult", age, self._slots)):
            self._set(_State.HIGHEST_SLOT, code.intrinsic("umax", self._get(_State.HIGHEST_SLOT), age))

    def _give_slot(self, entry: Value) -> Value:
        code = self._code
        latest = self._get(_State.LATEST_SLOT)
        slot = code.select(
            code.compare("ult", latest, self._get(_State.HIGHEST_SLOT)), code.add(latest, 1), 0
        )
        fill = code.binary("add", self._get(_State.FILLS), 1)
        self._set(_State.LATEST_SLOT, slot)
        self._set(_State.FILLS, fill)
        code.store(entry, self._word(slot, EntryWord.OWNER))
        code.store(slot, self._word(entry, EntryWord.SLOT))
        code.store(fill, self._word(entry, EntryWord.FILL))
        return self._tile(slot, must_fill=True)
