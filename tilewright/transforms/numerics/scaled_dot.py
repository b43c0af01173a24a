"""`tt.dot_scaled` as a plain dot of unpacked, scaled `f32` factors."""

from math import nan

from xdsl.dialects.builtin import f32, i32

from tilewright.dialects import tt
from tilewright.dialects.shapes import shape_of
from tilewright.dialects.tt.types import is_float
from tilewright.rewriting import TileBuilder, rewrites
from tilewright.rewriting.patterns import Rewritten
from tilewright.transforms.numerics.encodings import decode
from tilewright.transforms.numerics.expression import Expr, Site, where
from tilewright.transforms.numerics.formats import E2M1, FORMATS, FloatFormat, Specials

_FORMATS = {
    "e4m3": FORMATS["f8E4M3FN"],
    "e5m2": FORMATS["f8E5M2"],
    "bf16": FORMATS["bf16"],
    "fp16": FORMATS["f16"],
    "e2m1": E2M1,
    "e2m3": FloatFormat(2, 3, 1, Specials.NONE),
    "e3m2": FloatFormat(3, 2, 3, Specials.NONE),
}


def _repeat(x: Expr, axis: int, count: int) -> Expr:
    """Each element `count` times in a row, along `axis`."""
    builder = x.site.builder
    shape = shape_of(x.value.type)
    before = shape[:axis]
    size = shape[axis]
    after = shape[axis + 1 :]
    spread = builder.broadcast(builder.expand_dims(x.value, axis + 1), (*before, size, count, *after))
    return Expr(builder.reshape(spread, (*before, size * count, *after)), x.site)


def _unpack_nibbles(x: Expr, axis: int) -> Expr:
    """The low half of a byte comes first."""
    builder = x.site.builder
    doubled = _repeat(x, axis, 2)
    shape = shape_of(doubled.value.type)
    shifts = (Expr(builder.arange(shape[axis]), x.site) & 1) << 2
    along_axis = builder.reshape(shifts.value, tuple(n if d == axis else 1 for d, n in enumerate(shape)))
    return doubled >> Expr(builder.broadcast(along_axis, shape), x.site) & 15


def _numbers(x: Expr, element_format: str, packed_axis: int) -> Expr:
    if is_float(x.element):
        return x.to(f32)
    bits = x.to(i32, signed=False)
    if element_format in ("e2m3", "e3m2"):
        bits &= 63
    return decode(
        _unpack_nibbles(bits, packed_axis) if element_format == "e2m1" else bits, _FORMATS[element_format]
    )


def _factors(scale: Expr) -> Expr:
    """An integer scale is a biased exponent."""
    if is_float(scale.element):
        return scale.to(f32)
    exponent = scale.to(i32, signed=False)
    return where(exponent.equals(255), nan, where(exponent.equals(0), 2.0**-127, (exponent << 23).as_float()))


def _scaled(numbers: Expr, factors: Expr, k_axis: int) -> Expr:
    count = shape_of(numbers.value.type)[k_axis] // shape_of(factors.value.type)[k_axis]
    return numbers * _repeat(factors, k_axis, count)


@rewrites(tt.DotScaledOp)
def expand_scaled_dot(builder: TileBuilder, op: tt.DotScaledOp) -> Rewritten:
    site = Site(builder)
    *batch, rows, columns = range(len(shape_of(op.a.type)))
    a = _numbers(Expr(op.a, site), op.formats[0], columns if op.packs_along_k[0] else rows)
    b = _numbers(Expr(op.b, site), op.formats[1], rows if op.packs_along_k[1] else columns)
    if op.a_scale is not None:
        a = _scaled(a, _factors(Expr(op.a_scale, site)), columns)
    if op.b_scale is not None:
        # Both scales have K last.
        factors = builder.transpose(_factors(Expr(op.b_scale, site)).value, (*batch, columns, rows))
        b = _scaled(b, Expr(factors, site), rows)
    return tt.DotOp(a.value, b.value, op.c)
