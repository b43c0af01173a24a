"""Rewrites within one level of IR."""
