"""Tilewright's dialects, and the upstream ops that xDSL lacks."""
