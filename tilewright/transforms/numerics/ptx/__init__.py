"""Inline PTX that only computes, as `arith` and `math`."""
