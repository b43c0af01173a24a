"""The native engine. Only `build` imports xDSL, so that a kernel from a cache runs without it."""
