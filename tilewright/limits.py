"""Sizes past which input is refused. `docs/limits.md` gives the reasons."""

MAX_FILE_BYTES = 32 << 20
MAX_NESTING = 64
MAX_INLINED_OPS = 1 << 18
MAX_TILE_ELEMENTS = 1 << 22
MAX_TILE_RANK = 24
MAX_INTEGER_BITS = 64
MAX_GRID_AXIS = (1 << 31) - 1
MAX_PROGRAMS = 1 << 40
MAX_ARENA_BYTES = 1 << 31
