"""Launching a generated kernel on buffers that have unreadable pages at both ends."""

import os
import re
from contextlib import nullcontext
from functools import cache
from math import prod
from unittest import mock

import numpy as np
from support.random_addresses import PAGE
from support.upstream import load_upstream

import tilewright
from tilewright.runtime.guards import between_guards
from tilewright.runtime.reference import load_reference
from tilewright.targets import Options
from tilewright.targets.driver import load_module
from tilewright.transforms.cpu.outline import OutlinePass

# Read in any width, these words hold the least and the greatest integers.
_ENDS = [0, 0x80000000, 0xFFFFFFFF, 0x7FFFFFFF, 0x7FFF8000, 0xFF007F80]


@cache
def _initial_data(pages):
    generator = np.random.default_rng(0)

    def integers(count):
        numbers = generator.integers(-(2**31), 2**31, count, np.int32)
        numbers >>= generator.integers(0, 32, count, np.int32)
        for at, word in enumerate(_ENDS):
            numbers[at::64] = np.uint32(word).view(np.int32)
        return numbers

    reals = (generator.normal(size=PAGE) * 10 ** generator.uniform(-3, 3, PAGE)).astype(np.float32)
    reals[5::11] = np.resize([np.nan, np.inf, 0.0, -np.inf, -0.0, 1e-40, 3e38], len(reals[5::11]))
    return {
        "x": integers(PAGE),
        "y": integers(PAGE),
        "f": reals,
        "integers": np.full(pages * PAGE, 7, np.int32),
        "reals": np.full(pages * PAGE, 7, np.float32),
        "own": integers(pages * PAGE),
        "counts": np.zeros(PAGE, np.int32),
        "signals": np.zeros(PAGE, np.int32),
    }


def _outcome(kernel, launch, data):
    arrays = {name: between_guards(array) for name, array in data.items()}
    *others, own, counts, signals = arrays.values()
    kernel[launch.grid](*others, own, own, counts, signals, launch.n, launch.m)
    return arrays


def _bits(array):
    """The sign of a zero counts, and the payload of a NaN does not."""
    return np.where(array != array, -1, array.view(np.int32))


def _load(module, launch, engine):
    if engine == "upstream":
        return load_upstream(module, blockify=launch.blockify)
    if engine in ("a3", "a5"):
        return load_module(module, "ascend", Options(blockify=launch.blockify, arch=engine))
    return load_module(module, engine, Options(blockify=launch.blockify))


def _rounding_twice(text):
    """What `fma` means on Ascend, which has no fused multiply-add."""
    fused = r"(%\w+) = math\.fma (%\w+), (%\w+), (%\w+) : (\S+)"
    return re.sub(fused, r"\1_product = arith.mulf \2, \3 : \5\n\1 = arith.addf \1_product, \4 : \5", text)


def compare_engines(launch, engine):
    """`engine`, with the launch's blockify size, must leave what the reference engine leaves without it."""
    os.environ["TILEWRIGHT_VECTOR_BITS"] = str(launch.vector_bits)
    module, data = tilewright.parse(launch.text), _initial_data(prod(launch.grid))
    is_unfused = engine in ("a3", "a5") and "math.fma" in launch.text
    meaning = tilewright.parse(_rounding_twice(launch.text)) if is_unfused else module
    expected = _outcome(load_reference(meaning, []), launch, data)
    outlining = mock.patch("tilewright.targets.native.OutlinePass", lambda: OutlinePass(most_loops=0))
    with outlining if launch.is_outlined else nullcontext():
        outcome = _outcome(_load(module, launch, engine), launch, data)
    for name, found in outcome.items():
        wrong = np.flatnonzero(_bits(found) != _bits(expected[name]))[:8]
        assert not wrong.size, f"{name}{wrong} is {found[wrong]}, not {expected[name][wrong]}"
