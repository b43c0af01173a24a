"""Auto-blockify: one program does the work of several, each in a lane of a new leading axis."""
