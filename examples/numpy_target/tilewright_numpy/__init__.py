"""A Tilewright target that turns Triton kernels into Python on NumPy."""
