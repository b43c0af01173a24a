"""The `cpu` back end behind `@triton.jit`.

Every `import triton` imports `compiler` and `driver`, on GPU machines too and while Triton itself is only
half imported. So those two import the rest of Triton, and the rest of Tilewright, only inside functions.
"""

BACKEND_NAME = "cpu"

BINARY_EXTENSION = "tilewright"
"""Of the last stage's file in Triton's cache."""
