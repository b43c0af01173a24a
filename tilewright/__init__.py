"""A Triton compiler in pure Python."""
