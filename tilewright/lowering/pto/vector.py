"""Tensors on the vector core: each is a tile, one scalar for all its elements, or computed when it is needed.

Index arithmetic and movements are put off. What needs them as a tile then gets vector instructions, and what
needs them one by one, as a gather does, gets scalar ones. So an offset that is only ever used as an address
never takes a tile, and a chain of ops that only the scalar unit has becomes one loop.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from xdsl.dialects.builtin import AnyFloat, IntegerType, bf16, f16, i1, i32, i64
from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.analysis.ascend.layout import Layout, tile_element, tile_strides
from tilewright.analysis.ascend.movement import is_movement
from tilewright.analysis.ascend.units import is_single, runs_on_scalar_unit
from tilewright.analysis.flow import Slot
from tilewright.analysis.kinds import is_elementwise
from tilewright.analysis.pto.origins import allocation_of
from tilewright.dialects import pto, tt
from tilewright.dialects.shapes import element_of, shape_of
from tilewright.dialects.tts.index_lists import Index
from tilewright.dialects.upstream import arith
from tilewright.lowering.pto.elementwise import Held, Step, vector_rule
from tilewright.lowering.pto.function_lowering import FunctionLowering, literal, scalar_type
from tilewright.lowering.pto.movement import moved, source_of
from tilewright.lowering.pto.pto_builder import PTOBuilder
from tilewright.lowering.pto.tiles import Mask, Operand, VectorBuilder, copy, is_buffer
from tilewright.lowering.pto.wide import Wide
from tilewright.syntax.diagnostics import error_at

# The longest chain of ops that may be put off. It bounds the recursion, and the work that is done twice.
_LONGEST_DELAY = 24

Position = Sequence[Index]
Rule = Callable[["VectorLowering", Any], None]
"""Lowers one op."""


def _parts(held: Held) -> Sequence[Operand]:
    return held if isinstance(held, Wide) else [held]


def _joined(parts: Sequence[Operand]) -> Held:
    return Wide(*parts) if len(parts) == 2 else parts[0]


def _named(held: Held, value: SSAValue) -> Held:
    """Tiles that have no name yet get that of `value`."""
    for part in _parts(held):
        if isinstance(part, SSAValue) and is_buffer(part):
            tile = allocation_of(part)
            tile.name_hint = tile.name_hint or value.name_hint
    return held


def _plane_elements(type: Attribute) -> list[Attribute]:
    element = tile_element(element_of(type))
    return [i32, i32] if element == i64 else [element]


class VectorLowering(FunctionLowering):
    def __init__(
        self, code: PTOBuilder, given: Mapping[SSAValue, SSAValue], rules: Mapping[type[Operation], Rule]
    ) -> None:
        """`rules` are for the ops that neither compute element by element nor move elements."""
        super().__init__(code, given)
        self._rules = rules
        self._held: dict[SSAValue, Held] = {}
        self._delays: dict[SSAValue, int] = {}

    def builder_for(self, value: SSAValue) -> VectorBuilder:
        return VectorBuilder(self.code, Layout.of(shape_of(value.type)))

    def lower(self, op: Operation) -> None:
        if rule := self._rules.get(type(op)):
            rule(self, op)
        elif not (is_elementwise(op) or is_movement(op) or isinstance(op, tt.MakeRangeOp)):
            raise error_at(op, "has no form on an Ascend core")
        elif is_movement(op) and op.operands[0] in self.scalars:
            self.scalars[op.results[0]] = self.scalars[op.operands[0]]
        elif is_elementwise(op) and not runs_on_scalar_unit(op):
            self._apply_function(op)
        elif is_single(result := op.results[0]):
            self.fetch(op.operands)
            self.scalars[result] = self._compute_element(op, [0] * len(shape_of(result.type)))
        else:
            delay = 1 + max((self._delays.get(operand, 0) for operand in op.operands), default=0)
            on_floats = any(isinstance(element_of(each.type), AnyFloat) for each in (*op.operands, result))
            if delay > _LONGEST_DELAY or (is_elementwise(op) and on_floats and vector_rule(op)):
                self.define(result, self._compute(op))
            else:
                self._delays[result] = delay

    def _apply_function(self, op: Operation) -> None:
        """The scalar unit has no math functions, so even that of a scalar is computed in a tile."""
        if (rule := vector_rule(op)) is None:
            raise error_at(op, f"has no form for {element_of(op.results[0].type)} on an Ascend core")
        is_uniform = all(operand in self.scalars for operand in op.operands)
        v = VectorBuilder(self.code, Layout(1, 1)) if is_uniform else self.builder_for(op.results[0])
        self.define(op.results[0], rule(Step(v, op), *map(self.held, op.operands)), is_uniform)

    def define(self, value: SSAValue, held: Held, is_uniform: bool = False) -> None:
        if is_uniform or is_single(value):
            tiles = [VectorBuilder(self.code, Layout(1, 1)).tile(part) for part in _parts(held)]
            self.scalars[value] = self.get_element(tiles, 0, value.type)
            return
        self._held[value] = _named(held, value)

    def held(self, value: SSAValue) -> Held:
        """The value as vector instructions take it."""
        if (number := literal(value)) is not None and element_of(value.type) not in (f16, bf16):
            if element_of(value.type) == i64:
                return Wide(
                    *((int(word) + (1 << 31)) % (1 << 32) - (1 << 31) for word in (number, int(number) >> 32))
                )
            return number
        if value in self.scalars:
            return _joined(self._words(self.scalars[value]))
        if value in self._held:
            return self._held[value]
        op = value.owner
        assert isinstance(op, Operation)
        return self.code.once((value, "held"), lambda: _named(self._compute(op), value))

    def planes(self, value: SSAValue) -> list[SSAValue]:
        """The value as real tiles: two for 64-bit integers, and otherwise one."""
        held = self.held(value)
        v = self.builder_for(value)
        if isinstance(held, Mask):
            return [self.code.once((value, "words"), lambda: v.tile(held))]
        return [v.tile(part, element) for part, element in zip(_parts(held), _plane_elements(value.type))]

    def _compute(self, op: Operation) -> Held:
        result = op.results[0]
        with self.code.lowering(op):
            if isinstance(op, tt.MakeRangeOp):
                return self.builder_for(result).count(op.start.value.data)
            if is_movement(op):
                picks = self.planes(op.operands[1])[0] if isinstance(op, tt.GatherOp) else None
                return _joined(
                    [moved(self.code, op, tile, self.index, picks) for tile in self.planes(op.operands[0])]
                )
            if rule := vector_rule(op):
                return rule(Step(self.builder_for(result), op), *map(self.held, op.operands))
            self.fetch(op.operands)
            tiles = self.new_planes(result.type)
            shape = shape_of(result.type)
            reason = f"has no vector instruction for {element_of(op.operands[0].type)}"
            with self.each_position([0] * len(shape), shape, reason) as at:
                self.set_element(tiles, self.place(result.type, at), self._compute_element(op, at))
            return _joined(tiles)

    def new_planes(self, type: Attribute) -> list[SSAValue]:
        return [
            VectorBuilder(self.code, Layout.of(shape_of(type))).new(element)
            for element in _plane_elements(type)
        ]

    @contextmanager
    def each_position(
        self, lower: Sequence[Index], upper: Sequence[Index], reason: str = ""
    ) -> Iterator[list[Index]]:
        """Loop over a box of elements. With a `reason`, the innermost loop counts as work on elements."""
        looped = [axis for axis, bounds in enumerate(zip(lower, upper)) if bounds != (0, 1)]
        with ExitStack() as loops:
            yield [
                loops.enter_context(self.code.loop(start, stop, per_element=reason * (looped[-1:] == [axis])))
                for axis, (start, stop) in enumerate(zip(lower, upper))
            ]

    def fetch(self, values: Iterable[SSAValue]) -> None:
        """Make the tiles that `element` reads for `values`, so that no loop around it has to."""
        pending = list(values)
        seen = set()
        while pending:
            if (value := pending.pop()) in seen or value in self.scalars:
                continue
            seen.add(value)
            if value in self._delays and isinstance(value.owner, Operation):
                pending += value.owner.operands
            else:
                self._fetched(value)

    def _fetched(self, value: SSAValue) -> list[SSAValue]:
        return self.code.once((value, "planes"), lambda: self.planes(value))

    def element(self, value: SSAValue, at: Position) -> SSAValue:
        """One element, on the scalar unit. `value` is broadcast along its axes of length one."""
        if value in self.scalars:
            return self.scalars[value]
        at = [position if size > 1 else 0 for position, size in zip(at, shape_of(value.type))]

        def compute() -> SSAValue:
            if value in self._delays and isinstance(value.owner, Operation):
                return self._compute_element(value.owner, at)
            return self.get_element(self._fetched(value), self.place(value.type, at), value.type)

        return self.code.once((value, *at), compute)

    def _compute_element(self, op: Operation, at: Position) -> SSAValue:
        code = self.code
        if isinstance(op, tt.MakeRangeOp):
            return code.cast(code.add(at[0], op.start.value.data), i32)
        if not is_movement(op):
            return self.scalar_op(op, [self.element(operand, at) for operand in op.operands])
        source = source_of(code, op, at, self.index)
        if isinstance(op, tt.GatherOp):
            axis = op.axis.value.data
            picked = code.index(self.element(op.operands[1], at))
            source[axis] = code.min(code.max(picked, 0), shape_of(op.operands[0].type)[axis] - 1)
        return self.element(op.operands[0], source)

    def place(self, type: Attribute, at: Position) -> Index:
        return self.code.weighted_sum(at, tile_strides(shape_of(type), _plane_elements(type)[0]))

    def _words(self, scalar: SSAValue) -> list[SSAValue]:
        """A scalar as tiles hold it."""
        code = self.code
        if scalar.type == i64:
            high = code.value(arith.ShRSIOp(scalar, code.constant(32, i64)))
            return [code.cast(scalar, i32), code.cast(high, i32)]
        return [scalar if isinstance(scalar.type, AnyFloat) else code.cast(scalar, i32, scalar.type != i1)]

    def get_element(self, tiles: Sequence[SSAValue], place: Index, type: Attribute) -> SSAValue:
        code = self.code
        wanted = scalar_type(type)
        low, *rest = (code.value(pto.TGetValOp(tile, code.index(place))) for tile in tiles)
        if not rest:
            return code.cast(low, wanted) if isinstance(wanted, IntegerType) else low
        high = code.value(arith.ShLIOp(code.cast(rest[0], i64), code.constant(32, i64)))
        return code.value(arith.OrIOp(high, code.cast(low, i64, signed=False)))

    def set_element(self, tiles: Sequence[SSAValue], place: Index, scalar: SSAValue) -> None:
        for tile, word in zip(tiles, self._words(scalar)):
            self.code.emit(pto.TSetValOp(self.code.index(place), word, tile))

    def home_for(self, slot: Slot) -> list[SSAValue]:
        return self.new_planes(slot.sources[0].type)

    def settle(self, value: SSAValue, home: list[SSAValue]) -> None:
        self.define(value, _joined(home))

    def move(self, values: Sequence[SSAValue], homes: Sequence[list[SSAValue]]) -> None:
        targets = {tile for home in homes for tile in home}
        moves = []
        for value, home in zip(values, homes):
            for source, target in zip(self.planes(value), home):
                if source is not target and allocation_of(source) in targets:
                    saved = self.builder_for(value).new(pto.element_type_of(source.type))
                    copy(self.code, source, saved)
                    moves.append((saved, target))
                elif source is not target:
                    moves.append((source, target))
        for source, target in moves:
            copy(self.code, source, target)
