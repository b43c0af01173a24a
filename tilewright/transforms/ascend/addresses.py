"""Addresses as numbers, and casts that change a pointer's element size. PTO has an op for neither.

So the host passes more arguments: the address of a pointer argument as a number, and the same place as a
pointer of another type. Any address is then an offset from one of those pointers.
"""

from dataclasses import dataclass
from functools import partial, reduce

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, i64
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.analysis.ascend.accesses import ACCESSES
from tilewright.analysis.ascend.kernels import kernel_of
from tilewright.analysis.flow import contributors, operations, slots_by_target
from tilewright.analysis.origins import is_pointer, pointee_of, pointee_size
from tilewright.analysis.views import view_of
from tilewright.dialects import ascend, tt, tts
from tilewright.dialects.shapes import element_of, shape_of
from tilewright.dialects.tts.index_lists import INDEX
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.edits import replace_op
from tilewright.rewriting.loop_carried import add_slot, feed
from tilewright.syntax.diagnostics import error_at
from tilewright.transforms.ascend.building import append_argument, changed_access, changed_view, positions


def _resizes(op: Operation) -> bool:
    is_cast = isinstance(op, tt.BitcastOp) and is_pointer(op.results[0].type)
    return is_cast and pointee_size(op.operands[0].type) != pointee_size(op.results[0].type)


def _is_loaded_word(value: SSAValue) -> bool:
    """Whether `value` may be an address that was stored earlier."""
    return isinstance(value.owner, ACCESSES) and element_of(value.type) == i64


def _element_addresses(b: TileBuilder, view: tts.ViewOp) -> SSAValue:
    def spread(value: SSAValue) -> SSAValue:
        return b.broadcast(b.cast(value, i64), view.shape)

    steps = (
        b.mul(spread(positions(b, view.shape, axis)), spread(b.index(stride)))
        for axis, stride in enumerate(view.strides)
        if stride != 0
    )
    return reduce(b.add, [*map(spread, view.indices), *steps], spread(b.index(view.offset)))


class _Addresses:
    def __init__(self, kernel: tt.FuncOp) -> None:
        self._kernel = kernel
        self._slots = slots_by_target(operations(kernel))
        self._known: dict[SSAValue, SSAValue] = {}
        self.added: dict[tuple[BlockArgument, Attribute], SSAValue] = {}

    def _argument(self, source: BlockArgument, type: Attribute, suffix: str) -> SSAValue:
        if (source, type) not in self.added:
            name = f"{source.name_hint or 'pointer'}_{suffix}"
            self.added[source, type] = append_argument(self._kernel, type, name)
        return self.added[source, type]

    def take_from_host(self) -> None:
        for op in operations(self._kernel):
            if isinstance(op, tt.PtrToIntOp):
                replace_op(op, self._address(op.operands[0]))
            elif _resizes(op):
                address = self._address(op.operands[0])
                replace_op(op, TileBuilder(op).make(tt.IntToPtrOp, [address], op.results[0].type))

    def _address(self, pointer: SSAValue) -> SSAValue:
        if pointer in self._known:
            return self._known[pointer]
        if slot := self._slots.get(pointer):
            carried = add_slot(slot.channel, i64, slot.sources[0])
            self._known.update(zip(slot.targets, carried.targets))
            feed(carried, list(map(self._address, slot.sources)))
        elif isinstance(pointer, BlockArgument):
            self._known[pointer] = self._argument(pointer, i64, "address")
        else:
            assert isinstance(pointer.owner, Operation)
            self._known[pointer] = self._computed_address(TileBuilder(pointer.owner), pointer.owner)
        return self._known[pointer]

    def _computed_address(self, b: TileBuilder, op: Operation) -> SSAValue:
        first, *rest = op.operands
        match op:
            case tt.IntToPtrOp():
                return first
            case tt.BitcastOp():
                return self._address(first)
            case tt.AddPtrOp():
                return b.add(self._address(first), b.mul(b.cast(rest[0], i64), pointee_size(first.type)))
            case arith.SelectOp():
                return b.select(first, *map(self._address, rest))
        raise error_at(op, "gives a pointer whose address an Ascend core cannot know")

    def make_pointers(self) -> None:
        taken = {address: source for (source, _), address in self.added.items()}
        for op in operations(self._kernel):
            if isinstance(op, tt.IntToPtrOp):
                inputs = op.operands
                rewrite = self._pointer
            elif isinstance(op, ACCESSES) and view_of(op).base is None:
                inputs = view_of(op).operands
                rewrite = self._access
            else:
                continue
            parts = contributors(self._kernel, inputs)
            may_be_any = any(map(_is_loaded_word, parts))
            sources = [source for address, source in taken.items() if may_be_any or address in parts]
            if not sources:
                raise error_at(op, "uses an address that comes from no pointer argument, which PTO cannot")
            replace_op(op, *rewrite(TileBuilder(op), op, sources))

    def _anchors(
        self, b: TileBuilder, address: SSAValue, element: Attribute, sources: list[BlockArgument]
    ) -> tuple[SSAValue, list[tuple[SSAValue, SSAValue]]]:
        """The offset in elements of each address from the nearest of `sources` below it.

        With it come those pointers, each with the elements that are its own. The chip would take any of them,
        but this one lets the engine check the access against the right array.
        """
        type = tt.PointerType(element)
        size = pointee_size(type)
        shape = shape_of(address.type)
        starts = [b.binary(arith.AndIOp, self.added[source, i64], -size) for source in sources]
        nearest = b.splat(reduce(partial(b.binary, arith.MinSIOp), starts), shape)
        number = b.constant(0, nearest.type)
        for place, start in enumerate(b.splat(start, shape) for start in starts if len(starts) > 1):
            is_nearer = b.binary(
                arith.OrIOp,
                b.compare("eq", start, nearest),
                b.binary(arith.AndIOp, b.compare("sgt", start, nearest), b.compare("sle", start, address)),
            )
            nearest = b.select(is_nearer, start, nearest)
            number = b.select(is_nearer, place, number)
        return b.binary(arith.ShRSIOp, b.sub(address, nearest), size.bit_length() - 1), [
            (
                self._argument(source, type, f"as_{'pointers' if is_pointer(element) else element}"),
                b.compare("eq", number, place),
            )
            for place, source in enumerate(sources)
        ]

    def _pointer(self, b: TileBuilder, op: Operation, sources: list[BlockArgument]) -> list[SSAValue]:
        type = op.results[0].type
        offset, ((base, _), *others) = self._anchors(b, op.operands[0], pointee_of(type), sources)
        for pointer, is_own in others:
            base = b.select(is_own, pointer, base)
        return [b.make(tt.AddPtrOp, [base, offset], type)]

    def _access(self, b: TileBuilder, op: Operation, sources: list[BlockArgument]) -> list[SSAValue]:
        """One access for each pointer, with the elements that are its own."""
        view = view_of(op)
        offsets, anchors = self._anchors(b, _element_addresses(b, view), view.element, sources)
        place = {"offset": 0, "indices": [offsets]} if view.shape else {"offset": b.cast(offsets, INDEX)}
        results: list[SSAValue] = []
        for base, is_own in anchors:
            masks = [*view.masks, *[is_own] * (len(anchors) > 1)]
            own = changed_view(b, view, view.shape, base=base, strides=None, masks=masks, runs=(), **place)
            given = changed_access(b, op, own, op.operands[1:]).results
            results = [b.select(is_own, *pair) for pair in zip(given, results)] or list(given)
        return results


@dataclass(frozen=True)
class RemoveAddressesPass(ModulePass):
    """Take addresses as numbers, and pointers of other element sizes, from further arguments.

    ```mlir
    tt.func public @k(%x: !tt.ptr<f32>) {
      %address = tt.ptr_to_int %x : !tt.ptr<f32> -> i64
    // becomes, with `ascend.derived_arguments = {sources = array<i64: 0>}` on the module
    tt.func public @k(%x: !tt.ptr<f32>, %x_address: i64) {
    ```
    """

    name = "ascend-remove-addresses"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        addresses = _Addresses(kernel_of(op))
        addresses.take_from_host()
        addresses.make_pointers()
        if sources := tuple(source.index for source, _ in addresses.added):
            ascend.record(op, ascend.DERIVED_ARGUMENTS, ascend.DerivedArguments(sources))
