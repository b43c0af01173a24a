"""Printing the `cpu` level as LLVM IR. It selects instructions, and decides nothing else."""
