"""Upgrading gathers, axis by axis, to the strides and intervals that the analyses find in them."""

from dataclasses import replace
from functools import reduce

from xdsl.dialects.builtin import i64
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.accesses import Access, plan_access
from tilewright.analysis.constants import literal
from tilewright.analysis.flow import Slot, is_flow, operations, slots
from tilewright.analysis.forms import Component, Form
from tilewright.analysis.masks import MaskAnalysis
from tilewright.analysis.offsets import OffsetAnalysis
from tilewright.analysis.origins import pointee_size
from tilewright.analysis.polynomial import ZERO
from tilewright.dialects import tt, tts
from tilewright.dialects.shapes import element_of, shape_of, tile_type
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.edits import erase
from tilewright.rewriting.loop_carried import add_slot
from tilewright.transforms.pointers.evaluation import INDEX, Evaluator


def refine_views(root: Operation) -> None:
    """The offset tensors that views no longer need are left behind, for `clean_up` to remove."""
    _Refiner(root).run()


def is_plain_gather(view: tts.ViewOp) -> bool:
    """Whether all that `view` says is in one index and its masks, each of the view's own shape."""
    return (
        len(view.indices) == 1
        and all(shape_of(value.type) == view.shape for value in (*view.indices, *view.masks))
        and all(part == 0 for part in (view.offset, *view.strides, *view.lower))
        and tuple(view.upper) == view.shape
    )


class _Refiner:
    def __init__(self, root: Operation) -> None:
        self._root = root
        self._offsets = OffsetAnalysis(root)
        self._masks = MaskAnalysis(root, self._offsets)
        self._code = Evaluator()
        self._sent: dict[Operation, list[tuple[int, int, Component]]] = {}
        """For each sender: the operand to fill, the operand whose form has the part, and the part."""
        self._reshaped: list[tuple[Operation, tuple[int, ...]]] = []

    def run(self) -> None:
        code = self._code
        for op in operations(self._root):
            if is_flow(op):
                code.move_to(op)
                for slot in slots(op):
                    self._carry_parts(slot)
                for position, whole, part in self._sent.get(op, ()):
                    op.operands[position] = self._part(self._offsets.form(op.operands[whole]), part)
            elif (named := self._offsets.named_starts.get(op)) is not None:
                code.move_to(op)
                code.components[named[0]] = code.scalar(named[1], named[0].type)
            elif type(op) is tts.ViewOp and is_plain_gather(op):
                code.move_to(op)
                mask = tuple(predicate for value in op.masks for predicate in self._masks.mask(value))
                self._replace(op, plan_access(self._offsets.form(op.indices[0]), mask))
        # Last, since forms refer to the results of these accesses.
        for access, shape in self._reshaped:
            _reshape_access(access, shape)

    def _carry_parts(self, slot: Slot) -> None:
        """Carry the parts of a tensor's form that change, so that the tensor itself may go unused."""
        for parts in zip(*(self._offsets.carried_parts(slot, target) for target in slot.targets)):
            added = add_slot(slot.channel, parts[0].type, slot.sources[0])
            self._code.components.update(zip(parts, added.targets))
            for sender, first in slot.channel.senders:
                self._sent.setdefault(sender, []).append((first + added.index, first + slot.index, parts[0]))

    def _part(self, form: Form, component: Component) -> SSAValue:
        code, type = self._code, component.type
        if component.part != "index":
            return code.scalar(
                form.strides[component.part] if isinstance(component.part, int) else form.start, type
            )
        terms = [code.scaled(term, form.shape, element_of(type)) for term in form.terms]
        return reduce(
            code.b.add, [code.b.broadcast(term, shape_of(type)) for term in terms], code.b.constant(0, type)
        )

    def _replace(self, old: tts.ViewOp, access: Access) -> None:
        code = self._code
        base, form = (old.base, access.offsets) if old.base else self._rebased(old, access.offsets)
        shape = form.shape
        lower, upper = self._bounds(access)
        view = tts.ViewOp(
            tile_type(shape, old.element),
            base,
            offset=code.index(form.start),
            strides=[code.index(stride) for stride in form.strides],
            lower=lower,
            upper=upper,
            indices=[code.index_of(term, shape) for term in form.terms],
            masks=[code.placed(term, shape) for term in access.leftovers],
            runs=sorted(form.term_axes - form.irregular_axes),
        )
        code.b.insert(view)
        if shape != old.shape:
            self._reshaped += [(use.operation, shape) for use in old.result.uses]
        old.result.replace_all_uses_with(view.result)
        erase(old)

    def _rebased(self, view: tts.ViewOp, addresses: Form) -> tuple[SSAValue | None, Form]:
        """Byte addresses as a base and offsets in elements, if their scalar part can be that base."""
        type = tt.PointerType(view.element)
        size, steps = pointee_size(type), replace(addresses, start=ZERO)
        if addresses.start.number is not None or any(p.divided(size) is None for p in steps.polynomials()):
            return None, addresses
        base = self._code.b.make(tt.IntToPtrOp, [self._code.scalar(addresses.start, i64)], type)
        return base, steps.mapped(lambda polynomial: polynomial.divided(size) or ZERO)

    def _bounds(self, access: Access) -> tuple[list[SSAValue | int], list[SSAValue | int]]:
        code, b = self._code, self._code.b
        starts: list[list[SSAValue]] = [[] for _ in access.offsets.shape]
        ends: list[list[SSAValue]] = [[] for _ in access.offsets.shape]
        for axis, inequality in access.intervals:
            lane, is_end = code.turning_point(inequality, axis)
            (ends if is_end else starts)[axis].append(lane)
        conditions = [code.first_lane(term.tensor) for term in access.conditions]
        lower, upper = [], []
        for axis, size in enumerate(access.offsets.shape):
            end = code.extreme(arith.MinSIOp, ends[axis], size)
            for condition in conditions if axis == 0 else ():
                end = b.select(condition, end, b.constant(0, INDEX))
            start = code.extreme(arith.MaxSIOp, starts[axis], 0)
            if literal(start) != 0 and literal(end) != size:
                start = b.binary(arith.MinSIOp, start, end)
            lower.append(literal(start))
            upper.append(literal(end))
        return lower, upper


def _reshape_access(access: Operation, shape: tuple[int, ...]) -> None:
    """Make an access fit a view whose axes have been merged."""
    b = TileBuilder(access)
    view, *values = access.operands
    operands = [view, *(b.reshape(value, shape) if shape_of(value.type) else value for value in values)]
    types = [tile_type(shape, element_of(type)) for type in access.result_types]
    merged = b.insert(access.create(operands=operands, result_types=types, properties=access.properties))
    for old, new in zip(access.results, merged.results):
        old.replace_all_uses_with(b.reshape(new, shape_of(old.type)))
    erase(access)
