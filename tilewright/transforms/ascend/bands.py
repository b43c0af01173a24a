"""Computing a band of a tensor's rows beside the whole, from the bands of what it is made of."""

from collections.abc import Container

from xdsl.dialects import tensor
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.flow import Slot, slot_of
from tilewright.dialects import ascend
from tilewright.dialects.shapes import element_of, tile_type
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.loop_carried import add_slot, feed
from tilewright.transforms.ascend.building import sliced
from tilewright.transforms.ascend.pieces import (
    NoSuchPiece,
    Pieces,
    Recipe,
    Window,
    sizes_of,
    starts_of,
    whole,
)


class Bands(Pieces):
    """Each piece is computed where its tensor is, so no load passes a store, and loops carry the pieces too.

    The `unwanted` values are those that the pieces are to replace: none of them is used.
    """

    def __init__(self, b: TileBuilder, unwanted: Container[SSAValue]) -> None:
        super().__init__(b, unwanted.__contains__)

    def attempt(self, access: Operation, window: Window) -> Operation | None:
        """`access` for the elements in `window`, if those can be had."""
        count = len(self.known)
        try:
            return self.access(access, window)
        except NoSuchPiece:
            while len(self.known) > count:
                self.known.popitem()
            return None

    def _builder_for(self, op: Operation) -> TileBuilder:
        return TileBuilder(op)

    def _one(self, value: SSAValue, window: Window) -> Recipe:
        if (value, window) not in self.known:
            self.known[value, window] = yield from self._made(value, window)
        return self.known[value, window]

    def _made(self, value: SSAValue, window: Window) -> Recipe:
        op = value.owner
        is_unwanted = self._is_unavailable(value)
        if window == whole(value) and not is_unwanted:
            return value
        if slot := slot_of(value):
            yield from self._carry(slot, window)
            return self.known[value, window]
        # The window of a slice's source would be worked out only where the slice is.
        if not isinstance(op, Operation) or isinstance(
            op, ascend.ReceiveOp | tensor.ExtractSliceOp | tensor.ExtractOp
        ):
            if is_unwanted or not isinstance(op, Operation):
                raise NoSuchPiece
            return sliced(TileBuilder(op).after(op), value, starts_of(window), sizes_of(window))
        return (yield from self._compute(value, window))

    def _carry(self, slot: Slot, window: Window) -> Recipe:
        type = tile_type(sizes_of(window), element_of(slot.sources[0].type))
        placeholder = TileBuilder(slot.channel.op).make(ascend.ElsewhereOp, [], type)
        added = add_slot(slot.channel, type, placeholder)
        self.known.update({(old, window): new for old, new in zip(slot.targets, added.targets)})
        sources = []
        for source in slot.sources:
            sources.append((yield source, window))
        feed(added, sources)
        return placeholder
