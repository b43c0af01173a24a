"""`tilewright profile` for the native engine: times are measured, and their causes are read from the IR."""
