"""Passes within the structured level, which leave only what the cores of an Ascend chip have a rule for."""
