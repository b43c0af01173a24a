"""Views of tiles, and the vector instructions, each writing a fresh tile."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

from xdsl.dialects.builtin import bf16, f16, f32, i8, i16, i32, i64
from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.analysis.ascend.layout import Layout, round_up
from tilewright.dialects import pto
from tilewright.dialects.pto import element_type_of, tile_of
from tilewright.dialects.tts.index_lists import Index
from tilewright.dialects.upstream import arith
from tilewright.lowering.pto.pto_builder import PTOBuilder


class Mask(NamedTuple):
    """Booleans as a comparison gives them: a bit for each element."""

    bits: SSAValue
    negated: bool = False

    def __invert__(self) -> "Mask":
        return Mask(self.bits, not self.negated)


class Spread(NamedTuple):
    """A tile of one row that stands for its broadcast: it has a value for each row, or for each column."""

    line: SSAValue
    per: Literal["row", "col"]


# A tile, a scalar, or something cheaper than the tile that it stands for.
Operand = SSAValue | Mask | Spread | int | float


class _Forms(NamedTuple):
    """The instructions for one operation, by the kind of its second operand."""

    tile: Callable[..., pto.Instruction]
    scalar: Callable[..., Operation]
    row: Callable[..., Operation] | None = None
    col: Callable[..., Operation] | None = None
    commutes: bool = False


_BINARY = {
    "add": _Forms(pto.TAddOp, pto.TAddSOp, pto.TRowExpandAddOp, pto.TColExpandAddOp, True),
    "sub": _Forms(pto.TSubOp, pto.TSubSOp, pto.TRowExpandSubOp, pto.TColExpandSubOp),
    "mul": _Forms(pto.TMulOp, pto.TMulSOp, pto.TRowExpandMulOp, pto.TColExpandMulOp, True),
    "div": _Forms(pto.TDivOp, pto.TDivSOp, pto.TRowExpandDivOp, pto.TColExpandDivOp),
    "max": _Forms(pto.TMaxOp, pto.TMaxSOp, pto.TRowExpandMaxOp, pto.TColExpandMaxOp, True),
    "min": _Forms(pto.TMinOp, pto.TMinSOp, pto.TRowExpandMinOp, pto.TColExpandMinOp, True),
    "shl": _Forms(pto.TShlOp, pto.TShlSOp),
    "shr": _Forms(pto.TShrOp, pto.TShrSOp),
}
_ROWS_IN_A_BAND = 16
_BITS_IN_A_COUNT = 5
# The next type on the way from one to another, where no one instruction converts on every chip.
_STOPS: dict[tuple[Attribute, Attribute], Attribute] = {
    (i8, i32): f16,
    (i16, i32): f32,
    (i32, i8): f32,
    (f32, i8): f16,
}


def is_buffer(operand: Operand) -> bool:
    return isinstance(operand, SSAValue) and isinstance(operand.type, pto.TileBufType)


def is_scalar(operand: Operand) -> bool:
    return not (is_buffer(operand) or isinstance(operand, Mask | Spread))


def _element(*operands: Operand) -> Attribute:
    """That of the first operand that has a type. Python's numbers alone are 32 bits wide."""
    for operand in operands:
        if isinstance(operand, Spread | SSAValue):
            return element_type_of((operand.line if isinstance(operand, Spread) else operand).type)
    return f32 if isinstance(operands[0], float) else i32


def retyped(code: PTOBuilder, tile: SSAValue, **fields: Any) -> SSAValue:
    """The bytes of `tile`, seen with other fields of `pto.Tile`."""
    type = pto.TileBufType(tile_of(tile)._replace(**fields))
    return tile if type == tile.type else code.value(pto.TReshapeOp(tile, type))


def reinterpreted(code: PTOBuilder, tile: SSAValue, element: Attribute) -> SSAValue:
    """The rows of `tile`, seen as rows of another type."""
    old = tile_of(tile)
    before = pto.byte_width(old.element)
    after = pto.byte_width(element)
    rows, cols = old.valid
    valid = rows, cols and -(-cols * before // after)
    return retyped(code, tile, element=element, cols=old.cols * before // after, valid=valid)


def trimmed(code: PTOBuilder, tile: SSAValue, rows: Index, cols: Index, **fields: Any) -> SSAValue:
    """`tile` with another valid shape."""
    if isinstance(rows, int) and isinstance(cols, int):
        return retyped(code, tile, valid=(rows, cols), **fields)
    type = pto.TileBufType(tile_of(tile)._replace(valid=(None, None), **fields))
    view = code.value(pto.TReshapeOp(tile, type))
    code.emit(pto.SetValidShapeOp(view, code.index(rows), code.index(cols)))
    return view


def part_of_row(code: PTOBuilder, tile: SSAValue, row: Index, start: Index = 0, length: int = 0) -> SSAValue:
    """A window of `length` columns, or of the whole row. Its valid shape is for the caller to set."""
    shape = 1, length or tile_of(tile).cols
    if shape == tile_of(tile).shape:
        return tile
    return code.value(pto.SubsetOp(tile, [code.index(row), code.index(start)], shape))


def window(code: PTOBuilder, tile: SSAValue, row: int, col: int, shape: tuple[int, int]) -> SSAValue:
    return code.value(pto.SubsetOp(tile, [code.index(row), code.index(col)], shape))


def copy(code: PTOBuilder, source: SSAValue, target: SSAValue) -> None:
    if element_type_of(source.type) == i64:
        source = reinterpreted(code, source, i32)
        target = reinterpreted(code, target, i32)
    code.emit(pto.TMovOp(source, target))


def fill(code: PTOBuilder, tile: SSAValue, scalar: SSAValue) -> None:
    """All of `tile`, with any gaps between its rows."""
    whole = trimmed(code, tile, *tile_of(tile).shape)
    code.emit(pto.TExpandsOp(scalar, reinterpreted(code, whole, scalar.type)))


def emit_in_bands(code: PTOBuilder, kind: Callable[..., pto.Instruction], *operands: SSAValue) -> None:
    """An instruction whose rows are independent, on as many of them at a time as the chip takes."""
    rows = tile_of(operands[-1]).valid[0] or 1
    op = kind(*operands)
    if rows == 1 or not any(op.breaches(code.arch)):
        code.emit(op)
        return
    op.erase()
    # A column of values can be cut only at a block.
    cut = round_up(rows // 2, _ROWS_IN_A_BAND) if rows > _ROWS_IN_A_BAND else rows // 2

    def band(operand: SSAValue, start: int) -> SSAValue:
        if not is_buffer(operand) or (tile := tile_of(operand)).valid[0] != rows:
            return operand
        shape = tile.rows - cut if start else cut, tile.cols
        return window(code, operand, start, 0, shape)

    for start in (0, cut):
        emit_in_bands(code, kind, *(band(operand, start) for operand in operands))


def combine_into(code: PTOBuilder, name: str, tile: SSAValue, other: SSAValue) -> None:
    emit_in_bands(code, _BINARY[name].tile, tile, other, tile)


class VectorBuilder:
    """The vector core, working on tiles of one layout."""

    def __init__(self, code: PTOBuilder, layout: Layout) -> None:
        self.code = code
        self.layout = layout

    def new(self, element: Attribute) -> SSAValue:
        return self.code.value(pto.AllocTileOp(self.layout.type(element)))

    def compute(self, kind: Callable[..., Any], element: Attribute, *inputs: SSAValue) -> SSAValue:
        result = self.new(element)
        emit_in_bands(self.code, kind, *inputs, result)
        return result

    def _scalar(self, operand: Operand, element: Attribute) -> SSAValue:
        assert not isinstance(operand, Mask | Spread)
        return operand if isinstance(operand, SSAValue) else self.code.constant(operand, element)

    def _negated(self, scalar: Operand) -> Operand:
        if isinstance(scalar, int):
            return -scalar
        return self.code.value(arith.SubiOp(self._scalar(0, i32), self._scalar(scalar, i32)))

    def column(self, line: SSAValue) -> SSAValue:
        shape = {"rows": tile_of(line).cols, "cols": 1, "valid": (self.layout.rows, 1)}
        return retyped(self.code, line, blayout="col_major", **shape)

    def tile(self, operand: Operand, element: Attribute | None = None) -> SSAValue:
        """`operand` as a real tile. `element` is the type that a Python number is to have."""
        if isinstance(operand, Mask):
            return self.select(operand, 1, 0)
        if isinstance(operand, Spread):
            if operand.per == "col":
                return self.compute(pto.TColExpandOp, _element(operand), operand.line)
            return self._spread_rows(operand.line)
        scalar = self._scalar(operand, element or _element(operand))
        if is_buffer(scalar):
            return scalar
        result = self.new(scalar.type)
        fill(self.code, result, scalar)
        return result

    def _spread_rows(self, line: SSAValue) -> SSAValue:
        """a3's `trowexpand` takes each row through the scalar unit, so there the bits are added to zeros."""
        element = _element(line)
        if self.code.arch == "a5":
            return self.compute(pto.TRowExpandOp, element, self.column(line))
        bits = i32 if pto.byte_width(element) == i32.size else i16
        column = self.column(reinterpreted(self.code, line, bits))
        return reinterpreted(
            self.code, self.compute(pto.TRowExpandAddOp, bits, self.tile(0, bits), column), element
        )

    def unary(self, kind: Callable[..., Operation], operand: Operand) -> SSAValue:
        return self.compute(kind, _element(operand), self.tile(operand))

    def binary(self, name: str, a: Operand, b: Operand) -> SSAValue:
        forms = _BINARY[name]
        element = _element(a, b)
        if forms.commutes and (is_scalar(a) or is_buffer(b)) and not is_buffer(a):
            a, b = b, a
        if name == "sub" and is_scalar(a) and is_buffer(b):
            return self.add(self.mul(b, -1), a)
        first = self.tile(a, element)
        if is_scalar(b) and (name, element) == ("sub", i32):
            # a3 would negate the scalar as a float.
            return self.add(first, self._negated(b))
        if is_scalar(b):
            return self.compute(forms.scalar, element, first, self._scalar(b, element))
        if name in ("shl", "shr") and self.code.arch == "a3":
            return self._shifted(name, first, self.tile(b))
        if isinstance(b, Spread) and forms.row and forms.col:
            kind, line = (forms.col, b.line) if b.per == "col" else (forms.row, self.column(b.line))
            return self.compute(kind, element, first, line)
        return self.compute(forms.tile, element, first, self.tile(b))

    def _shifted(self, name: str, tile: SSAValue, counts: SSAValue) -> SSAValue:
        """a3 shifts by a tile on the scalar unit, so this shifts by each bit of the counts in turn."""
        for bit in range(_BITS_IN_A_COUNT):
            minus_bit = self.binary("shr", self.binary("shl", counts, 31 - bit), 31)
            tile = self.add(tile, self.mul(self.sub(tile, self.binary(name, tile, 1 << bit)), minus_bit))
        return tile

    def add(self, a: Operand, b: Operand) -> SSAValue:
        return self.binary("add", a, b)

    def sub(self, a: Operand, b: Operand) -> SSAValue:
        return self.binary("sub", a, b)

    def mul(self, a: Operand, b: Operand) -> SSAValue:
        return self.binary("mul", a, b)

    def clamp(self, operand: Operand, low: Operand, high: Operand) -> SSAValue:
        return self.binary("min", self.binary("max", operand, low), high)

    def bitwise(self, kind: Callable[..., Operation], *tiles: SSAValue) -> SSAValue:
        """Every chip has `tand`, `tor` and `tnot` for 16 bits, and the width makes no difference to them."""
        result = self.code.value(pto.AllocTileOp(pto.TileBufType(tile_of(tiles[0]))))
        self.code.emit(kind(*(reinterpreted(self.code, tile, i16) for tile in (*tiles, result))))
        return result

    def compare(self, a: Operand, mode: str, b: Operand) -> Mask:
        """Floats in any mode, and integers for equality."""
        element = _element(a, b)
        rows = self.layout.rows
        size = self.layout.width // 8
        type = pto.TileBufType.of("vec", i8, rows, round_up(size, pto.BLOCK_BYTES), (rows, size))
        first = self.tile(a, element)
        bits = self.code.value(pto.AllocTileOp(type))
        # The vendor's simulator takes a float within 1e-9 of a scalar to be equal to it.
        if is_scalar(b) and (mode != "eq" or element == i32):
            self.code.emit(pto.TCmpSOp(first, self._scalar(b, element), bits, mode))
        else:
            self.code.emit(pto.TCmpOp(first, self.tile(b, element), bits, mode))
        return Mask(bits)

    def at_most(self, a: Operand, b: Operand) -> Mask:
        """For signed integers, which a3 cannot order."""
        if is_buffer(b) and not is_buffer(a):
            return self.compare(self.binary("max", b, a), "eq", b)
        a = self.tile(a)
        return self.compare(self.binary("min", a, b), "eq", a)

    def mask(self, operand: Operand) -> Mask:
        return operand if isinstance(operand, Mask) else ~self.compare(operand, "eq", 0)

    def both(self, a: Mask, b: Mask) -> Mask:
        if a.negated and b.negated:
            return ~Mask(self.bitwise(pto.TOrOp, a.bits, b.bits))
        bits = [self.bitwise(pto.TNotOp, each.bits) if each.negated else each.bits for each in (a, b)]
        return Mask(self.bitwise(pto.TAndOp, *bits))

    def either(self, a: Mask, b: Mask) -> Mask:
        return ~self.both(~a, ~b)

    def select(self, mask: Mask, a: Operand, b: Operand) -> SSAValue:
        element = _element(a, b)
        if mask.negated:
            a, b = b, a
        if element == bf16:
            halves = [reinterpreted(self.code, self.tile(each, bf16), i16) for each in (a, b)]
            return reinterpreted(self.code, self.select(Mask(mask.bits), *halves), bf16)
        first = self.tile(a, element)
        scratch = VectorBuilder(self.code, Layout(1, 16)).new(element)
        if is_scalar(b):
            return self.compute(pto.TSelSOp, element, mask.bits, first, scratch, self._scalar(b, element))
        return self.compute(pto.TSelOp, element, mask.bits, first, self.tile(b), scratch)

    def convert(self, operand: Operand, element: Attribute, rounding: str = "CAST_RINT") -> SSAValue:
        tile = self.tile(operand)
        while (current := _element(tile)) != element:
            target = _STOPS.get((current, element), element)
            # a5 would round an infinity, and all that overflows, to the largest finite number.
            overflows = self.code.arch == "a5" and current == f32 and element in (f16, bf16)
            conversion = partial(pto.TCvtOp, rounding=rounding, saturate=False if overflows else None)
            tile = self.compute(conversion, target, tile)
        return tile

    def bitcast(self, operand: Operand, element: Attribute) -> SSAValue:
        return reinterpreted(self.code, self.tile(operand), element)

    def count(self, start: Index = 0) -> SSAValue:
        """`start` plus each element's place in the tile."""
        whole = VectorBuilder(self.code, Layout(1, self.layout.rows * self.layout.width))
        line = whole.compute(pto.TCIOp, i32, self.code.cast(start, i32))
        return retyped(self.code, line, **self.layout.type(i32).data._asdict())

    def gather(self, source: SSAValue, places: Operand) -> SSAValue:
        """The elements of `source` at `places`, which must all lie within it, padding included."""
        element = _element(source)
        code = self.code
        if element == bf16:
            return reinterpreted(code, self.gather(reinterpreted(code, source, i16), places), bf16)
        if element == i8:
            everything = VectorBuilder(code, Layout(*tile_of(source).shape))
            halves = everything.convert(trimmed(code, source, *everything.layout), f16)
            return self.convert(self.gather(halves, places), i8)
        if element == i64:
            pairs = VectorBuilder(code, Layout(self.layout.rows, 2 * self.layout.width))
            word = pairs.count()
            pair = pairs.binary("shr", word, 1)
            moved = pairs.mul(pairs.sub(pairs.gather(self.tile(places), pair), pair), 2)
            return reinterpreted(
                code, pairs.gather(reinterpreted(code, source, i32), pairs.add(moved, word)), i64
            )
        scratch_type = pto.TileBufType(self.layout.type(element).data._replace(element=i32))
        indices = self.tile(places)
        scratch = code.value(pto.AllocTileOp(scratch_type))
        result = self.new(element)
        code.emit(pto.TGatherOp(source, indices, scratch, result))
        return result
