"""The bit layouts of float types."""

from enum import Enum, auto
from typing import NamedTuple

from xdsl.ir import Attribute

from tilewright.dialects.shapes import element_of


class Specials(Enum):
    """Which bit patterns are not finite numbers."""

    IEEE = auto()
    """The largest exponent holds the infinities and NaNs."""
    NAN_ALL_ONES = auto()
    NAN_MINUS_ZERO = auto()
    NONE = auto()


class FloatFormat(NamedTuple):
    exponent_bits: int
    fraction_bits: int
    bias: int
    specials: Specials = Specials.IEEE

    @property
    def sign_bit(self) -> int:
        return 1 << self.exponent_bits + self.fraction_bits

    @property
    def epsilon(self) -> float:
        return 2.0**-self.fraction_bits

    @property
    def smallest_normal(self) -> float:
        return 2.0 ** (1 - self.bias)

    @property
    def largest_bits(self) -> int:
        """Of the largest finite number."""
        reserved = {Specials.IEEE: 1 << self.fraction_bits, Specials.NAN_ALL_ONES: 1}
        return self.sign_bit - 1 - reserved.get(self.specials, 0)

    @property
    def largest(self) -> float:
        exponent, fraction = divmod(self.largest_bits, 1 << self.fraction_bits)
        return (1 + fraction * self.epsilon) * 2.0 ** (exponent - self.bias)

    @property
    def nan_bits(self) -> int:
        quiet = 1 << self.fraction_bits - 1 if self.specials is Specials.IEEE else 0
        return self.largest_bits + 1 | quiet


FORMATS = {
    "f64": FloatFormat(11, 52, 1023),
    "f32": FloatFormat(8, 23, 127),
    "bf16": FloatFormat(8, 7, 127),
    "f16": FloatFormat(5, 10, 15),
    "f8E5M2": FloatFormat(5, 2, 15),
    "f8E4M3FN": FloatFormat(4, 3, 7, Specials.NAN_ALL_ONES),
    "f8E5M2FNUZ": FloatFormat(5, 2, 16, Specials.NAN_MINUS_ZERO),
    "f8E4M3FNUZ": FloatFormat(4, 3, 8, Specials.NAN_MINUS_ZERO),
    "f8E4M3B11FNUZ": FloatFormat(4, 3, 11, Specials.NAN_MINUS_ZERO),
}
E2M1 = FloatFormat(2, 1, 1, Specials.NONE)
_NARROW = FORMATS.keys() - {"f64", "f32"}


def format_of(element: Attribute) -> FloatFormat:
    return FORMATS[element.name]


def is_narrow(value_type: Attribute) -> bool:
    """Whether it holds floats of fewer than 32 bits."""
    return element_of(value_type).name in _NARROW
