"""Finding a memoised tile by its keys. `analysis/cpu/memo_tables.py` has the layout of the table."""

from dataclasses import dataclass

from tilewright.analysis.cpu.memo_tables import BUCKET_BYTES, entry_bytes
from tilewright.lowering.llvm.builder import Builder
from tilewright.lowering.llvm.routines import Routine, named
from tilewright.lowering.llvm.values import Index, Value, constant
from tilewright.processors import Processor

STATE_WORDS = 4
_MULTIPLIER = 0x9E3779B97F4A7C15


@dataclass(frozen=True)
class Lookup(Routine):
    """Gives the tile's address, plus one if the caller has to fill it.

    Until some keys come again, only the keys are kept and each tile is made in the first slot, which stays in
    the cache. Programs that share tiles mostly want them in the same order, so the next slot is tried first.
    """

    keys: int

    def parameters(self) -> list[Value]:
        return [*named("ptr", "state table keys"), *named("i64", "slots buckets tile_bytes")]

    def write(self, code: Builder, processor: Processor) -> Value:
        state, table, given, slots, buckets, tile_bytes = self.parameters()
        used_at, oldest_at, expected_at, is_reused_at = (
            code.offset(state, 8 * at) for at in range(STATE_WORDS)
        )
        tiles = code.cast("ptrtoint", table, "i64")
        entries = code.offset(table, code.mul(slots, tile_bytes))
        keys = [code.load(code.offset(given, 8 * at), "i64") for at in range(self.keys)]
        used = code.load(used_at, "i64")

        def word(slot: Value, at: int) -> Value:
            return code.offset(entries, code.mul(slot, entry_bytes(self.keys)), 8 * at)

        def tile(slot: Index, must_fill: Index) -> Value:
            return constant(code.add(tiles, code.mul(slot, tile_bytes), must_fill))

        def try_slot(slot: Value) -> None:
            with code.when(code.compare("ult", slot, used)):
                same = [
                    code.compare("eq", code.load(word(slot, at), "i64"), key) for at, key in enumerate(keys)
                ]
                with code.when(code.all_of(same)):
                    is_filled = code.load(word(slot, self.keys), "i64")
                    code.store(constant(1), word(slot, self.keys))
                    code.store(constant(1), is_reused_at)
                    code.store(code.binary("add", slot, 1), expected_at)
                    code.leave(tile(slot, code.binary("xor", is_filled, 1)))

        try_slot(code.load(expected_at, "i64"))
        mixed = constant(0)
        for key in keys:
            mixed = code.binary(
                "mul", code.binary("xor", code.binary("lshr", mixed, 29), code.add(mixed, key)), _MULTIPLIER
            )
        number = code.binary("lshr", code.mul(code.binary("lshr", mixed, 32), buckets), 32)
        bucket = code.offset(entries, code.mul(slots, entry_bytes(self.keys)), code.mul(number, BUCKET_BYTES))
        try_slot(code.cast("zext", code.load(bucket, "i32"), "i64"))

        slot = code.load(oldest_at, "i64")
        following = code.binary("add", slot, 1)
        is_reused = code.load(is_reused_at, "i64")
        code.store(code.select(code.compare("eq", following, slots), constant(0), following), oldest_at)
        code.store(code.intrinsic("umax", used, following), used_at)
        code.store(code.resize(slot, "i32"), bucket)
        for at, value in enumerate([*keys, is_reused]):
            code.store(value, word(slot, at))
        return tile(code.mul(slot, is_reused), 1)
