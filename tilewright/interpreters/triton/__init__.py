"""The reference engine: what `tt` and `tts` mean, in NumPy."""
