"""Rewrites of arithmetic that all targets share. A pipeline runs those that it needs, in this order."""

from tilewright.transforms.numerics.expand_conversions import ExpandConversionsPass
from tilewright.transforms.numerics.expand_libdevice import ExpandLibdevicePass
from tilewright.transforms.numerics.expand_math import ExpandMathPass
from tilewright.transforms.numerics.safe_integers import SafeIntegersPass
from tilewright.transforms.numerics.widen_narrow_floats import WidenNarrowFloatsPass

__all__ = [  # noqa: RUF022
    "ExpandLibdevicePass",
    "SafeIntegersPass",
    "WidenNarrowFloatsPass",
    "ExpandConversionsPass",
    "ExpandMathPass",
]
