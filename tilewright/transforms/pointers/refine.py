"""Upgrading gathers, axis by axis, to the strides and intervals that the analyses find in them."""

from dataclasses import replace

from xdsl.dialects import scf
from xdsl.dialects.builtin import i64
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriterListener

from tilewright.analysis.accesses import Access, plan_access
from tilewright.analysis.affine_form import Component, Form
from tilewright.analysis.constants import literal
from tilewright.analysis.flow import STRUCTURED_OPS, slots
from tilewright.analysis.kinds import Arithmetic
from tilewright.analysis.masks import MaskAnalysis
from tilewright.analysis.offsets import OffsetAnalysis
from tilewright.analysis.origins import pointee_size
from tilewright.analysis.polynomial import ZERO
from tilewright.dialects import tt, tts
from tilewright.dialects.shapes import element_of, shape_of, tile_type
from tilewright.dialects.tts.index_lists import Index
from tilewright.dialects.tts.views import ViewAccessOp
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder, apply_patterns, rewrites
from tilewright.rewriting.edits import pass_on_attributes
from tilewright.rewriting.loop_carried import add_slot
from tilewright.rewriting.patterns import Rewritten
from tilewright.transforms.pointers.evaluation import Evaluator


def refine_views(root: Operation, listener: PatternRewriterListener | None = None) -> None:
    """The offset tensors that views no longer need are left behind, for `clean_up` to remove."""
    forms = _Forms(root)
    patterns = [_carry_parts, _send_parts, _refine_view]
    if forms.offsets.named_starts:
        patterns.append(_name_start)
    apply_patterns(root, *(pattern.given(forms=forms) for pattern in patterns), listener=listener)
    # Last, since forms refer to the results of these accesses.
    if forms.has_merged_axes:
        apply_patterns(root, _fit_merged_view, listener=listener)


def is_plain_gather(view: tts.ViewOp) -> bool:
    """Whether all that `view` says is in one index and its masks, each of the view's own shape."""
    return (
        len(view.indices) == 1
        and all(shape_of(value.type) == view.shape for value in (*view.indices, *view.masks))
        and all(part == 0 for part in (view.offset, *view.strides, *view.lower))
        and tuple(view.upper) == view.shape
    )


class _Forms:
    """The analyses, and the code that evaluates their forms so far. Patterns add to it in program order."""

    def __init__(self, root: Operation) -> None:
        self.offsets = OffsetAnalysis(root)
        self.masks = MaskAnalysis(root, self.offsets)
        self.code = Evaluator()
        self.unsent: dict[Operation, list[tuple[int, int, Component]]] = {}
        """For each sender: the operand to fill, the operand whose form has the part, and the part."""
        self.has_merged_axes = False

    def send_parts(self, b: TileBuilder, sender: Operation) -> None:
        self.code.move_to(b, sender)
        for position, whole, part in self.unsent.pop(sender, ()):
            sender.operands[position] = self.code.part(self.offsets.form(sender.operands[whole]), part)


@rewrites(*STRUCTURED_OPS)
def _carry_parts(b: TileBuilder, op: Operation, forms: _Forms) -> Rewritten:
    """Carry the parts of a tensor's form that change, so that the tensor itself may go unused."""
    old_slots = slots(op)
    for slot in old_slots:
        for parts in zip(*(forms.offsets.carried_parts(slot, target) for target in slot.targets)):
            added = add_slot(slot.channel, parts[0].type, slot.sources[0])
            forms.code.components.update(zip(parts, added.targets))
            for sender, first in slot.channel.senders:
                forms.unsent.setdefault(sender, []).append(
                    (first + added.index, first + slot.index, parts[0])
                )
    if len(slots(op)) == len(old_slots):
        return None
    forms.send_parts(b, op)
    return op


@rewrites(scf.YieldOp, scf.ConditionOp)
def _send_parts(b: TileBuilder, op: Operation, forms: _Forms) -> Rewritten:
    if op not in forms.unsent:
        return None
    forms.send_parts(b, op)
    return op


@rewrites(Arithmetic)
def _name_start(b: TileBuilder, op: Operation, forms: _Forms) -> Rewritten:
    """Work out a start that has to wrap round in its own type."""
    if op not in forms.offsets.named_starts:
        return None
    component, start = forms.offsets.named_starts[op]
    forms.code.move_to(b, op)
    forms.code.components[component] = forms.code.scalar(start, component.type)
    return op


@rewrites(tts.ViewOp)
def _refine_view(b: TileBuilder, op: tts.ViewOp, forms: _Forms) -> Rewritten:
    if not is_plain_gather(op):
        return None
    code = forms.code
    code.move_to(b, op)
    mask = tuple(predicate for value in op.masks for predicate in forms.masks.mask(value))
    access = plan_access(forms.offsets.form(op.indices[0]), mask)
    base, form = (op.base, access.offsets) if op.base else _rebased(code, op, access.offsets)
    lower, upper = _bounds(code, access)
    forms.has_merged_axes |= form.shape != op.shape
    return tts.ViewOp(
        tile_type(form.shape, op.element),
        base,
        offset=code.index(form.start),
        strides=[code.index(stride) for stride in form.strides],
        lower=lower,
        upper=upper,
        indices=[code.index_of(term, form.shape) for term in form.terms],
        masks=[code.placed(term, form.shape) for term in access.leftovers],
        runs=sorted(form.term_axes - form.irregular_axes),
    )


def _rebased(code: Evaluator, view: tts.ViewOp, addresses: Form) -> tuple[SSAValue | None, Form]:
    """Byte addresses as a base and offsets in elements, if their scalar part can be that base."""
    type = tt.PointerType(view.element)
    size = pointee_size(type)
    steps = replace(addresses, start=ZERO)
    if addresses.start.number is not None or any(p.divided(size) is None for p in steps.polynomials()):
        return None, addresses
    base = code.b.make(tt.IntToPtrOp, [code.scalar(addresses.start, i64)], type)
    return base, steps.mapped(lambda polynomial: polynomial.divided(size) or ZERO)


def _bounds(code: Evaluator, access: Access) -> tuple[list[Index], list[Index]]:
    starts: list[list[SSAValue]] = [[] for _ in access.offsets.shape]
    ends: list[list[SSAValue]] = [[] for _ in access.offsets.shape]
    for axis, inequality in access.intervals:
        position, is_end = code.turning_point(inequality, axis)
        (ends if is_end else starts)[axis].append(position)
    conditions = [code.first_element(term.tensor) for term in access.conditions]
    lower = []
    upper = []
    for axis, size in enumerate(access.offsets.shape):
        end = code.extreme(arith.MinSIOp, ends[axis], size)
        for condition in conditions if axis == 0 else ():
            end = code.b.select(condition, end, 0)
        start = code.extreme(arith.MaxSIOp, starts[axis], 0)
        if literal(start) != 0 and literal(end) != size:
            start = code.b.binary(arith.MinSIOp, start, end)
        lower.append(literal(start))
        upper.append(literal(end))
    return lower, upper


@rewrites(ViewAccessOp)
def _fit_merged_view(b: TileBuilder, op: Operation) -> Rewritten:
    """Reshape the tiles of an access whose view has had axes merged."""
    view, *values = op.operands
    assert isinstance(view.type, tts.ViewType)
    shape = shape_of(view.type.tile)
    if all(shape_of(value.type) in ((), shape) for value in (*values, *op.results)):
        return None
    operands = [view, *(b.reshape(value, shape) if shape_of(value.type) else value for value in values)]
    types = [tile_type(shape, element_of(type)) for type in op.result_types]
    merged = b.insert(op.create(operands=operands, result_types=types, properties=op.properties))
    pass_on_attributes(op, merged)
    return [b.reshape(new, shape_of(old.type)) for old, new in zip(op.results, merged.results)]
