"""Kernels at the stated limits, and launches that would not end."""

import os
import signal
import threading

import numpy as np
from support.sketch import Sketch

import tilewright


def _kernel(build):
    """`build` makes an `i32` from the tile 0, 1, ... 7 and from `k.n`, which is 1. The kernel stores it."""
    k = Sketch(out="*i32", n="i32")
    k.store(k.out, build(k, k.arange(8)))
    return k.text()


def _total(tile):
    return tile.fold("addi", 0)


def nested_loops(depth):
    """The loops carry a pointer and an index, which the analyses solve for."""

    def nest(k, pointers, index, depth):
        if depth == 0:
            return [pointers + k.n, index + k.n]
        return k.loop(k.n, [pointers, index], lambda i, *carried: nest(k, *carried, depth - 1))

    def build(k, lanes):
        pointers, index = nest(k, k.out + lanes, lanes, depth)
        return _total(k.load(pointers, index < 4, 1) + index)

    return _kernel(build)


def nested_branches(depth):
    def nest(k, tile, depth):
        return k.branch(k.n > 0, lambda: nest(k, tile + 1, depth - 1), lambda: [tile]) if depth else [tile]

    return _kernel(lambda k, lanes: _total(nest(k, lanes, depth)[0]))


def chain(length, step):
    """Each op uses the one before, and the last one is an offset and a mask."""

    def build(k, value):
        for _ in range(length):
            value = step(k, value)
        return _total(k.load(k.out + value, value.compare("ult", 4), 1) + value)

    return _kernel(build)


def large_tile(size):
    return _kernel(lambda k, lanes: _total((k.arange(size) * k.n).fold("maxsi", 0, scan=True) & 3))


def many_axes(rank):
    shape = (2, *[1] * (rank - 3), 2, 2)
    return _kernel(
        lambda k, lanes: _total(lanes.reshape(*shape).permute(*range(rank)[::-1]).reshape(8) * lanes)
    )


def live_tiles(count, size):
    """All the tiles are made before any is used up."""

    def build(k, lanes):
        tiles = [(k.arange(size) + at).wide().fold("addi", 0, scan=True) for at in range(count)]
        return sum(_total(tile) for tile in tiles).cast("arith.trunci", "i32")

    return _kernel(build)


def stored_by(text, engine, grid=(1,)):
    out = np.zeros(16, np.int32)
    tilewright.load(text, engine)[grid](out, 1)
    return out[0]


def endless_loop():
    """It changes memory, or the reference engine would see that it cannot end."""

    def build(k, lanes):
        return k.repeat([k.n], lambda i: i > 0, lambda i: [i | k.atomic("add", k.out, 1) & 1])[0]

    return _kernel(build)


def is_interrupted(text, engine, grid):
    """Whether Ctrl-C ends the launch, and the kernel can be launched afterwards."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    kernel, out = tilewright.load(text, engine), np.zeros(16, np.int32)
    kernel[(1,)](out, 0)
    try:
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        kernel[grid](out, 1)
    except KeyboardInterrupt:
        kernel[(1,)](np.zeros(16, np.int32), 0)
        return True
    return False
