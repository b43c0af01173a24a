"""Pointers, views and tiles in C++."""

from collections.abc import Iterable, Sequence
from math import prod

from xdsl.dialects import memref
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.pto.views import mixed_indices, static_view
from tilewright.dialects import pto
from tilewright.lowering.ascend_c.spelling import element_type, template
from tilewright.lowering.ascend_c.writer import View, Writer, write
from tilewright.syntax.diagnostics import error_at

_VALID_SIZES = ("GetValidRow()", "GetValidCol()")


def _number(text: str) -> int | None:
    return int(text) if text.removeprefix("-").isdigit() else None


def _product(left: str, right: str) -> str:
    numbers = _number(left), _number(right)
    if 0 in numbers or None not in numbers:
        return str((numbers[0] or 0) * (numbers[1] or 0))
    return left if right == "1" else right if left == "1" else f"{left} * {right}"


def _offset(base: str, indices: Iterable[str], strides: Iterable[str]) -> str:
    return " + ".join([base, *(term for term in map(_product, indices, strides) if term != "0")])


def _texts(out: Writer, entries: Iterable[int | SSAValue]) -> list[str]:
    return [str(entry) if isinstance(entry, int) else out.texts[entry] for entry in entries]


def _define_view(
    out: Writer, value: SSAValue, address: str, shape: Sequence[str], strides: Sequence[str]
) -> None:
    if address.isidentifier():
        out.texts[value] = address
    else:
        out.define(value, address)
    out.views[value] = View(out.texts[value], shape, strides)


@write.register
def _add_pointer(op: pto.AddPtrOp, out: Writer) -> None:
    total = f"{out.texts[op.ptr]} + {out.texts[op.offset]}"
    out.define(op.result, total)
    if out.trace_pointers:
        out.line(f"/* ADDPTR_TRACE: {out.texts[op.result]} = {total} */")


@write.register
def _make_view(op: pto.MakeTensorViewOp, out: Writer) -> None:
    _define_view(out, op.result, out.texts[op.ptr], _texts(out, op.shape), _texts(out, op.strides))


@write.register
def _partition(op: pto.PartitionViewOp, out: Writer) -> None:
    pointer, _, strides = out.views[op.source]
    _define_view(
        out, op.result, _offset(pointer, _texts(out, op.offsets), strides), _texts(out, op.sizes), strides
    )


@write.register
def _memref_view(op: memref.ReinterpretCastOp | memref.SubviewOp, out: Writer) -> None:
    if op.source not in out.views:
        raise error_at(op, "is supported in global memory only: take a window of a tile with pto.subset")
    source = out.views[op.source]
    offsets = _texts(out, mixed_indices(op.static_offsets, op.offsets))
    sizes = _texts(out, mixed_indices(op.static_sizes, op.sizes))
    strides = _texts(out, mixed_indices(op.static_strides, op.strides))
    if isinstance(op, memref.ReinterpretCastOp):
        _define_view(out, op.result, _offset(source.pointer, offsets, ["1"]), sizes, strides)
        return
    if len(sizes) != len(pto.view_shape(op.result.type)):
        raise error_at(op, "cannot drop axes in PTO")
    steps = [
        out.temporary("int64_t", "stride", step) if "*" in step else step
        for step in map(_product, strides, source.strides)
    ]
    _define_view(out, op.result, _offset(source.pointer, offsets, source.strides), sizes, steps)


@write.register
def _memref_cast(op: memref.CastOp, out: Writer) -> None:
    out.alias(op.dest, op.source)


@write.register(memref.DeallocOp)
def _deallocate(op: Operation, out: Writer) -> None:
    """Memory planning has already ended the buffer's life at its last use."""


@write.register
def _view_size(op: pto.GetTensorViewDimOp, out: Writer) -> None:
    *others, last = out.views[op.tensor_view].shape
    if (axis := pto.constant_of(op.dim_index)) is None:
        index = out.texts[op.dim_index]
        out.define(op.result, "".join(f"{index} == {n} ? {size} : " for n, size in enumerate(others)) + last)
    elif 0 <= axis <= len(others):
        out.define(op.result, [*others, last][axis])
    else:
        raise error_at(op, f"asks for axis {axis} of a view that has {len(others) + 1}")


def global_tensor(out: Writer, op: Operation, value: SSAValue, moved: SSAValue | None = None) -> str:
    """Declare the object through which an instruction reaches a view. It has five axes."""
    pointer, shape, strides = out.views[value]
    if len(shape) > 5:
        raise error_at(op, f"has a view of {len(shape)} dimensions, and the hardware has five")
    if len(shape) < 2:
        shape, strides = ["1", *(shape or ["1"])], [*(shape or ["1"]), *(strides or ["1"])]
    shape = ["1"] * (5 - len(shape)) + list(shape)
    strides = ["1"] * (5 - len(strides)) + list(strides)
    if moved and shape[:3] == ["1"] * 3:
        # The headers want the view to be exactly as large as the valid part of the tile.
        sizes = [_number(size) for size in shape[3:]]
        valid = pto.tile_of(moved).valid
        if None in (*sizes, *valid) or prod(filter(None, sizes)) != prod(filter(None, valid)):
            for axis in (0, 1):
                if valid[axis] is not None or sizes[axis] is not None:
                    shape[3 + axis] = str(valid[axis] or f"{out.texts[moved]}.{_VALID_SIZES[axis]}")
    layout = pto.stated_layout(op) or static_view(value, out.origins).layout
    # The headers write -1 for "given at run time", so a negative stride is given then too.
    static = [[text if text.isdigit() else "-1" for text in texts] for texts in (shape, strides)]
    type = template(
        "GlobalTensor",
        [
            element_type(value.type),
            template("pto::Shape", static[0]),
            template("pto::Stride", static[1]),
            f"pto::Layout::{(layout or 'nd').upper()}",
        ],
        ["pto::Layout::ND"],
    )
    given = [f"{{{', '.join(texts)}}}" for texts in (shape, strides)][
        : 2 if "-1" in static[1] else "-1" in static[0]
    ]
    name = out.names.fresh(f"{value.name_hint or pointer}_gm")
    alias = out.aliased(type, f"Global{str(pto.element_type_of(value.type)).upper()}")
    out.call(f"{alias} {name}", pointer, *given)
    return name


def _declare_tile(out: Writer, name: str, tile: pto.Tile, valid: Sequence[str]) -> None:
    """`valid` has both sizes, of which those that the type leaves open are used."""
    given = ", ".join(size for size, known in zip(valid, tile.valid) if known is None)
    out.line(f"{out.tile_type(tile)} {name}{given and f'({given})'};")


def declare_alias(
    out: Writer,
    name: str,
    tile: pto.Tile,
    valid: Sequence[str],
    source: SSAValue,
    indices: Sequence[str] = (),
    strides: Sequence[str] = (),
) -> None:
    """Declare a tile that lies within `source`."""
    _declare_tile(out, name, tile, valid)
    start = _offset(f"{out.texts[source]}.data()", indices, strides)
    assign = out.statement("TASSIGN", name, f"reinterpret_cast<uint64_t>({start})")
    users = (use.operation for root in out.origins.roots(source) for use in root.uses)
    if any(isinstance(user, pto.TPopOp) for user in users):
        # The simulator pops into host memory, which its TASSIGN takes for an offset.
        out.by_build(f"{name}.data() = reinterpret_cast<{element_type(tile.element)}*>({start});", assign)
    else:
        out.line(assign)


def valid_sizes(out: Writer, value: SSAValue) -> list[str]:
    valid = pto.tile_of(value).valid
    return [
        f"{out.texts[value]}.{getter}" if size is None else str(size)
        for size, getter in zip(valid, _VALID_SIZES)
    ]


@write.register
def _place_tile(op: pto.AllocTileOp | pto.PointerCastOp | pto.BindTileOp, out: Writer) -> None:
    name = out.name(op.result, "tile")
    tile = out.tile(op.result)
    valid = [out.texts[size] if size else "" for size in (op.valid_row, op.valid_col)]
    if isinstance(op, pto.BindTileOp):
        declare_alias(out, name, tile, valid, op.source)
    elif op.addr is None:
        raise error_at(op, "has no address yet: run pto-plan-memory first")
    else:
        _declare_tile(out, name, tile, valid)
        out.call("TASSIGN", name, op.addr)


@write.register
def _declare(op: pto.DeclarationOp, out: Writer) -> None:
    tile = out.tile(op.result)
    _declare_tile(out, out.name(op.result, "tile"), tile, _texts(out, tile.shape))


@write.register
def _subset(op: pto.SubsetOp, out: Writer) -> None:
    parent = out.tile(op.source)
    offsets = _texts(out, op.offsets)
    sizes = zip(
        pto.tile_of(op.result).shape, pto.tile_of(op.source).shape, valid_sizes(out, op.source), offsets
    )
    valid = []
    for (size, whole, period, offset), known in zip(sizes, pto.tile_of(op.result).valid):
        if known is None and period != str(whole):
            left = out.temporary("int64_t", "left", f"{period} - {offset} % {period}")
            valid.append(f"{left} < {size} ? {left} : {size}")
        else:
            valid.append(str(size))
    strides = [str(stride // side) for stride, side in zip(parent.box_strides, parent.box)]
    declare_alias(out, out.name(op.result, "window"), out.tile(op.result), valid, op.source, offsets, strides)


@write.register
def _reinterpret(op: pto.ReinterpretOp, out: Writer) -> None:
    old = pto.tile_of(op.source)
    new = pto.tile_of(op.result)
    keeps_strides = isinstance(op, pto.BitcastOp) and old.size == new.size
    if out.tile(op.source) != old and not keeps_strides:
        raise error_at(op, "cannot reinterpret a window whose rows are not consecutive")
    valid = valid_sizes(out, op.source)
    if new.shape != old.shape:
        valid = valid[::-1] if new.shape == old.shape[::-1] else _texts(out, new.shape)
    declare_alias(out, out.name(op.result, "tile"), out.tile(op.result), valid, op.source)


@write.register
def _assign(op: pto.TAssignOp, out: Writer) -> None:
    out.call("TASSIGN", op.tile, op.addr)
    out.alias(op.result, op.tile)


@write.register
def _set_valid_shape(op: pto.SetValidShapeOp, out: Writer) -> None:
    out.call(f"{out.texts[op.source]}.SetValidShape", op.valid_row, op.valid_col)
