"""Auto-blockify: one program does the work of several, each at its own place on a new leading axis."""
