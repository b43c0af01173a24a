"""Input at a stated limit works, and input past one is refused. Both run under caps on memory and time."""

import os

import pytest
from support import extremes
from support.commands import refusal, run
from support.engines import each_engine
from support.recorded import EXAMPLE

from tilewright import limits

COMPILE = "tilewright", "compile"
DEEP = 100_000
# The function's body is one level.
DEEPEST = limits.MAX_NESTING - 1

AT_THE_LIMIT = {
    "loops": lambda: extremes.nested_loops(DEEPEST),
    "branches": lambda: extremes.nested_branches(DEEPEST),
    "elements": lambda: extremes.large_tile(limits.MAX_TILE_ELEMENTS),
    "axes": lambda: extremes.many_axes(limits.MAX_TILE_RANK),
    # No limit is stated for these. They would show recursion, or work that doubles with each op.
    "long chain": lambda: extremes.chain(1100, lambda k, x: x + k.n),
    "repeated squaring": lambda: extremes.chain(100, lambda k, x: x * x + k.n),
    "repeated splitting": lambda: extremes.chain(40, lambda k, x: x // 3 + x % 5),
    "repeated selection": lambda: extremes.chain(60, lambda k, x: k.where(x < k.n, x + 2, x)),
}


@pytest.mark.slow(keep=1)
@pytest.mark.parametrize("name", AT_THE_LIMIT)
def test_at_the_limit(sandbox, tmp_path, name):
    text = AT_THE_LIMIT[name]()
    expected = sandbox.call(extremes.stored_by, text, "reference")
    assert expected and sandbox.call(extremes.stored_by, text, "native") == expected
    (path := tmp_path / "kernel.ttir").write_text(text)
    assert sandbox.call(run, *COMPILE, path, "--to", "linalg").status == 0
    # Ascend's buffers are small, so a refusal is right too.
    status, _, errors = sandbox.call(run, *COMPILE, path, "--to", "cpp")
    assert errors.count("error: ") == status


def taking(type):
    return f"tt.func @k(%x: {type}) {{\ntt.return\n}}"


def in_pto(body):
    return f"func.func @k(%c: i1) attributes {{pto.entry}} {{\n{body}\nreturn\n}}"


PAST_THE_LIMIT = {
    "loops": (lambda: extremes.nested_loops(DEEPEST + 1), "nest deeper than the limit of 64"),
    "modules": (lambda: "module {" * DEEP + "}" * DEEP, "nest deeper than the limit of 64"),
    "pto branches": (lambda: in_pto("scf.if %c {\n" * DEEP + "}" * DEEP), "nest deeper than the limit of 64"),
    "types": (lambda: taking("!tt.ptr<" * DEEP + "f32" + ">" * DEEP), "nests too deeply"),
    "attributes": (lambda: f"module attributes {{a = {'[' * DEEP}{']' * DEEP}}} {{}}", "nests too deeply"),
    "literals": (lambda: in_pto(f"%0 = arith.constant dense<{'[' * DEEP}"), "nests too deeply"),
    "locations": (lambda: taking("i1 loc(" + '"a"(' * DEEP + "unknown" + ")" * (DEEP + 1)), "limit of 64"),
    "elements": (lambda: extremes.large_tile(limits.MAX_TILE_ELEMENTS + 1), "past the limit of 4194304"),
    "product of axes": (lambda: taking("tensor<65536x65536x65536x65536xf32>"), "past the limit of 4194304"),
    "splat": (lambda: in_pto(f"%0 = arith.constant dense<1> : tensor<{2**40}xi64>"), "limit of 4194304"),
    "bytes": (lambda: in_pto(f'%0 = arith.constant dense<"0x01"> : tensor<{2**40}xi8>'), "limit of 4194304"),
    "vector": (lambda: in_pto(f'%0 = arith.constant dense<"0x01"> : vector<{2**40}xi8>'), "limit of 4194304"),
    "axes": (lambda: extremes.many_axes(limits.MAX_TILE_RANK + 1), "past the limit of 24"),
    "integer width": (lambda: in_pto(f"%0 = arith.constant 1 : i{2**40}"), "the limit of 64 bits"),
    "element width": (lambda: in_pto(f"%0 = arith.constant dense<1> : tensor<2xi{2**40}>"), "64 bits"),
    "digits": (lambda: in_pto(f"%0 = arith.constant {'9' * DEEP} : i32"), "digits"),
    "results": (lambda: in_pto(f"%0:{2**40} = arith.constant 1 : i32"), "results"),
    "live tiles": (lambda: extremes.live_tiles(70, limits.MAX_TILE_ELEMENTS), "past the limit of 2048 MiB"),
}


@pytest.mark.parametrize("name", PAST_THE_LIMIT)
def test_past_the_limit(sandbox, tmp_path, name):
    build, reason = PAST_THE_LIMIT[name]
    (path := tmp_path / "kernel.mlir").write_text(build())
    message = sandbox.call(refusal, *COMPILE, path, "--to", "llvm", seconds=10)
    assert message.startswith(f"{path}:") and reason in message and len(message) < 1000


def test_largest_file(sandbox, tmp_path):
    text = (EXAMPLE / "kernel.ttir").read_text()
    comments = ("// " + "." * 60 + "\n") * (limits.MAX_FILE_BYTES // 64)
    (path := tmp_path / "kernel.ttir").write_text((text + comments)[: limits.MAX_FILE_BYTES])
    assert sandbox.call(run, *COMPILE, path) == run(*COMPILE, EXAMPLE / "kernel.ttir")


@pytest.mark.parametrize("command", [COMPILE, ["tilewright-opt"], ["tilewright-ptoas"]], ids=" ".join)
def test_larger_file_is_not_read_to_its_end(sandbox, tmp_path, command):
    with (path := tmp_path / "kernel.mlir").open("wb") as file:
        file.truncate(1 << 36)
    assert "past the limit of 32 MiB" in sandbox.call(refusal, *command, path, seconds=10)


def test_a_location_that_names_a_pipe_is_not_read(sandbox, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    text = f'tt.func @k() {{\ntt.call @k() : () -> () loc("{pipe}":1:1)\ntt.return\n}}'
    (path := tmp_path / "kernel.ttir").write_text(text)
    assert sandbox.call(refusal, *COMPILE, path).startswith(f"{pipe}:1:1: error: ")


@pytest.mark.parametrize("engine", ["reference", "native", "ascend"])
@pytest.mark.parametrize(
    ("grid", "reason"),
    [(f"{2**31}", "from 0 to 2147483647"), (f"{2**20},{2**20},2", f"past the limit of {2**40} programs")],
)
def test_grid_past_the_limit(sandbox, tmp_path, engine, grid, reason):
    arguments = [EXAMPLE / f"{name}.npy" for name in ("x", "y", "out")]
    command = "tilewright", "run", EXAMPLE / "kernel.ttir", "--engine", engine, "--out", tmp_path / "out"
    assert reason in sandbox.call(refusal, *command, "--grid", grid, *arguments, 8, seconds=10)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("engine", ["reference", "native", "ascend"])
@pytest.mark.parametrize("grid", [(limits.MAX_GRID_AXIS,), (2**20, 2**19, 2)], ids=["longest", "largest"])
def test_ctrl_c_stops_a_grid_at_the_limit(sandbox, engine, grid):
    assert sandbox.call(extremes.is_interrupted, extremes.large_tile(1024), engine, grid)


@each_engine
def test_ctrl_c_stops_an_endless_loop(sandbox, engine):
    assert sandbox.call(extremes.is_interrupted, extremes.endless_loop(), engine, (1,))
