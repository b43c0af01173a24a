"""The reference meaning of each dialect, in NumPy."""
