"""Matrix products on the cube core, and the vector core's end of the tensors that it exchanges with it."""

from collections.abc import Mapping, Sequence

from xdsl.dialects import scf
from xdsl.dialects.builtin import IntegerAttr, UnitAttr, f16, i8, i16, i32
from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.analysis.ascend.accesses import PADDINGS, padding_of
from tilewright.analysis.ascend.products import is_zero, untransposed
from tilewright.analysis.flow import Slot
from tilewright.analysis.views import view_of
from tilewright.dialects import ascend, pto, tt, tts
from tilewright.dialects.shapes import element_of, shape_of
from tilewright.dialects.tts.index_lists import Index
from tilewright.dialects.upstream import arith
from tilewright.lowering.pto.accesses import Geometry
from tilewright.lowering.pto.function_lowering import FunctionLowering, scalar_type
from tilewright.lowering.pto.pto_builder import Condition, PTOBuilder
from tilewright.lowering.pto.tiles import copy, retyped, trimmed
from tilewright.lowering.pto.transfers import global_view
from tilewright.lowering.pto.vector import VectorLowering

# The two pipes take the signals 0 to 3.
_MEETING_SIGNAL = 4
_BOTH_VECTOR_CORES = 1


class CubeLowering(FunctionLowering):
    """Runs what `ascend-partition` has found to suit the cube core."""

    def __init__(self, code: PTOBuilder, given: Mapping[SSAValue, SSAValue]) -> None:
        super().__init__(code, given)
        self._tiles: dict[SSAValue, SSAValue] = {}
        self._started_by_loop: dict[SSAValue, scf.ForOp] = {}
        # For "left" and "right": the last product, its operand, and the tile that still holds that.
        self._last_operands: dict[str, tuple[Operation, SSAValue, SSAValue]] = {}

    def _new(self, space: str, element: Attribute, shape: Sequence[int]) -> SSAValue:
        rows, cols = shape
        return self.code.value(pto.AllocTileOp(pto.TileBufType.of(space, element, rows, cols)))

    def lower(self, op: Operation) -> None:
        match op:
            case tt.DotOp():
                self._multiply(op)
            case tts.ReadOp() if not view_of(op).shape:
                self._load_scalar(op)
            case tts.ReadOp():
                self._tiles[op.result] = self._load(op)
            case tts.WriteOp() | tts.AtomicRMWOp():
                self._store(op)
            case ascend.SendOp():
                self.pipes[pto.CUBE_TO_VECTOR].push(self._tiles[op.tensor])
            case arith.TruncFOp():
                # The store converts.
                self._tiles[op.results[0]] = self._tiles[op.operands[0]]
            case tt.SplatOp() | tt.UnsplatOp():
                self.scalars[op.result] = self.scalars[op.src]
            case _:
                # The product that takes an operand receives and transposes it.
                assert isinstance(op, ascend.ReceiveOp | tt.TransOp)

    def _load_scalar(self, op: tts.ReadOp) -> None:
        code = self.code
        view = view_of(op)
        geometry = Geometry.of(self, op)
        type = scalar_type(op.result.type)
        offset = code.weighted_sum(
            [self.index(each) for each in view.indices], [1] * len(view.indices), geometry.offset
        )
        (self.scalars[op.result],) = code.branch(
            code.all(*(self.scalars[mask] for mask in view.masks)),
            lambda: [self.bitcast(code.value(pto.LoadScalarOp(geometry.pointer, code.index(offset))), type)],
            lambda: [code.constant(PADDINGS[padding_of(op) or "zero"], type)],
        )

    def _zero(self, tile: SSAValue) -> None:
        old = pto.tile_of(tile)
        if old.element == i8:
            tile = retyped(self.code, tile, element=i16, cols=old.cols // 2, valid=(old.rows, old.cols // 2))
        self.code.emit(pto.TExpandsOp(self.code.constant(0, pto.element_type_of(tile.type)), tile))

    def _matrix(self, geometry: Geometry) -> SSAValue:
        """The live part of a view. A launch in which the DMA cannot reach it is stopped."""
        code = self.code
        rows, cols = geometry.upper
        pitch = geometry.strides[0]
        skipped = code.add(*geometry.lower)
        code.require(code.compare(skipped, "eq", 0), "the offsets of a matrix overflowed, by %ld", skipped)
        step: Index = pitch
        if not isinstance(pitch, int):
            step = code.choose(code.compare(rows, "eq", 1), cols, pitch)
            is_legal = code.all(
                code.compare(0, "slt", step), code.compare(step, "sle", pto.LARGEST_MATRIX_PITCH)
            )
            message = f"the cube core needs rows from 1 to {pto.LARGEST_MATRIX_PITCH} elements apart, not %ld"
            code.require(is_legal, message, step)
        return global_view(code, geometry.pointer, geometry.offset, [rows, cols], [step, 1])

    def _load(self, op: tts.ReadOp) -> SSAValue:
        code = self.code
        view = view_of(op)
        geometry = Geometry.of(self, op)
        tile = self._new("mat", view.element, view.shape)
        extents = map(code.sub, geometry.upper, geometry.lower)
        shortfalls = list(map(code.sub, view.shape, extents))
        if shortfalls != [0, 0]:
            with code.when(code.compare(0, "slt", code.add(*shortfalls))):
                self._zero(tile)
        with code.when(geometry.has_elements(code)):
            code.emit(pto.TLoadOp(self._matrix(geometry), trimmed(code, tile, *geometry.upper)))
        return tile

    def _store(self, op: tts.WriteOp | tts.AtomicRMWOp) -> None:
        code = self.code
        geometry = Geometry.of(self, op)
        with code.when(geometry.has_elements(code)):
            live = trimmed(code, self._tiles[op.value], *geometry.upper)
            code.emit(pto.TStoreOp(live, self._matrix(geometry), atomic_add=isinstance(op, tts.AtomicRMWOp)))

    def _operand(self, value: SSAValue, space: str) -> SSAValue:
        code = self.code
        source = untransposed(value)
        pipe = self.pipes[pto.VECTOR_TO_CUBE] if isinstance(source.owner, ascend.ReceiveOp) else None
        tile = pipe.pop("mat", source.type) if pipe else self._tiles[source]
        if source is not value:
            # The fractals of a matrix, taken in the other order, are those of its transpose.
            rows, cols = pto.tile_of(tile).shape
            flipped = {
                "rows": cols,
                "cols": rows,
                "valid": (cols, rows),
                "blayout": "row_major",
                "slayout": "col_major",
            }
            tile = retyped(code, tile, **flipped)
        operand = self._new(space, element_of(value.type), shape_of(value.type))
        if pto.tile_of(tile).shape == shape_of(value.type):
            code.emit(pto.TMovOp(tile, operand))
        else:
            code.emit(pto.TExtractOp(tile, code.index(0), code.index(0), operand))
        if pipe:
            pipe.free()
        return operand

    def _operand_of(self, dot: tt.DotOp, value: SSAValue, space: str) -> SSAValue:
        """Products that follow each other share the move of an operand."""
        last = self._last_operands.get(space)
        is_there = last is not None and last[0].parent is dot.parent and last[1] is value
        tile = last[2] if last and is_there else self._operand(value, space)
        self._last_operands[space] = dot, value, tile
        return tile

    def _multiply(self, op: tt.DotOp) -> None:
        code = self.code
        left = self._operand_of(op, op.a, "left")
        right = self._operand_of(op, op.b, "right")
        total = (
            self._new("acc", element_of(op.c.type), shape_of(op.c.type))
            if is_zero(op.c)
            else self._tiles[op.c]
        )

        def start() -> None:
            code.emit(pto.TMatmulOp(left, right, total))

        def add() -> None:
            code.emit(pto.TMatmulAccOp(total, left, right, total))

        starts: Condition = is_zero(op.c)
        if loop := self._started_by_loop.get(op.c):
            starts = code.compare(self.counters[loop], "eq", self.index(loop.lb))
        code.branch(starts, start, add)
        self._tiles[op.result] = total

    def home_for(self, slot: Slot) -> SSAValue:
        """A sum is started by its loop's first product. It is cleared only if there may be none."""
        code = self.code
        start = slot.sources[0]
        loop = slot.channel.op
        if not is_zero(start):
            return self._tiles[start]
        total = self._new("acc", element_of(start.type), shape_of(start.type))
        assert isinstance(loop, scf.ForOp) and slot.argument is not None
        if not isinstance(slot.argument.get_user_of_unique_use(), tt.DotOp):
            self._clear(total)
            return total
        self._started_by_loop[slot.argument] = loop
        if (is_empty := code.compare(self.index(loop.ub), "sle", self.index(loop.lb))) is not False:
            with code.when(is_empty), code.rarely():
                self._clear(total)
        return total

    def _clear(self, total: SSAValue) -> None:
        """Only a product can write to an accumulator."""
        rows, cols = pto.tile_of(total).shape
        factor, depth = (i8, 32) if pto.element_type_of(total.type) == i32 else (f16, 16)
        operands: list[SSAValue] = []
        for space, shape in (("left", (rows, depth)), ("right", (depth, cols))):
            self._zero(zeros := self._new("mat", factor, shape))
            operands.append(self._new(space, factor, shape))
            self.code.emit(pto.TMovOp(zeros, operands[-1]))
        self.code.emit(pto.TMatmulOp(operands[0], operands[1], total))

    def move(self, values: Sequence[SSAValue], homes: Sequence[SSAValue]) -> None:
        """A sum never leaves its accumulator."""

    def settle(self, value: SSAValue, home: SSAValue) -> None:
        self._tiles[value] = home


def lower_send(core: VectorLowering, op: ascend.SendOp) -> None:
    code = core.code
    element = element_of(op.tensor.type)
    tile = core.builder_for(op.tensor).convert(core.planes(op.tensor)[0], element)
    if code.arch == "a5":
        # There the tile goes straight into the cube core's memory, so it must be in fractals already.
        boxed = pto.tile_of(tile)._replace(blayout="col_major", slayout="row_major")
        copy(code, tile, tile := code.value(pto.AllocTileOp(pto.TileBufType(boxed))))
    core.pipes[pto.VECTOR_TO_CUBE].push(tile)


def lower_vector_core(core: VectorLowering, op: ascend.VectorCoreOp) -> None:
    core.scalars[op.number] = core.code.index(core.code.value(pto.GetSubBlockIdxOp()))


def lower_meet(core: VectorLowering, op: ascend.MeetOp) -> None:
    code = core.code
    code.emit(pto.BarrierOp())
    signal = code.emit(pto.SyncSetOp("PIPE_MTE3", _MEETING_SIGNAL))
    signal.ffts_mode = IntegerAttr(_BOTH_VECTOR_CORES, i32)
    for each in (signal, code.emit(pto.SyncWaitOp("PIPE_MTE3", _MEETING_SIGNAL))):
        each.attributes[pto.DEVICE_ONLY_ATTRIBUTE] = UnitAttr()


def lower_receive(core: VectorLowering, op: ascend.ReceiveOp) -> None:
    pipe = core.pipes[pto.CUBE_TO_VECTOR]
    tile = pipe.pop("vec", op.tensor.type)
    if op.tensor.uses:
        (own,) = core.new_planes(op.tensor.type)
        copy(core.code, tile, own)
        core.define(op.tensor, own)
    pipe.free()
