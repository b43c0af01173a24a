"""Where the device headers do less than an instruction means, in hand-written PTO."""

import re

import ml_dtypes
import numpy as np
import pytest
from support.pto_programs import COLUMNS, Program

import tilewright
from tilewright.errors import CompileError, KernelError

F16, F32, I8, I16, I32 = np.float16, np.float32, np.int8, np.int16, np.int32


def tiles(k, dtype, *shapes):
    return [k.tile(dtype, shape) for shape in shapes]


def column_product(k, rows, cols):
    tile, row = tiles(k, F32, (rows, cols), (1, cols))
    k.op("tcolexpandmul", tile, row, tile)


def row_product(k, rows, scratch_rows):
    tile, scratch = tiles(k, F32, (rows, 16), (scratch_rows, 8))
    column = k.tile(F32, (rows + -rows % 8, 1), options=COLUMNS, valid=(rows, 1))
    k.op("trowexpandmul", tile, column, scratch, tile)


def subtraction(k, number):
    k.op("tsubs", tile := k.tile(I32, (1, 8)), k.constant(number, I32), tile)


def filling(k, valid):
    k.op("texpands", k.constant(1, F16), k.tile(F16, (4, 16), valid=valid))


def padding(k, rows):
    whole = k.tile(F32, (rows, 8), options="pad=1")
    k.op("tfillpad", k.tile(F32, (rows, 8), valid=(rows, 3)), whole)


def padding_of_a_window(k, cols):
    window = k.subset(k.tile(F32, (4, 16), options="pad=1"), (0, 0), (4, cols))
    window = window._replace(type=window.type.replace(">", ", pad=1>"))
    k.op("tfillpad", k.tile(F32, (4, cols)), window)


def conversion(k, cols):
    k.op("tcvt", *(k.tile(dtype, (2, 2112), valid=(2, cols)) for dtype in (F32, F16)))


def conversion_of(k, dtype):
    k.op("tcvt", k.tile(dtype, (1, 16)), k.tile(F32, (1, 16)))


def long_rows(k, cols):
    k.op("texp", tile := k.tile(F32, (2, 16448), valid=(2, cols)), tile)


def row_sum(k, scratch_cols):
    k.op("trowsum", *tiles(k, F32, (8, 512), (8, scratch_cols)), k.tile(F32, (8, 1), options=COLUMNS))


def row_maximum(k, scratch_rows):
    k.op("trowmax", *tiles(k, F32, (8, 512), (scratch_rows, 64)), k.tile(F32, (8, 1), options=COLUMNS))


def column_sum(k, scratch_rows):
    k.op("tcolsum", *tiles(k, F32, (8, 8), (scratch_rows, 8), (1, 8)), attributes="{isBinary = true}")


def transposition(k, scratch_rows):
    k.op("ttrans", *tiles(k, F32, (32, 8), (scratch_rows, 32), (8, 32)))


def gather(k, scratch_rows):
    k.op("tgather", k.tile(F16, (4, 16)), *tiles(k, I32, (4, 16), (scratch_rows, 16)), k.tile(F16, (4, 16)))


def remainder(k, in_place):
    first, second, third = tiles(k, F32, *[(1, 8)] * 3)
    k.op("tfmod", first, second, first if in_place else third)


def comparison(k, mode):
    operands = *tiles(k, I32, (1, 64), (1, 64)), k.tile(I8, (1, 32))
    k.op("tcmp", *operands, attributes=f"{{cmpMode = #pto<cmp {mode}>}}")


def comparison_across_pitches(k, cols):
    k.op("tcmp", k.tile(F32, (2, 64)), k.tile(F32, (2, cols), valid=(2, 64)), k.tile(I8, (2, 32)))


def selection(k, mask_type):
    k.op("tsel", k.tile(mask_type, (2, 32)), *tiles(k, F32, (2, 64), (2, 64), (1, 8), (2, 64)))


def load(k, rows, stride=8, space="vec"):
    view = k.view(k.parameter(np.zeros(8, F32)), (rows, 8), strides=(stride, 1))
    k.op("tload", view, k.tile(F32, (rows, 8), space))


def accumulation(k, in_place):
    first, second = (k.tile(F32, (16, 16), "acc") for _ in range(2))
    factors = (k.tile(F16, (16, 16), space) for space in ("left", "right"))
    k.op("tmatmul.acc", first, *factors, first if in_place else second)


# The chip, a kernel, its arguments just within a limit and just past it, and the message.
LIMITS = [
    ("a3", column_product, (255, 16), (256, 16), "at most 255 rows"),
    ("a3", column_product, (2, 2040), (2, 2048), "at most 8160 bytes from row to row"),
    ("a3", row_product, (64, 64), (64, 56), "needs 2048 bytes in tmp"),
    ("a3", row_product, (472, 240), (473, 240), "works on 480 rows"),
    ("a3", subtraction, (1 << 24,), ((1 << 24) + 1,), "negates its scalar in f32"),
    ("a3", filling, ((4, 16),), ((4, 8),), "ignores the gaps between rows"),
    ("a3", padding, (510,), (511,), "pads at most 510 rows"),
    ("a5", padding_of_a_window, (16,), (8,), "would write beside this window"),
    ("a3", conversion, (2048,), (2056,), "at most 8160 bytes from row to row"),
    ("a3", conversion_of, (I16,), (np.uint16,), "no conversion for ui16"),
    ("a3", long_rows, (16320,), (16384,), "rows with gaps of at most 65280 bytes"),
    ("a3", row_sum, (256,), (248,), "needs rows of 1024 bytes in tmp"),
    ("a3", row_maximum, (8,), (7,), "needs 2048 bytes in tmp"),
    ("a3", column_sum, (4,), (3,), "needs 128 bytes in tmp"),
    ("a3", transposition, (8,), (7,), "needs 1024 bytes in tmp"),
    ("a3", gather, (4,), (3,), "needs 256 bytes in tmp"),
    ("a3", remainder, (False,), (True,), "writes dst before it has read all of src0"),
    ("a3", comparison, ("ne",), ("lt",), "only for equality"),
    ("a5", comparison_across_pitches, (64,), (128,), "rows equally far apart"),
    ("a5", selection, (I8,), (I32,), "only if that is a tile of bytes"),
    ("a3", load, (4095,), (4096,), "at most 4095 rows"),
    ("a3", load, (2, 8), (2, 7), "rows that overlap"),
    ("a5", load, (2, (1 << 30) - 1), (2, 1 << 30), "steps from 0 to 1073741823 elements"),
    ("a3", load, (16, 65535, "mat"), (16, 65536, "mat"), "from 1 to 65535 elements apart"),
    ("a5", accumulation, (True,), (False,), "never reads acc_in"),
]


def written(arch, write, arguments):
    write(k := Program(arch), *arguments)
    return k


@pytest.mark.parametrize(("arch", "write", "within", "past", "message"), LIMITS)
def test_the_verifier_refuses_what_is_past_a_limit(arch, write, within, past, message):
    tilewright.parse(written(arch, write, within).text)
    with pytest.raises(CompileError, match=rf"<text>:\d+:\d+: error: .*{message}"):
        tilewright.parse(written(arch, write, past).text)


def test_a_limit_of_one_chip_leaves_the_other_alone():
    assert "TCOLEXPANDMUL" in tilewright.compile(written("a5", column_product, (256, 16)).text, to="cpp")


def rows_at_run_time(k, rows):
    count = k.parameter(rows)
    type = "!pto.tile_buf<vec, 256x16xf32, valid=?x16>"
    tile = k.define(f"pto.alloc_tile valid_row = {count} : {type}", type)
    k.op("tcolexpandmul", tile, k.tile(F32, (1, 16)), tile)


def subtrahend_at_run_time(k, number):
    k.op("tsubs", tile := k.tile(I32, (1, 8)), k.parameter(number, "i32"), tile)


def stride_at_run_time(k, stride):
    view = k.view(k.parameter(np.zeros(16, F32)), (2, 8), strides=(k.parameter(stride), 1))
    k.op("tload", view, k.tile(F32, (2, 8)))


def remainder_of(k, number):
    tile = k.load(np.full((1, 8), number, I32))
    k.op("trems", tile, k.constant(7, I32), *tiles(k, I32, (1, 8), (1, 8)))


def comparison_at(k, address):
    type = "!pto.tile_buf<vec, 1x8xf32>"
    tile = k.define(f"pto.alloc_tile addr = {k.parameter(address, 'i64')} : {type}", type)
    k.op("tcmp", tile, tile, k.tile(I8, (1, 32)))


@pytest.mark.parametrize(
    ("write", "within", "past"),
    [
        (rows_at_run_time, 255, 256),
        (subtrahend_at_run_time, 1 << 30, (1 << 30) + 1),
        (stride_at_run_time, 8, 4),
        (remainder_of, 1 << 24, (1 << 24) + 1),
        (comparison_at, (192 << 10) - 256, (192 << 10) - 32),
    ],
)
def test_the_engine_reports_what_only_a_run_shows(write, within, past):
    written("a3", write, [within]).run()
    with pytest.raises(KernelError, match="device limit"):
        written("a3", write, [past]).run()


def test_a_store_needs_a_view_of_its_own_size():
    k = Program()
    view = k.view(k.parameter(np.zeros(64, F32)), (4, 16))
    k.op("tstore", k.tile(F32, (4, 16), valid=(4, 8)), view)
    with pytest.raises(CompileError, match="as many elements in dst as are valid in src, not 64 and 32"):
        tilewright.parse(k.text.replace("partition_tensor_view<?x?", "partition_tensor_view<4x16"))


def flag(k, kind, source, destination):
    k.line(f"pto.{kind}_flag[#pto.pipe<PIPE_{source}>, #pto.pipe<PIPE_{destination}>, #pto.event<EVENT_ID0>]")


def choice_after_vector_work(arch, waits):
    """With flags of its own, so that none is inserted."""
    k = Program(arch)
    source, scratch, result = tiles(k, F32, *[(1, 64)] * 3)
    k.op("texp", scratch, scratch)
    for kind in ("set", "wait"):
        flag(k, kind, *(("V", "S") if waits else ("MTE2", "V")))
    k.op("tsels", k.tile(I8, (1, 32)), source, scratch, k.constant(1, F32), result)
    return k


def test_a_choice_of_a_scalar_writes_its_scratch_from_the_scalar_unit():
    choice_after_vector_work("a3", waits=True).run()
    choice_after_vector_work("a5", waits=False).run()
    with pytest.raises(KernelError, match=r"race: 'pto.tsels' writes vec memory on PIPE_S while 'pto.texp'"):
        choice_after_vector_work("a3", waits=False).run()


def test_row_broadcasts_share_one_scratch_area():
    k = Program()
    for _ in range(2):
        tile = k.tile(F32, (8, 16))
        k.op("trowexpandadd", tile, k.tile(F32, (8, 1), options=COLUMNS), tile)
    placed = tilewright.compile(k.text, to="pto")
    assert re.search(r"trowexpandadd.*pto.barrier [^\n]*PIPE_V.*trowexpandadd", placed, re.DOTALL)
    for kind in ("set", "wait"):
        flag(k, kind, "MTE2", "V")
    with pytest.raises(KernelError, match=r"race: 'pto.trowexpandadd' writes"):
        k.run()


def test_a_header_needs_its_own_flag():
    k = Program()
    flag(k, "set", "V", "S")
    k.op("tshl", *tiles(k, I32, *[(1, 8)] * 3))
    flag(k, "wait", "V", "S")
    with pytest.raises(KernelError, match=r"'pto.tshl' uses flag 0 from PIPE_V to PIPE_S itself"):
        k.run()


def computed(arch, mnemonic, *arrays, dtype=None, attributes=""):
    k = Program(arch)
    operands = [k.load(np.resize(array, (1, 32))) for array in arrays]
    result = k.tile(dtype or arrays[0].dtype, (1, 32))
    found = k.store(k.op(mnemonic, *operands, result, attributes=attributes))
    k.run()
    return found[0, : len(arrays[0])].tolist()


@pytest.mark.parametrize("arch", ["a3", "a5"])
def test_the_remainder_is_the_headers_formula(arch):
    assert computed(arch, "tfmod", F32([1e10, 1.0, 7.5]), F32([3.0, 0.1, 2.0])) == [0, 0, 1.5]


ON, OFF = (f"{{sat_mode = #pto<saturation_mode {mode}>}}" for mode in ("ON", "OFF"))


@pytest.mark.parametrize(
    ("arch", "number", "dtype", "attributes", "expected"),
    [
        ("a5", F32(1e6), F16, "", 65504),
        ("a5", F32(np.inf), ml_dtypes.bfloat16, "", float(ml_dtypes.finfo(ml_dtypes.bfloat16).max)),
        ("a5", F32(1e6), F16, OFF, np.inf),
        ("a3", F32(1e6), F16, ON, np.inf),
        ("a3", F32(3e9), I32, OFF, (1 << 31) - 1),
        ("a5", I32(300), I8, "", 127),
        ("a5", I32(65537), I16, "", 1),
        ("a3", F32(1.75), I32, "{rmode = #pto<round_mode NONE>}", 1),
    ],
)
def test_the_defaults_of_a_conversion(arch, number, dtype, attributes, expected):
    assert computed(arch, "tcvt", np.array([number]), dtype=dtype, attributes=attributes) == [expected]


@pytest.mark.parametrize(("arch", "is_padded"), [("a3", False), ("a5", True)])
def test_padding_with_the_pad_value_of_the_source(arch, is_padded):
    k = Program(arch)
    source = k.tile(F32, (1, 16), options="pad=1", valid=(1, 3))
    k.op("texpands", k.constant(1, F32), source)
    found = k.store(k.op("tfillpad", source, k.tile(F32, (1, 16), options="pad=1")))
    k.run()
    assert not found[0, 8:].any()
    assert (found[0, 3:8] == 0).all() == is_padded
