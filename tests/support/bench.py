"""One signature and one set of data for the small kernels that test pointers and batching."""

from math import prod

import numpy as np
from support.sketch import Sketch

import tilewright
from tilewright.passes.runner import run_passes

MIDDLE = 4096


class Bench(Sketch):
    """`x` and `y` point into the middle of large arrays, `index` at small numbers, and `out` at zeros."""

    def __init__(self):
        super().__init__(x="*i32", y="*i32", index="*i32", out="*i32", n="i32", m="i32")
        self._shown = 0

    def grid(self, rows, columns):
        return self.arange(rows)[:, None], self.arange(columns)[None, :]

    def show(self, value, step=0):
        """Store `value` at a place in `out` of its own, for each program along x and each of four steps."""
        size = prod(value.shape)
        lanes = self.arange(size).reshape(*value.shape) if value.shape else 0
        self.store(self.out + ((self.pid() * 4 + step) * size + self._shown) + lanes, value)
        self._shown += 32 * size


def sketch(build):
    kernel = Bench()
    build(kernel)
    return kernel.text()


def outcome(kernel, grid, n, m):
    """All four arrays after a launch."""
    x, y = np.arange(1, 2 * MIDDLE + 1, dtype=np.int32), -np.arange(1, 2 * MIDDLE + 1, dtype=np.int32)
    index = np.random.default_rng(0).integers(0, 16, MIDDLE, dtype=np.int32)
    out = np.zeros(4 * MIDDLE, np.int32)
    kernel[grid](x[MIDDLE:], y[MIDDLE:], index, out, n, m)
    return np.concatenate([x, y, index, out])


def assert_same_outcome(source, kernels, launches):
    """Each of `kernels` does what the reference engine does with `source` as it was written."""
    original = tilewright.load(source, engine="reference")
    expected = [outcome(original, *launch) for launch in launches]
    assert any(arrays[-4 * MIDDLE :].any() for arrays in expected), "the kernel shows nothing"
    for name, kernel in kernels.items():
        for launch, arrays in zip(launches, expected):
            np.testing.assert_array_equal(outcome(kernel, *launch), arrays, err_msg=f"{name} on {launch}")


def native(source, blockify=1):
    return tilewright.load(source, engine="native", blockify=blockify)


def rewritten(source, passes):
    """The reference engine on what `passes` make of `source`."""
    return tilewright.load(run_passes(tilewright.parse(source), passes), engine="reference")
