"""Rewrites within the structured level, which leave only what the cores have a rule for."""
