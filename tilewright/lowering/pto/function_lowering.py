"""What the cube core and the vector core have in common: a scalar unit, and control flow."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.dialects import scf
from xdsl.dialects.builtin import AnyFloat, IntegerType, UnitAttr, f32, i1
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from tilewright.analysis.ascend.layout import memory_element
from tilewright.analysis.ascend.units import is_single, runs_on_scalar_unit
from tilewright.analysis.flow import Channel, Slot, channels, terminator
from tilewright.dialects import pto, tt, tts
from tilewright.dialects.shapes import element_of
from tilewright.dialects.tts.index_lists import INDEX, Index
from tilewright.dialects.upstream import arith
from tilewright.dtypes import DTYPES
from tilewright.lowering.pto.pipes import PipeEnd
from tilewright.lowering.pto.pto_builder import PTOBuilder
from tilewright.syntax.diagnostics import error_at


def scalar_type(type: Attribute) -> Attribute:
    """What the scalar unit holds for one element of `type`."""
    element = element_of(type)
    if isinstance(element, tt.PointerType):
        is_address = isinstance(element.pointee, tt.PointerType)
        return pto.PtrType(IntegerType(64) if is_address else memory_element(element.pointee))
    return memory_element(element) if isinstance(element, AnyFloat) else element


def literal(value: SSAValue) -> int | float | None:
    """The one number in a constant. For an 8-bit float, that is its bits."""
    number = arith.constant_value(value)
    element = element_of(value.type)
    if number is not None and isinstance(element, AnyFloat) and element.bitwidth == 8:
        return int(DTYPES[str(element)].type(number).view("int8"))
    return abs(number) if number is not None and element == i1 else number


class FunctionLowering(ABC):
    """Lowers the ops of one function in order. Subclasses say what becomes of tensors."""

    def __init__(self, code: PTOBuilder, given: Mapping[SSAValue, SSAValue]) -> None:
        self.code = code
        self.scalars = dict(given)
        """The scalar for each single value, and for each tensor whose elements are all alike."""
        self.counters: dict[Operation, SSAValue] = {}
        """For each loop, as an index."""
        self.program: list[SSAValue] = []
        self.grid: list[SSAValue] = []
        self.pipes: dict[int, PipeEnd] = {}
        """By direction."""

    @abstractmethod
    def lower(self, op: Operation) -> None:
        """An op that is neither control flow nor scalar arithmetic."""

    @abstractmethod
    def home_for(self, slot: Slot) -> Any:
        """Where a tensor that control flow passes on is kept."""

    @abstractmethod
    def move(self, values: Sequence[SSAValue], homes: Sequence[Any]) -> None:
        """Put each value in its home, all at once."""

    @abstractmethod
    def settle(self, value: SSAValue, home: Any) -> None:
        """Note that `value` is what `home` now holds."""

    def index(self, entry: int | SSAValue) -> Index:
        if isinstance(entry, int):
            return entry
        number = arith.constant_value(entry)
        return self.code.index(self.scalars[entry]) if number is None else int(number)

    def run(self, block: Block) -> None:
        """All of `block` but its terminator."""
        for op in list(block.ops)[:-1]:
            with self.code.lowering(op):
                self._lower(op)
            for result in op.results:
                scalar = self.scalars.get(result)
                if scalar and not scalar.name_hint and not isinstance(scalar.owner, arith.ConstantOp):
                    scalar.name_hint = result.name_hint

    def _lower(self, op: Operation) -> None:
        if isinstance(op, scf.ForOp):
            self._for(op)
        elif isinstance(op, scf.IfOp):
            self._if(op)
        elif isinstance(op, scf.WhileOp):
            self._while(op)
        elif isinstance(op, tt.GetProgramIdOp | tt.GetNumProgramsOp):
            ids = self.program if isinstance(op, tt.GetProgramIdOp) else self.grid
            self.scalars[op.results[0]] = ids[op.axis_number]
        elif isinstance(op, arith.ConstantOp):
            if (number := literal(op.result)) is None:
                raise error_at(
                    op, "has elements that differ, and the chip can fill a tile with one number only"
                )
            self.scalars[op.result] = self.code.constant(number, scalar_type(op.result.type))
        elif isinstance(op, tt.AddPtrOp):
            pointer, offset = (self.scalars[operand] for operand in op.operands)
            self.scalars[op.results[0]] = self.code.value(pto.AddPtrOp(pointer, self.code.index(offset)))
        elif runs_on_scalar_unit(op) and all(operand in self.scalars for operand in op.operands):
            self.scalars[op.results[0]] = self.scalar_op(op, [self.scalars[each] for each in op.operands])
        elif not isinstance(op, tts.ViewOp):
            self.lower(op)

    def scalar_op(self, op: Operation, operands: Sequence[SSAValue]) -> SSAValue:
        """One element of an elementwise op."""
        source = operands[-1].type
        type = scalar_type(op.results[0].type)
        if isinstance(op, tt.BitcastOp | arith.BitcastOp):
            # Accesses reinterpret what they move, so a pointer can keep its type.
            return operands[0] if isinstance(source, pto.PtrType) else self.bitcast(operands[0], type)
        if isinstance(op, arith.SelectOp):
            return self.code.value(arith.SelectOp(operands[0], *self._alike(operands[1:], [source] * 2)))
        properties = {name: value for name, value in op.properties.items() if name == "predicate"}
        defaults = op.get_irdl_definition().properties  # type: ignore[attr-defined]
        properties |= {name: each.default_value for name, each in defaults.items() if each.default_value}
        return self.code.value(op.create(operands=operands, result_types=[type], properties=properties))

    def bitcast(self, scalar: SSAValue, type: Attribute) -> SSAValue:
        return scalar if scalar.type == type else self.code.value(arith.BitcastOp(scalar, type))

    def as_f32(self, scalar: SSAValue) -> SSAValue:
        return scalar if scalar.type == f32 else self.code.value(arith.ExtFOp(scalar, f32))

    def _alike(self, values: Sequence[SSAValue], types: Sequence[Attribute]) -> Sequence[SSAValue]:
        if any(value.type != type for value, type in zip(values, types)):
            raise error_at(self.code.origin, "merges pointers that were cast from different types")
        return values

    def _homes(self, channel: Channel) -> dict[int, Any]:
        return {slot.index: self.home_for(slot) for slot in channel.slots if not is_single(slot.sources[0])}

    def _send(self, values: Sequence[SSAValue], homes: dict[int, Any]) -> list[SSAValue]:
        """Move the tensors to their homes, and give the scalars, which control flow carries itself."""
        self.move([values[index] for index in homes], list(homes.values()))
        return [self.scalars[value] for index, value in enumerate(values) if index not in homes]

    def _receive(
        self, targets: Sequence[SSAValue], homes: dict[int, Any], scalars: Sequence[SSAValue]
    ) -> None:
        for index, home in homes.items():
            self.settle(targets[index], home)
        for target, scalar in zip((t for index, t in enumerate(targets) if index not in homes), scalars):
            self.scalars[target] = scalar
            scalar.name_hint = target.name_hint

    def _run_to_yield(self, block: Block, homes: dict[int, Any], types: Sequence[Attribute]) -> None:
        self.run(block)
        self.code.emit(scf.YieldOp(*self._alike(self._send(terminator(block).operands, homes), types)))

    def _for(self, op: scf.ForOp) -> None:
        code = self.code
        homes = self._homes(channels(op)[0])
        initial = self._send(op.iter_args, homes)
        types = [each.type for each in initial]
        lower, upper, step = (code.index(self.index(bound)) for bound in (op.lb, op.ub, op.step))
        body = Block(arg_types=[INDEX, *types])
        loop = code.emit(scf.ForOp(lower, upper, step, initial, body))
        loop.attributes[pto.SOURCE_LOOP_ATTRIBUTE] = UnitAttr()
        counter, *carried = op.body.block.args
        self.counters[op] = body.args[0]
        body.args[0].name_hint = counter.name_hint
        with code.inside(body):
            self.scalars[counter] = code.cast(body.args[0], counter.type)
            self._receive(carried, homes, body.args[1:])
            self._run_to_yield(op.body.block, homes, types)
        self._receive(op.results, homes, loop.results)

    def _if(self, op: scf.IfOp) -> None:
        homes = {index: home for channel in channels(op) for index, home in self._homes(channel).items()}
        types = [scalar_type(result.type) for result in op.results if result.index not in homes]
        regions = [Region([Block() for _ in region.blocks]) for region in op.regions]
        branch = self.code.emit(scf.IfOp(self.scalars[op.cond], types, regions[0], regions[1]))
        for old, new in zip(op.regions, regions):
            if old.blocks:
                with self.code.inside(new.block):
                    self._run_to_yield(old.block, homes, types)
        self._receive(op.results, homes, branch.results)

    def _while(self, op: scf.WhileOp) -> None:
        code = self.code
        tested, passed = map(self._homes, channels(op))
        initial = self._send(op.arguments, tested)
        types = [each.type for each in initial]
        before = Block(arg_types=types)
        with code.inside(before):
            self._receive(op.before_region.block.args, tested, before.args)
            self.run(op.before_region.block)
            condition, *values = terminator(op.before_region.block).operands
            forwarded = self._send(values, passed)
            code.emit(scf.ConditionOp(self.scalars[condition], *forwarded))
        after = Block(arg_types=[each.type for each in forwarded])
        with code.inside(after):
            self._receive(op.after_region.block.args, passed, after.args)
            self._run_to_yield(op.after_region.block, tested, types)
        loop = code.emit(scf.WhileOp(initial, after.arg_types, [before], [after]))
        self._receive(op.results, passed, loop.results)
