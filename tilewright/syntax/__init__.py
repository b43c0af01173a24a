"""Reading and printing IR text, source locations and diagnostics."""
