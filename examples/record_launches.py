"""Save a launch as a test case. `tilewright check recorded` replays it, without Triton or this script."""

import numpy as np
from vector_add import add

import tilewright

if __name__ == "__main__":
    x = tilewright.pointer(np.linspace(0, 1, 100, dtype=np.float32))
    out = np.zeros_like(x)
    with tilewright.record("recorded"):
        add[(2,)](x, x, out, len(x), BLOCK=64)
    print("saved under recorded/")
