"""Running one op on arrays of awkward numbers, and measuring how far its results are off."""

import ml_dtypes
import numpy as np

import tilewright
from tilewright.dtypes import DTYPES
from tilewright.runtime.reference import load_reference

_NAMES = {dtype: name for name, dtype in DTYPES.items()}
_LANDMARKS = [
    0,
    0.5,
    1,
    1.5,
    2,
    2.5,
    3,
    10,
    20,
    88.7,
    89.4,
    103.9,
    2.0**31,
    2.0**32,
    2.0**63,
    2.0**64,
    np.inf,
]


def kernel_text(name, operands, result, size, properties=""):
    """A kernel that applies the op `name` to `size` elements per program. Its last argument is the output."""
    elements = [*operands, result]
    tiles = [f"tensor<{size}x{element}>" for element in elements]
    pointers = [f"tensor<{size}x!tt.ptr<{element}>>" for element in elements]
    last = len(operands)
    lines = [
        f"tt.func public @apply({', '.join(f'%p{i}: !tt.ptr<{e}>' for i, e in enumerate(elements))}) {{",
        f"%size = arith.constant {size} : i32",
        "%program = tt.get_program_id x : i32",
        "%start = arith.muli %program, %size : i32",
        f"%lanes = tt.make_range {{start = 0 : i32, end = {size} : i32}} : tensor<{size}xi32>",
    ]
    for i, element in enumerate(elements):
        lines += [
            f"%first{i} = tt.addptr %p{i}, %start : !tt.ptr<{element}>, i32",
            f"%splat{i} = tt.splat %first{i} : !tt.ptr<{element}> -> {pointers[i]}",
            f"%at{i} = tt.addptr %splat{i}, %lanes : {pointers[i]}, tensor<{size}xi32>",
        ]
    lines += [f"%x{i} = tt.load %at{i} : {pointers[i]}" for i in range(last)]
    names = ", ".join(f"%x{i}" for i in range(last))
    lines += [
        f'%y = "{name}"({names}) <{{{properties}}}> : ({", ".join(tiles[:last])}) -> {tiles[last]}',
        f"tt.store %at{last}, %y : {pointers[last]}",
        "tt.return",
        "}",
    ]
    return "\n".join(lines)


def evaluate(name, arrays, result, properties="", *, engine="reference", passes=()):
    """The op `name` on `arrays`, whose length is a power of two. `passes` run before the reference engine."""
    size = min(len(arrays[0]), 1 << 14)
    text = kernel_text(name, [_NAMES[x.dtype] for x in arrays], result, size, properties)
    out = np.zeros(len(arrays[0]), DTYPES[result])
    kernel = load_reference(tilewright.parse(text), passes) if passes else tilewright.load(text, engine)
    kernel[(len(out) // size,)](*arrays, out)
    return out


def call(symbol, arrays, result, **options):
    properties = f'libname = "", libpath = "", pure = true, symbol = "{symbol}"'
    return evaluate("tt.extern_elementwise", arrays, result, properties, **options)


def _landmarks(dtype):
    if dtype.kind in "ib":
        top = 2 ** (8 * dtype.itemsize - 1)
        return np.array([0, 1, -1, 2, -2, 3, 7, 8, 31, 32, 64, top - 1, -top]).astype(dtype)
    info = ml_dtypes.finfo(dtype)
    sizes = np.array([*_LANDMARKS, info.max, info.smallest_normal, info.smallest_subnormal], np.float64)
    return np.r_[sizes, -sizes, np.nan].astype(dtype)


def _random(dtype, count, generator):
    bits = generator.integers(-(2**63), 2**63, count)
    if dtype.kind in "ib":
        return (bits >> generator.integers(64 - 8 * dtype.itemsize, 64, count)).astype(dtype)
    moderate = generator.normal(size=count) * 10 ** generator.uniform(-1.5, 2, count)
    patterns = bits.astype(f"i{dtype.itemsize}").view(dtype)
    return np.where(np.arange(count) % 3 == 0, patterns, moderate.astype(dtype))


def awkward_operands(elements, count):
    """An array for each element type: landmarks in all pairs, then bit patterns and moderate numbers."""
    generator, arrays = np.random.default_rng(0), []
    with np.errstate(all="ignore"):
        landmarks = [_landmarks(DTYPES[element]) for element in elements]
        paired = [grid.ravel() for grid in np.meshgrid(*landmarks[:2])]
        paired += [generator.choice(further, len(paired[0])) for further in landmarks[2:]]
        for first in paired:
            arrays.append(np.concatenate([first, _random(first.dtype, count - len(first), generator)]))
    return arrays


def units_in_last_place(found, exact, floor=0.0):
    """The error in each lane, in steps of `found`'s type at the larger of `exact` and `floor`.

    It is infinite where only one of the two is NaN, or where they are zeros of different signs.
    """
    info = ml_dtypes.finfo(found.dtype)
    with np.errstate(all="ignore"):
        found, exact = found.astype(np.float64), exact.astype(np.float64)
        # An infinity counts as the power of two that follows the largest number.
        limit = min(2 * 2.0 ** (info.maxexp - 1), np.finfo(np.float64).max)
        found, exact = np.clip(found, -limit, limit), np.clip(exact, -limit, limit)
        size = np.clip(np.abs(exact), max(floor, float(info.smallest_normal)), float(info.max))
        errors = np.abs(found - exact) / np.ldexp(float(info.eps), np.frexp(size)[1] - 1)
    errors[(found == 0) & (exact == 0) & (np.signbit(found) != np.signbit(exact))] = np.inf
    return np.where(np.isnan(found) & np.isnan(exact), 0, np.nan_to_num(errors, nan=np.inf, posinf=np.inf))


def assert_within(bound, found, exact, operands, floor=0.0):
    """Floats may be off by `bound` units in the last place. Integers must be equal."""
    is_integer = found.dtype.kind in "ib"
    errors = np.where(found == exact, 0, np.inf) if is_integer else units_in_last_place(found, exact, floor)
    lane = errors.argmax()
    given = [x[lane].item() for x in operands]
    assert errors[lane] <= bound, f"{errors[lane]:.3g} ulp: {given} gives {found[lane]}, not {exact[lane]}"
