"""Each op that the ascend engine computes, in a kernel of its own, against NumPy."""

import operator

import ml_dtypes
import numpy as np
import pytest
from support.pto_programs import COLUMNS, Program

SHAPE = ROWS, COLS = 16, 32
F16, BF16, F32, I8, I16, I32 = np.float16, ml_dtypes.bfloat16, np.float32, np.int8, np.int16, np.int32


def numbers(seed, dtype=F32, shape=SHAPE, low=-8, high=8):
    return np.random.default_rng(seed).uniform(low, high, shape).astype(dtype)


def check(program, tile, expected, **options):
    result = program.store(tile, **options)
    program.run()
    tolerance = 0 if result.dtype.kind in "iu" else 2e-5 if result.dtype == F32 else 2e-3
    np.testing.assert_allclose(result.astype(float), np.asarray(expected, float), tolerance, tolerance)


def like(program, array):
    return program.tile(array.dtype, array.shape)


UNARY = {
    "tabs": np.abs,
    "tneg": np.negative,
    "texp": np.exp,
    "trelu": lambda a: a * (a > 0),
    "tmov": lambda a: a,
    "tlog": np.log,
    "tsqrt": np.sqrt,
    "trsqrt": lambda a: a**-0.5,
    "trecip": lambda a: 1 / a,
}


@pytest.mark.parametrize("mnemonic", UNARY)
@pytest.mark.parametrize("dtype", [F32, F16])
def test_unary(mnemonic, dtype):
    k, a = Program(), numbers(0, dtype, low=0.5 if mnemonic in ("tlog", "tsqrt", "trsqrt") else -8)
    check(k, k.op(mnemonic, k.load(a), like(k, a)), UNARY[mnemonic](a.astype(float)))


def test_not():
    k, a = Program(), numbers(0, I16)
    check(k, k.op("tnot", k.load(a), like(k, a)), -a - 1)


BINARY = {
    "add": (F32, operator.add),
    "sub": (I32, operator.sub),
    "mul": (F16, operator.mul),
    "div": (F32, operator.truediv),
    "max": (F32, np.maximum),
    "min": (I16, np.minimum),
    "fmod": (F32, np.fmod),
    "rem": (F32, operator.mod),
    "and": (I16, operator.and_),
    "or": (I16, operator.or_),
    "xor": (I16, operator.xor),
    "shl": (I32, operator.lshift),
    "shr": (I32, operator.rshift),
}


@pytest.mark.parametrize("name", BINARY)
@pytest.mark.parametrize("form", ["", "s"])
def test_binary(name, form):
    dtype, function = BINARY[name]
    k, a, b = Program(), numbers(0, dtype), dtype(3) if form else numbers(1, dtype, low=1)
    scratch = [like(k, a)] * (name in ("xor", "rem"))
    second = k.constant(3, dtype) if form else k.load(b)
    check(k, k.op(f"t{name}{form}", k.load(a), second, *scratch, like(k, a)), function(a, b))


def test_scalar_divided_by_tile():
    k, a = Program(), numbers(0, low=1)
    check(k, k.op("tdivs", k.constant(3, F32), k.load(a), like(k, a)), 3 / a)


@pytest.mark.parametrize("mnemonic", ["taddc", "tsubc", "taddsc", "tsubsc"])
@pytest.mark.parametrize("target", ["fresh", 0, 2])
def test_three_operands(mnemonic, target):
    k, a, c = Program(), numbers(0), numbers(2)
    b = 3 if mnemonic.endswith("sc") else numbers(1)
    inputs = k.load(a), k.constant(b, F32) if mnemonic.endswith("sc") else k.load(b), k.load(c)
    dst = like(k, a) if target == "fresh" else inputs[target]
    check(k, k.op(mnemonic, *inputs, dst), a + b + c if "add" in mnemonic else a - b + c)


def test_leaky_relus():
    k, a, slopes = Program(), numbers(0), numbers(1)
    leaky = k.op("tlrelu", k.load(a), k.constant(0.25, F32), like(k, a))
    scratch = k.tile(np.uint8, (ROWS + 1, COLS))
    check(k, k.op("tprelu", leaky, k.load(slopes), scratch, like(k, a)), np.where(a > 0, a, a / 4 * slopes))


def test_axpy():
    k, a, b = Program(), numbers(0), numbers(1)
    check(k, k.op("taxpy", k.load(a), k.constant(3, F32), k.load(b)), 3 * a + b)


@pytest.mark.parametrize("name", ["add", "mul", "max", "min"])
def test_partial_ops_copy_where_one_input_is_valid(name):
    k, a, b = Program(), numbers(0), numbers(1, shape=(5, COLS))
    expected = np.vstack([BINARY[name][1](a[:5], b), a[5:]])
    check(k, k.op(f"tpart{name}", k.load(a), k.load(b, capacity=SHAPE), like(k, a)), expected)


@pytest.mark.parametrize("mode", ["eq", "ne", "lt", "le", "gt", "ge"])
@pytest.mark.parametrize("form", ["", "s"])
def test_compare_and_select(mode, form):
    k, a, b = Program(), np.round(numbers(0)), 3 if form else np.round(numbers(1))
    left, right = k.load(a), k.constant(b, F32) if form else k.load(b)
    mask = k.op(f"tcmp{form}", left, right, k.tile(I8, SHAPE), attributes=f"{{cmpMode = #pto<cmp {mode}>}}")
    operands = (like(k, a), right) if form else (right, like(k, a))
    check(
        k,
        k.op(f"tsel{form}", mask, left, *operands, like(k, a)),
        np.where(getattr(operator, mode)(a, b), a, b),
    )


def test_fill():
    k = Program()
    check(k, k.op("texpands", k.constant(2.5, F32), k.tile(F32, SHAPE)), np.full(SHAPE, 2.5))


@pytest.mark.parametrize("axis", ["row", "col"])
@pytest.mark.parametrize("name", ["", "add", "sub", "mul", "div", "max", "min", "expdif"])
def test_broadcast(axis, name):
    k, a, b = Program(), numbers(0), numbers(1, shape=(ROWS, 1) if axis == "row" else (1, COLS), low=1)
    if name:
        inputs = k.load(a), k.load(b, options=COLUMNS if axis == "row" else None)
        expected = np.exp(a - b) if name == "expdif" else BINARY[name][1](a, b)
    else:
        inputs, expected = [k.load(b, capacity=SHAPE)], np.broadcast_to(b, SHAPE)
    check(k, k.op(f"t{axis}expand{name}", *inputs, like(k, a)), expected)


@pytest.mark.parametrize("axis", ["row", "col"])
@pytest.mark.parametrize("name", ["sum", "prod", "max", "min", "argmax", "argmin"])
def test_reduction_of_the_valid_part(axis, name):
    k, a = Program(), numbers(0, shape=(ROWS, 27), low=0.5, high=1.5)
    dtype = I32 if "arg" in name else F32
    if axis == "row":
        dst = k.tile(dtype, (ROWS, 1), options=COLUMNS)
    else:
        dst = k.tile(dtype, (1, COLS), valid=(1, 27))
    scratch = [k.tile(F32, SHAPE)] * (axis == "row" or "arg" in name)
    expected = getattr(np, name)(a, axis=int(axis == "row"), keepdims=True)
    check(k, k.op(f"t{axis}{name}", k.load(a, capacity=SHAPE), *scratch, dst), expected)


@pytest.mark.parametrize(
    ("source", "target"),
    [(F32, F16), (F32, BF16), (F16, F32), (BF16, F32), (I32, F32), (I8, F16), (I32, np.int64), (I32, I16)],
)
def test_convert(source, target):
    k, a = Program(), numbers(0, source, low=-100, high=100)
    check(k, k.op("tcvt", k.load(a), k.tile(target, SHAPE)), a.astype(target))


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("RINT", [-2, -2, -1, 0, 0, 1, 2, 2]),
        ("ROUND", [-3, -2, -1, 0, 1, 1, 2, 3]),
        ("FLOOR", [-3, -2, -2, 0, 0, 1, 1, 2]),
        ("CEIL", [-2, -1, -1, 0, 1, 2, 2, 3]),
        ("TRUNC", [-2, -1, -1, 0, 0, 1, 1, 2]),
    ],
)
def test_rounding(mode, expected):
    k, a = Program(), F32([[-2.5, -1.5, -1.25, 0, 0.5, 1.25, 1.5, 2.5]])
    attributes = f"{{rmode = #pto<round_mode {mode}>}}"
    check(k, k.op("tcvt", k.load(a), k.tile(I32, a.shape), attributes=attributes), [expected])


def test_saturation():
    k, a = Program(), numbers(0, I32, low=-99999, high=99999)
    narrow = k.op("tcvt", k.load(a), k.tile(I16, SHAPE), attributes="{sat_mode = #pto<saturation_mode ON>}")
    check(k, narrow, a.clip(-32768, 32767))


@pytest.mark.parametrize("kind", ["SYM", "ASYM"])
def test_quantise(kind):
    k, a, scale, offset = (
        Program(),
        numbers(0),
        numbers(1, shape=(ROWS, 1), high=30),
        np.full((ROWS, 1), F32(9)),
    )
    inputs = [k.load(each, options=COLUMNS) for each in (scale, offset)[: 1 + (kind == "ASYM")]]
    dst = k.tile(I8 if kind == "SYM" else np.uint8, SHAPE)
    expected = (a * scale).clip(-128, 127) if kind == "SYM" else (a * scale + offset).clip(0, 255)
    attributes = f"{{quant_type = #pto<quant_type INT8_{kind}>}}"
    check(k, k.op("tquant", k.load(a), *inputs, dst, attributes=attributes), np.rint(expected))


def test_dequantise():
    k, a, scale, offset = Program(), numbers(0, I8), numbers(1, shape=(ROWS, 1)), numbers(2, shape=(ROWS, 1))
    columns = [k.load(each, capacity=(ROWS, 8)) for each in (scale, offset)]
    check(k, k.op("tdequant", k.load(a), *columns, k.tile(F32, SHAPE)), (a - offset) * scale)


def test_pack_keeps_the_low_bits():
    k, a = Program("a5"), numbers(0, I32, low=-99999, high=99999)
    check(k, k.op("tpack", k.load(a), k.tile(I16, SHAPE)), a.astype(I16))


def test_transpose():
    k, a = Program(), numbers(0)
    check(k, k.op("ttrans", k.load(a), like(k, a), like(k, a.T)), a.T)


def test_concatenate():
    k, a, b = Program(), numbers(0), numbers(1)
    check(k, k.op("tconcat", k.load(a), k.load(b), k.tile(F32, (ROWS, 2 * COLS))), np.hstack([a, b]))


@pytest.mark.parametrize(("pad", "value"), [("zero", 0), ("min", -np.inf), ("max", np.inf)])
@pytest.mark.parametrize("form", ["", "_expand"])
def test_padding(pad, value, form):
    k, a = Program(), numbers(0, shape=(5, 11))
    source = k.load(a, capacity=(8, 16) if form else SHAPE)
    expected = np.pad(a, [(0, ROWS - 5), (0, COLS - 11)], constant_values=value)
    check(k, k.op(f"tfillpad{form}", source, k.tile(F32, SHAPE, options=f"pad={pad}")), expected)


def test_extract_and_insert_between_vector_tiles():
    k, a, b = Program("a5"), numbers(0), numbers(1)
    window = k.op("textract", k.load(a), k.index(3), k.index(8), k.tile(F32, (4, 16)))
    expected = b.copy()
    expected[9:13, 16:] = a[3:7, 8:24]
    check(k, k.op("tinsert", window, k.index(9), k.index(16), k.load(b)), expected)


def test_gather_and_scatter_by_index():
    k, a = Program(), numbers(0)
    first, second = (
        np.random.default_rng(seed).permutation(a.size).astype(I32).reshape(SHAPE) for seed in (1, 2)
    )
    gathered = k.op("tgather", k.load(a), k.load(first), like(k, first), like(k, a))
    expected = a.flat[first.flat[np.argsort(second, axis=None)]].reshape(SHAPE)
    check(k, k.op("tscatter", gathered, k.load(second), like(k, a)), expected)


def test_gather_by_pattern():
    k, a = Program(), numbers(0)
    attributes = "{maskPattern = #pto.mask_pattern<P1010>}"
    check(k, k.op("tgather", k.load(a), like(k, a[:, 1::2]), attributes=attributes), a[:, 1::2])


def test_gather_blocks():
    k, a, blocks = Program(), numbers(0, shape=(1, 64)), I32([[7, 0, 3, 3, 1, 6, 2, 5]])
    check(
        k,
        k.op("tgatherb", k.load(a), k.load(32 * blocks), like(k, a)),
        a.reshape(8, 8)[blocks].reshape(1, 64),
    )


def test_rows_of_a_table():
    k, table, rows = Program("a5"), numbers(0, shape=(40, COLS)), np.arange(39, 7, -2, dtype=I32)[:, None]
    target, indices = np.zeros_like(table), k.load(rows, options=COLUMNS)
    gathered = k.op("mgather", k.view(k.parameter(table), table.shape), indices, k.tile(F32, SHAPE))
    k.op("mscatter", gathered, indices, k.view(k.parameter(target), table.shape))
    check(k, gathered, table[rows[:, 0]])
    np.testing.assert_array_equal(target, np.where(np.isin(np.arange(40), rows)[:, None], table, 0))


@pytest.mark.parametrize("descending", [False, True])
def test_count(descending):
    k, attributes = Program(), f"{{descending = {str(descending).lower()}}}"
    row = k.op("tci", k.constant(5, I32), k.tile(I32, (1, COLS)), attributes=attributes)
    check(k, row, [5 + np.arange(COLS) * (-1 if descending else 1)])


@pytest.mark.parametrize(("upper", "triangle"), [(0, np.tril), (1, np.triu)])
def test_triangle(upper, triangle):
    k, attributes = Program(), f"{{upperOrLower = {upper} : i32}}"
    check(
        k,
        k.op("ttri", k.constant(2, I32), k.tile(F32, SHAPE), attributes=attributes),
        triangle(np.ones(SHAPE), 2),
    )


def test_single_elements():
    k, a, cell = Program(), numbers(0), F32([0, 7])
    tile, pointer, one = k.load(a), k.parameter(cell), k.index(1)
    got = k.define(f"pto.tgetval ins({tile}, {one} : {tile.type}, index) outs : f32", "f32")
    loaded = k.define(f"pto.load_scalar {pointer}[{one}] : {pointer.type} -> f32", "f32")
    k.line(f"pto.store_scalar {got}, {pointer}[{k.index(0)}] : {pointer.type}, f32")
    check(
        k, k.op("tsetval", k.index(40), loaded, tile), np.where(np.arange(a.size).reshape(SHAPE) == 40, 7, a)
    )
    assert cell[0] == a[0, 1]


def test_atomic_stores_add_over_blocks():
    k, a = Program(), numbers(0, I32)
    total = k.store(k.load(a), attributes="{atomicType = #pto<atomic_type atomic_add>}")
    k.run(blocks=3)
    np.testing.assert_array_equal(total, 3 * a)


def test_column_major_load():
    k, a = Program(), numbers(0)
    columns = k.load(a, options=COLUMNS)
    rows = like(k, a.T)
    reshaped = k.define(f"pto.treshape {columns} : {columns.type} -> {rows.type}", *rows[1:])
    check(k, reshaped, a.reshape(COLS, ROWS))


def multiplied(k, dtype, mnemonic="tmatmul"):
    a, b = numbers(0, dtype, (32, 64), -3, 3), numbers(1, dtype, (64, 32), -3, 3)
    acc = k.tile(I32 if dtype == I8 else F32, (32, 32), "acc")
    operands = k.to_cube(a, "left"), k.to_cube(b, "right")
    return k.op(mnemonic, *operands, acc), operands, a.astype(float) @ b.astype(float)


@pytest.mark.parametrize("dtype", [F32, F16, BF16, I8])
@pytest.mark.parametrize("arch", ["a3", "a5"])
def test_matmul_and_accumulate(dtype, arch):
    k = Program(arch)
    acc, operands, product = multiplied(k, dtype)
    check(k, k.op("tmatmul.acc", acc, *operands, acc), 2 * product)


@pytest.mark.parametrize("form", ["", ".acc", ".bias"])
@pytest.mark.parametrize(("kind", "rows"), [("tmatmul", 16), ("tgemv", 1)])
def test_product_forms(form, kind, rows):
    k, a, b, bias = (
        Program(),
        numbers(0, F16, (rows, 32)),
        numbers(1, F16, (32, 16)),
        numbers(2, shape=(1, 16)),
    )
    left = k.op("tmov", k.load(a, "mat", capacity=(16, 32)), k.tile(F16, (16, 32), "left", valid=a.shape))
    operands, acc = [left, k.to_cube(b, "right")], k.tile(F32, (16, 16), "acc", valid=(rows, 16))
    expected = a.astype(float) @ b.astype(float)
    if form == ".acc":
        operands, expected = [k.op(kind, *operands, acc), *operands], 2 * expected
    elif form == ".bias":
        operands, expected = [*operands, k.to_cube(bias, "bias", "")], expected + bias
    check(k, k.op(kind + form, *operands, acc), expected)


@pytest.mark.parametrize("arch", ["a3", "a5"])
def test_a_vector_with_a_capacity_of_one_row_times_a_matrix(arch):
    k, a, b = Program(arch), numbers(0, F16, (1, 256), -1, 1), numbers(1, F16, (256, 32), -1, 1)
    left = k.op("tmov", k.load(a, "mat", ""), k.tile(F16, a.shape, "left"))
    acc = k.op("tgemv", left, k.to_cube(b, "right"), k.tile(F32, (1, 32), "acc"))
    check(k, acc, a.astype(float) @ b.astype(float))


def test_block_scaled_matmul():
    k, f8 = Program("a5"), ml_dtypes.float8_e4m3fn
    a, b = numbers(0, f8, (32, 64), -2, 2), numbers(1, f8, (64, 32), -2, 2)
    row_scales, column_scales = (F32(2) ** numbers(seed, I8, (32, 32), -2, 2) for seed in (2, 3))
    lhs = k.to_cube(a, "left"), k.to_cube(row_scales, "scaling", "")
    rhs = k.to_cube(b, "right"), k.to_cube(column_scales, "scaling", "")
    scaled = (
        a.astype(float) * row_scales[:, :2].repeat(32, 1),
        b.astype(float) * column_scales[:2].repeat(32, 0),
    )
    check(k, k.op("tmatmul.mx", *lhs, *rhs, k.tile(F32, (32, 32), "acc")), scaled[0] @ scaled[1])


def test_matmul_in_steps_of_a_larger_tile():
    k, a, b = Program(), numbers(0, F16, (16, 64), -2, 2), numbers(1, F16, (64, 16), -2, 2)
    whole_a, whole_b, acc = k.load(a, "mat"), k.load(b, "mat"), k.tile(F32, (16, 16), "acc")
    for start in (0, 32):
        left = k.op("textract", whole_a, k.index(0), k.index(start), k.tile(F16, (16, 32), "left"))
        right = k.op("textract", whole_b, k.index(start), k.index(0), k.tile(F16, (32, 16), "right"))
        k.op(*(("tmatmul.acc", acc) if start else ("tmatmul",)), left, right, acc)
    check(k, acc, a.astype(float) @ b.astype(float))


def test_store_from_the_accumulator_narrows_and_clamps():
    k = Program()
    acc, _, product = multiplied(k, F16)
    check(
        k,
        acc,
        np.maximum(product, 0),
        dtype=F16,
        attributes="{reluPreMode = #pto<relu_pre_mode normal_relu>}",
    )


def test_move_from_the_accumulator_to_a_vector_tile():
    k = Program("a5")
    acc, _, product = multiplied(k, F16)
    check(k, k.op("tmov", acc, k.tile(F32, (32, 32))), product)


def quantisation(scales, offset):
    """The packed parameters that give signed bytes."""
    return F32(scales).view(np.uint32).astype(np.uint64) | offset << 37 | 1 << 46


@pytest.mark.parametrize("mnemonic", ["tstore", "tstore_fp", "tmov.fp", "textract_fp", "tinsert_fp"])
def test_quantising_moves(mnemonic):
    k, scales = (
        Program(),
        np.full((1, 32), 0.5) if mnemonic == "tstore" else 2.0 ** numbers(2, I8, (1, 32), -3, 3),
    )
    acc, _, product = multiplied(k, I8)
    parameters = quantisation(scales, offset=3)
    if mnemonic == "tstore":
        result = k.store(acc, k.constant(int(parameters[0, 0]), np.int64), dtype=I8)
    elif mnemonic == "tstore_fp":
        result = k.store(acc, k.to_cube(parameters, "scaling", ""), dtype=I8, mnemonic=mnemonic)
    else:
        position = [k.index(0)] * (0 if mnemonic == "tmov.fp" else 2)
        moved = k.op(
            mnemonic, acc, k.to_cube(parameters, "scaling", ""), *position, k.tile(I8, (32, 32), "mat")
        )
        left = k.op("tmov", moved, k.tile(I8, (32, 32), "left"))
        result = k.store(k.op("tmatmul", left, k.to_cube(np.eye(32, dtype=I8), "right"), acc))
    k.run()
    np.testing.assert_array_equal(result, np.rint(product * scales + 3).clip(-128, 127))
