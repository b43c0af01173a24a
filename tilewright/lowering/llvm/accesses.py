"""The rules for accesses, to one element or to the lanes of one step of a segment."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, singledispatch
from itertools import product
from math import prod

from xdsl.ir import Operation

from tilewright.dialects import cpu, tt
from tilewright.dialects.shapes import row_major_strides
from tilewright.lowering.llvm import host
from tilewright.lowering.llvm.builder import Builder, Variable
from tilewright.lowering.llvm.elementwise import llvm_element
from tilewright.lowering.llvm.emitter import Emitter, emit
from tilewright.lowering.llvm.routines.locks import LOCK_BYTES, LOCK_COUNT, WaitForLock
from tilewright.lowering.llvm.values import (
    Condition,
    Index,
    Value,
    bits_of,
    bytes_of,
    constant,
    constants,
    is_zero,
    zero,
)
from tilewright.lowering.llvm.vectors import ZEROS_BYTES, Vectors, zeros

_LINE_BYTES = 64


@dataclass(frozen=True)
class Step:
    """One block of a segment."""

    block: tuple[int, ...] = ()
    distance: Index = 0
    """From the start of the segment, along its axis."""
    live: Condition = True
    """The lanes that are within the segment."""
    ends_row: bool = False
    """Whether the other lanes are in the row too, but past the loop's bound, so that nothing wants them."""

    @property
    def lanes(self) -> int:
        return prod(self.block)

    @cached_property
    def coordinates(self) -> list[tuple[int, ...]]:
        """For each axis, the place of each lane in the block."""
        return list(zip(*product(*map(range, self.block))))

    def spread(self, steps: list[int]) -> list[int]:
        """For each lane, the sum of its coordinates times `steps`."""
        return [sum(map(int.__mul__, point, steps)) for point in product(*map(range, self.block))]


ONE_ELEMENT = Step()


@singledispatch
def emit_step(op: Operation, emitter: Emitter, step: Step) -> None:
    """For an op in a segment. Most are the same there as anywhere."""
    emit(op, emitter)


def in_a_tile(element: str) -> str:
    """In a tile, an `i1` takes a byte."""
    return "i8" if element == "i1" else element


class _Lanes:
    """Where the lanes of an access lie, and which of them are on."""

    def __init__(self, op: cpu.AccessOp, emitter: Emitter, step: Step) -> None:
        code = self._code = emitter.code
        self._step = step
        source = op.operands[0]
        unit = bytes_of(llvm_element(op.unit, op))
        distances: list[Index] = []
        self.steps: list[Index] = [0] * len(step.block)
        self.scattered: list[Index] = []
        for index, stride in op.terms:
            scale = stride * unit
            if isinstance(ramp := index.owner, cpu.RampOp):
                own = [code.mul(emitter.index(each), scale) for each in ramp.steps]
                self.steps = [code.add(*pair) for pair in zip(self.steps, own)]
                index = ramp.operands[0]
            distance = code.mul(emitter.index(index), scale)
            (self.scattered if isinstance(distance, Value) and distance.lanes > 1 else distances).append(
                distance
            )
        if step.block:
            distances.append(code.mul(step.distance, self.steps[0]))
        self.first = code.offset(emitter.value(source), *distances)
        masks = [emitter.value(mask) for mask in op.masks]
        self.is_on = code.all_of(mask for mask in masks if mask.lanes == 1)
        self.masks = code.all_of(mask for mask in masks if mask.lanes > 1)
        self.live = code.all_of([self.masks, step.live])

    def places(self, size: int) -> list[int] | None:
        """How many elements each lane is from the first, if that is known."""
        steps = [step // size for step in self.steps if isinstance(step, int) and step % size == 0]
        return self._step.spread(steps) if len(steps) == len(self.steps) and not self.scattered else None

    def distances(self) -> Value:
        code = self._code
        along = (
            code.mul(step, constants(places, "i64"))
            for step, places in zip(self.steps, self._step.coordinates)
        )
        return code.splat(constant(code.add(*along, *self.scattered)), self._step.lanes)

    def is_adjacent(self, size: int) -> Condition | None:
        """None if only the lanes' own addresses can tell."""
        if self.scattered:
            return None
        dense = [size * stride for stride in row_major_strides(self._step.block)]
        return self._code.all_of(self._code.test("eq", *pair) for pair in zip(self.steps, dense))


@emit.register
@emit_step.register
def _get(op: cpu.GetOp, emitter: Emitter, step: Step = ONE_ELEMENT) -> None:
    element = llvm_element(op.result.type, op)
    lanes = _Lanes(op, emitter, step)
    vectors = Vectors(emitter, in_a_tile(element), step.lanes)
    if (places := lanes.places(bytes_of(element))) is None:
        held = vectors.gather(emitter.code.offset(lanes.first, lanes.distances()), step.live)
    else:
        # Tiles are padded by a vector, so it does no harm to read that far past the end.
        is_near = min(places) == 0 and max(places) < step.lanes
        held = vectors.load(lanes.first, places, is_near or step.live)
    emitter.values[op.result] = emitter.code.cast("trunc", held, element)


@emit.register
@emit_step.register
def _set(op: cpu.SetOp, emitter: Emitter, step: Step = ONE_ELEMENT) -> None:
    code = emitter.code
    value = emitter.value(op.values[0])
    value = code.splat(code.cast("zext", value, in_a_tile(value.element)), step.lanes)
    lanes = _Lanes(op, emitter, Step(step.block, step.distance) if step.ends_row else step)
    places = lanes.places(bytes_of(value.element))
    with code.when(lanes.is_on):
        if lanes.live is not True and places == list(range(step.lanes)):
            # No other thread sees a tile, and this beats a masked store.
            old = code.load(lanes.first, value.element, step.lanes)
            code.store(code.select(lanes.live, value, old), lanes.first)
        else:
            _write(emitter, value, lanes)


@emit.register
@emit_step.register
def _store(op: cpu.StoreOp, emitter: Emitter, step: Step = ONE_ELEMENT) -> None:
    value = emitter.code.splat(emitter.value(op.values[0]), step.lanes)
    lanes = _Lanes(op, emitter, step)
    with emitter.code.when(lanes.is_on):
        _write(emitter, value, lanes)


def _write(emitter: Emitter, value: Value, lanes: _Lanes) -> None:
    size = bytes_of(value.element)
    vectors = Vectors(emitter, value.element, value.lanes)
    if (places := lanes.places(size)) is not None:
        vectors.store(value, lanes.first, places, lanes.live)
        return
    for address in vectors.layouts(lanes.first, lanes.distances(), lanes.is_adjacent(size)):
        if address.lanes == 1:
            vectors.store(value, address, range(value.lanes), lanes.live)
        else:
            vectors.scatter(value, address, lanes.live)


@emit.register
@emit_step.register
def _load(op: cpu.LoadOp, emitter: Emitter, step: Step = ONE_ELEMENT) -> None:
    code = emitter.code
    element = llvm_element(op.result.type, op)
    size = bytes_of(element)
    other = emitter.value(op.values[0])
    lanes = _Lanes(op, emitter, step)
    vectors = Vectors(emitter, element, step.lanes)
    places = lanes.places(size)
    if places is not None and max(map(abs, places)) * size < ZEROS_BYTES // 2:
        first = lanes.first if lanes.is_on is True else code.select(lanes.is_on, lanes.first, zeros(emitter))
        loaded = vectors.load(first, places, lanes.live, some_on=lanes.masks is True)
    else:
        result = code.variable(zero(element, step.lanes))
        with code.when(lanes.is_on):
            _read_far_apart(vectors, lanes, places, result)
        loaded = result.get()
    shows = code.all_of([lanes.masks, is_zero(other) or lanes.is_on])
    emitter.values[op.result] = code.select(shows, loaded, other)


def _read_far_apart(vectors: Vectors, lanes: _Lanes, places: list[int] | None, result: Variable) -> None:
    if places is not None:
        result.set(vectors.load(lanes.first, places, lanes.live))
        return
    for address in vectors.layouts(
        lanes.first, lanes.distances(), lanes.is_adjacent(bytes_of(result.element))
    ):
        if address.lanes == 1:
            result.set(vectors.load(address, range(result.lanes), lanes.live, some_on=lanes.masks is True))
        elif lanes.scattered and result.element != "i1":
            result.set(vectors.gather_nearby(lanes.first, lanes.distances(), lanes.live))
        else:
            result.set(vectors.gather(address, lanes.live))


@emit.register
@emit_step.register
def _prefetch(op: cpu.PrefetchOp, emitter: Emitter, step: Step = ONE_ELEMENT) -> None:
    """Lanes that have indices of their own are taken to follow the first."""
    code = emitter.code
    lanes = _Lanes(op, emitter, step)
    first = lanes.first
    places = lanes.places(1)
    if lanes.scattered:
        first = code.offset(first, code.lane(lanes.distances(), 0))
        size = bytes_of(llvm_element(op.unit, op))
        places = list(range(0, step.lanes * size, size))
    if step.live is True and places is not None:
        first = first if lanes.is_on is True else code.select(lanes.is_on, first, zeros(emitter))
        for line in sorted({place // _LINE_BYTES for place in places}):
            code.prefetch(code.offset(first, line * _LINE_BYTES))


@emit.register
def _atomic(op: cpu.AtomicRMWOp | cpu.AtomicCASOp, emitter: Emitter) -> None:
    code = emitter.code
    lanes = _Lanes(op, emitter, ONE_ELEMENT)
    *expected, value = (emitter.value(each) for each in op.values)
    old = code.variable(zero(value.element))
    with code.when(lanes.is_on):
        if isinstance(op, cpu.AtomicRMWOp):
            kind = op.kind.data.replace("exch", "xchg")
            old.set(code.emit(f"atomicrmw {kind} {lanes.first}, {value} seq_cst", value.element))
        else:
            bits = f"i{bits_of(value.element)}"
            operands = ", ".join(str(code.reinterpret(each, bits)) for each in (*expected, value))
            pair = code.emit(f"cmpxchg {lanes.first}, {operands} seq_cst seq_cst", f"{{{bits}, i1}}")
            old.set(code.reinterpret(code.emit(f"extractvalue {pair}, 0", bits), value.element))
    emitter.values[op.result] = old.get()


@emit.register
def _lock(op: cpu.LockOp | cpu.UnlockOp, emitter: Emitter) -> None:
    code = emitter.code
    lanes = _Lanes(op, emitter, ONE_ELEMENT)
    with code.when(lanes.is_on):
        page = code.binary("udiv", code.cast("ptrtoint", lanes.first, "i64"), cpu.LockOp.PAGE_BYTES)
        table = code.load(host.field(code, host.Field.LOCKS), "ptr")
        lock = code.offset(table, code.mul(code.binary("and", page, LOCK_COUNT - 1), LOCK_BYTES))
        if isinstance(op, cpu.UnlockOp):
            _release(code, lock)
        elif (held := emitter.kept_locks.get(op)) is None:
            _acquire(emitter, lock)
        else:
            with code.when(code.compare("ne", held.get(), lock)):
                _release(code, held.get())
                _acquire(emitter, lock)
                held.set(lock)


def _acquire(emitter: Emitter, lock: Value) -> None:
    code = emitter.code
    was_held = code.emit(f"atomicrmw xchg {lock}, i32 1 seq_cst", "i32")
    with code.when(code.compare("ne", was_held, 0), is_rare=True):
        emitter.call(WaitForLock(), [lock])


def _release(code: Builder, lock: Value) -> None:
    code.do(f"store atomic i32 0, {lock} release, align 4")


@contextmanager
def keeping_locks(loop: cpu.LoopOp, emitter: Emitter) -> Iterator[None]:
    """Around a loop. Until it takes a lock, it holds a word of its own stack."""
    code = emitter.code
    locks = [op for op in loop.block.ops if isinstance(op, cpu.LockOp) and op.keeps]
    emitter.kept_locks.update({op: code.variable(code.stack_slot("i32")) for op in locks})
    yield
    for op in locks:
        _release(code, emitter.kept_locks[op].get())


@emit_step.register
def _assert(op: tt.AssertOp, emitter: Emitter, step: Step) -> None:
    host.fail_unless(op, emitter, step.live)


@emit_step.register
def _ramp(op: cpu.RampOp, emitter: Emitter, step: Step) -> None:
    if all(_is_index_of(use.operation, use.index) for use in op.result.uses):
        return
    code = emitter.code
    first = emitter.value(op.operands[0])
    steps = [emitter.index(each) for each in op.steps]
    narrow = [each if isinstance(each, int) else code.resize(each, first.element) for each in steps]
    moved = code.mul(step.distance, steps[0])
    total = code.add(first, moved if isinstance(moved, int) else code.resize(moved, first.element))
    known = [each for each in narrow if isinstance(each, int)]
    if len(known) == len(narrow):
        spread: Index = constants(step.spread(known), first.element)
    else:
        spread = code.add(
            *(code.mul(each, constants(at, first.element)) for each, at in zip(narrow, step.coordinates))
        )
    emitter.values[op.result] = code.binary("add", total, spread)


def _is_index_of(user: Operation, position: int) -> bool:
    return isinstance(user, cpu.AccessOp) and 1 <= position <= len(user.stride_array)
