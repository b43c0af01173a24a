"""What stock Triton gets as `triton.language.extra.cann`."""

from triton.language.extra.cann import extension, libdevice

__all__ = ["extension", "libdevice"]
