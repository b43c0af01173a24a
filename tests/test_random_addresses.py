"""Random addresses and masks, in random control flow, read the same through views, batched and native."""

import random

import pytest
from support.bench import assert_same_outcome, native, rewritten, sketch
from support.corpus import FULL

from tilewright.targets.structured import structured_passes

LAUNCHES = [((3,), 5, 3), ((2,), 2, 0), ((4,), 7, -2)]
ROWS, COLUMNS = 4, 8
LARGEST = 1500
"""Offsets stay below this, so that two of them stay within the arrays."""


class Generator:
    """Each integer comes with a bound on its magnitude."""

    def __init__(self, k, seed):
        self.k, self.random = k, random.Random(seed)
        rows, columns = k.grid(ROWS, COLUMNS)
        self.leaves = [
            (rows, ROWS),
            (columns, COLUMNS),
            (rows * COLUMNS + columns, 32),
            (k.n, 7),
            (k.m, 3),
            (k.pid(), 3),
        ]

    def number(self, depth):
        k, pick = self.k, self.random.choice
        if depth == 0:
            constant = self.random.randint(-9, 9)
            return pick([*self.leaves, *self.leaves[:2], (k.constant(constant), abs(constant))])
        (left, left_bound), (right, right_bound) = (
            self.number(depth - 1),
            self.number(self.random.randrange(depth)),
        )
        divisor, either = pick([1, 2, 3, 4, 8, 16, k.n]), max(left_bound, right_bound)
        build, bound = pick(
            [
                *[(lambda: left + right, left_bound + right_bound)] * 4,
                *[(lambda: left * right, left_bound * right_bound)] * 2,
                (lambda: left - right, left_bound + right_bound),
                (lambda: left // divisor, left_bound),
                (lambda: left % divisor, left_bound),
                (lambda: left >> 2, left_bound),
                (lambda: left << 1, 2 * left_bound),
                (lambda: left & 7, 7),
                (lambda: k.binary(pick(["minsi", "maxsi"]), left, right), either),
                (lambda: k.where(self.mask(0), left, right), either),
                (lambda: (left.wide() + right.wide()).cast("arith.trunci", "i32"), left_bound + right_bound),
                (lambda: k.load(k.index + (left & 63)), 15),
                (lambda: self.rearranged(left), left_bound),
                (lambda: self.chosen(left, right), either),
                (lambda: self.stepped(left, right), left_bound + 3 * right_bound),
            ]
        )
        return (build(), bound) if bound < LARGEST else (left, left_bound)

    def rearranged(self, value):
        tile = value.broadcast((ROWS, COLUMNS))
        return self.random.choice([tile.permute(1, 0), tile.reshape(2, 16)]).reshape(ROWS, COLUMNS)

    def chosen(self, *values):
        left, right = (value.broadcast((ROWS, COLUMNS)) for value in values)
        condition = self.random.choice([self.k.m, self.k.pid()]) > 0
        return self.k.branch(condition, lambda: [left], lambda: [right])[0]

    def stepped(self, start, step):
        count = self.random.choice([self.k.m, self.k.pid()])
        return self.k.loop(count, [start.broadcast((ROWS, COLUMNS))], lambda i, value: [value + step])[0]

    def mask(self, depth):
        if depth == 0:
            predicate = self.random.choice(
                ["slt", "sle", "sgt", "sge", "eq", "ne", "ult", "ule", "ugt", "uge"]
            )
            return self.number(self.random.randrange(2))[0].compare(predicate, self.number(0)[0])
        left, right = self.mask(depth - 1), self.mask(0)
        return self.random.choice([left & right, left & right, left & ~right, left | right])

    def read(self):
        k = self.k
        pointer = (k.x + self.number(self.random.randrange(4))[0]).broadcast((ROWS, COLUMNS))
        if self.random.random() < 0.3:
            pointer = self.chosen(pointer, k.y + self.number(1)[0])
        offset = self.number(2)[0]
        pointer += offset.wide() if self.random.random() < 0.3 else offset
        return k.load(pointer, self.mask(self.random.randrange(3)), 7)


@pytest.mark.slow(keep=1)
@pytest.mark.parametrize("seed", range(1000 if FULL else 16))
def test_random_reads(seed):
    def build(k):
        generator = Generator(k, seed)
        for _ in range(4):
            k.show(generator.read())

    source = sketch(build)
    kernels = {f"blockify {size}": rewritten(source, structured_passes(size)) for size in (1, 3)}
    kernels["native"] = native(source, blockify=1 + seed % 2)
    assert_same_outcome(source, kernels, LAUNCHES)
