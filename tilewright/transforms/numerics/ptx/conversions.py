"""PTX's `cvt`."""

from xdsl.dialects.builtin import f32, f64, i32
from xdsl.ir import Attribute

from tilewright.dialects.shapes import bit_width
from tilewright.dialects.tt.types import is_float
from tilewright.transforms.numerics import directed, encodings, exact
from tilewright.transforms.numerics.expression import Expr, at_least, clamp, where
from tilewright.transforms.numerics.formats import E2M1, FORMATS, format_of, is_narrow
from tilewright.transforms.numerics.ptx.floats import flushed, limited
from tilewright.transforms.numerics.ptx.registers import TYPES, Type, packed
from tilewright.transforms.numerics.ptx.step import Rules, Step

RULES = Rules()

_PAIRS_OF_SMALL_FLOATS = {"e4m3x2": FORMATS["f8E4M3FN"], "e5m2x2": FORMATS["f8E5M2"], "e2m1x2": E2M1}
_TF32_DROPPED_BITS = 13


@RULES.rule("cvt", " ".join(TYPES.keys() - {"pred", "tf32", "u16x2", "s16x2"}), type_count=2)
def _convert(step: Step) -> None:
    target = step.types[0]
    values = _values(step)
    if target.name in _PAIRS_OF_SMALL_FLOATS:
        step.write(_to_small_floats(step, target, values))
    elif target.name == "tf32":
        step.write(_to_tf32(step, values[0]))
    elif is_float(target.element):
        step.write(packed([_to_float(step, target.element, x) for x in values]))
    else:
        step.write(packed([_to_integer(step, target, x) for x in values]))


def _values(step: Step) -> list[Expr]:
    """What is converted, lowest part first. Narrow floats become `f32`."""
    target, source = step.types
    if small := _PAIRS_OF_SMALL_FLOATS.get(source.name):
        bits = step.sources(source)[0].to(i32, signed=False)
        width = source.width // 2
        return [encodings.decode(part, small) for part in (bits & (1 << width) - 1, bits >> width)]
    if target.name.endswith("x2") and source.parts == 1:
        values = step.sources(source, source)[::-1]
    else:
        values = [x for (x,) in step.parts(1)]
    if source.element == f32:
        return [flushed(step, x) for x in values]
    return [x.to(f32) if is_narrow(x.element) else x for x in values]


def _to_integer(step: Step, target: Type, x: Expr) -> Expr:
    saturates = step.take("sat")
    if is_float(x.element):
        whole = directed.to_whole(x, step.rounding("i") or "rz")
        return exact.gpu_integer(whole, target.element, signed=target.signed)
    signed = step.type.signed
    if saturates:
        least, bound = exact.integer_range(target.element, signed=target.signed)
        source_least, source_bound = exact.integer_range(x.element, signed=signed)
        if least > source_least:
            x = at_least(x, least)
        if bound < source_bound:
            x = where(x.compare("slt" if signed else "ult", bound), x, bound - 1)
    return x.to(target.element, signed=signed)


def _to_float(step: Step, element: Attribute, x: Expr) -> Expr:
    rounding = step.rounding() or "rn"
    if not is_float(x.element):
        x = _from_integer(x, element, rounding, step.type.signed)
    elif direction := step.rounding("i"):
        x = directed.to_whole(x, direction)
    x = limited(step, x)
    if step.take("satfinite") and is_narrow(element):
        x = clamp(x, -format_of(element).largest, format_of(element).largest)
    is_exact = bit_width(element) >= x.width
    result = x.to(element) if is_exact or rounding == "rn" else directed.narrow(x, element, rounding)
    return flushed(step, result) if element == f32 else result


def _from_integer(x: Expr, element: Attribute, rounding: str, signed: bool) -> Expr:
    if rounding == "rn":
        return x.to(element, signed=signed)
    # Rounding twice in one direction is the same as rounding once.
    return directed.from_integer(x, f64 if element == f64 else f32, rounding, signed=signed)


def _to_small_floats(step: Step, target: Type, values: list[Expr]) -> Expr:
    small = _PAIRS_OF_SMALL_FLOATS[target.name]
    if not (step.take("rn") and step.take("satfinite") and all(x.element == f32 for x in values)):
        raise step.refusal()
    codes = []
    for x in values:
        finite = clamp(limited(step, x), -small.largest, small.largest)
        codes.append(
            where(x.is_nan(), small.sign_bit - 1, encodings.encode(finite, small, toward_zero=False))
        )
    return (codes[0] | codes[1] << target.width // 2).to(target.element)


def _to_tf32(step: Step, x: Expr) -> Expr:
    rounding = step.take("rna", "rn", "rz")
    if x.element != f32 or not rounding:
        raise step.refusal()
    bits = limited(step, x).bits()
    half = 1 << _TF32_DROPPED_BITS - 1
    if rounding != "rz":
        bits += half if rounding == "rna" else (bits >> _TF32_DROPPED_BITS & 1) + (half - 1)
    return where(x.is_nan(), 0x7FFFFFFF, bits) & -2 * half
