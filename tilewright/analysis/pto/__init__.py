"""What the `pto` passes and the emitter need to know about tiles and views."""
