"""The rewrite kit: xDSL patterns from plain functions, and their builder. See `docs/rewriting.md`."""

from tilewright.rewriting.builder import TileBuilder
from tilewright.rewriting.driver import apply_patterns
from tilewright.rewriting.patterns import PatternSet, rewrites

__all__ = ["PatternSet", "TileBuilder", "apply_patterns", "rewrites"]
