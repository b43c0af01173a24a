"""The vector kernels of `ascend_kernels.py` in PTO, scheduled by hand for their one shape and one core.

Each takes the arguments of its Triton kernel. They test no masks, convert their weights once, compute in
place, multiply by reciprocals, and reduce in the one shape of tile that the headers have a quick way for.
"""

from collections.abc import Callable
from typing import NamedTuple


class Value(NamedTuple):
    name: str
    type: str


class Kernel:
    def __init__(self, **parameters: str) -> None:
        self._parameters = parameters
        self._lines: list[str] = []

    def _define(self, text: str, type: str) -> Value:
        self._lines.append(f"%v{len(self._lines)} = {text}")
        return Value(f"%v{len(self._lines) - 1}", type)

    def constant(self, number: float, type: str = "f32") -> Value:
        return self._define(f"arith.constant {number!r} : {type}", type)

    def _indices(self, *numbers: int) -> str:
        return ", ".join(self.constant(number, "index").name for number in numbers)

    def tile(self, shape: str) -> Value:
        return self._define(f"pto.alloc_tile : !pto.tile_buf<vec, {shape}>", f"!pto.tile_buf<vec, {shape}>")

    def view(self, tile: Value, shape: str) -> Value:
        type = f"!pto.tile_buf<vec, {shape}>"
        return self._define(f"pto.treshape {tile.name} : {tile.type} -> {type}", type)

    def row(self, tile: Value, number: int, length: int) -> Value:
        text = f"pto.subset {tile.name}[{self._indices(number, 0)}] sizes [1, {length}] : {tile.type}"
        return self._define(text, f"!pto.tile_buf<vec, 1x{length}xf32>")

    def part(self, pointer: str, start: int, rows: int, cols: int) -> Value:
        """`rows` from `start` on, of a matrix with `cols` columns."""
        element = self._parameters[pointer].removeprefix("*")
        whole = f"!pto.tensor_view<?x?x{element}>"
        sizes = f"shape = [{self._indices(start + rows, cols)}], strides = [{self._indices(cols, 1)}]"
        matrix = self._define(f"pto.make_tensor_view %{pointer}, {sizes} : {whole}", whole)
        type = f"!pto.partition_tensor_view<{rows}x{cols}x{element}>"
        box = f"offsets = [{self._indices(start, 0)}], sizes = [{self._indices(rows, cols)}]"
        return self._define(f"pto.partition_view {matrix.name}, {box} : {whole} -> {type}", type)

    def __call__(self, instruction: str, out: Value, *inputs: Value, attributes: str = "") -> Value:
        names, types = (", ".join(each) for each in zip(*inputs))
        self._lines.append(
            f"pto.{instruction} ins({names}{attributes} : {types}) outs({out.name} : {out.type})"
        )
        return out

    def text(self) -> str:
        types = {
            name: f"!pto.ptr<{type[1:]}>" if "*" in type else type for name, type in self._parameters.items()
        }
        heading = ", ".join(f"%{name}: {type}" for name, type in types.items())
        return "\n".join([f"func.func @by_hand({heading}) {{", *self._lines, "return", "}"])


def add() -> str:
    k = Kernel(x="*f32", y="*f32", out="*f32", n="i32")
    for step in range(64):
        x, y = (k("tload", k.tile("1x1024xf32"), k.part(name, step, 1, 1024)) for name in ("x", "y"))
        k("tstore", k.part("out", step, 1, 1024), k("tadd", x, x, y))
    return k.text()


def swiglu() -> str:
    k = Kernel(gate="*f16", up="*f16", out="*f16", n="i32")
    buffers = [[k.tile("1x8192xf16") for _ in range(3)] for _ in range(2)]
    wide, other = k.tile("1x8192xf32"), k.tile("1x8192xf32")
    for step in range(8):
        gate, up, out = buffers[step % 2]
        k("tcvt", wide, k("tload", gate, k.part("gate", step, 1, 8192)))
        k("texp", other, k("tmuls", other, wide, k.constant(-1.0)))
        k("tdiv", wide, wide, k("tadds", other, other, k.constant(1.0)))
        k("tcvt", other, k("tload", up, k.part("up", step, 1, 8192)))
        k("tstore", k.part("out", step, 1, 8192), k("tcvt", out, k("tmul", wide, wide, other)))
    return k.text()


def softmax() -> str:
    k = Kernel(x="*f32", out="*f32", stride="i32", n="i32")
    buffers = [[k.tile("8x1024xf32, pad=3") for _ in range(2)] for _ in range(2)]
    scratch, line, inverse = k.tile("8x1024xf32"), k.tile("1x8xf32"), k.tile("1x8xf32")
    ones = k("texpands", k.tile("1x8xf32"), k.constant(1.0))
    column, inverses = (k.view(each, "8x1xf32, blayout=col_major") for each in (line, inverse))
    for step in range(8):
        x, out = buffers[step % 2]
        loaded, stored = (k.view(each, "8x1024xf32, valid=8x1000, pad=3") for each in (x, out))
        k("tfillpad_inplace", x, k("tload", loaded, k.part("x", 8 * step, 8, 1000)))
        k("texp", out, k("trowexpandsub", out, x, k("trowmax", column, x, scratch)))
        k("trowsum", column, out, scratch)
        k("tdiv", inverse, ones, line)
        k("trowexpandmul", out, out, inverses)
        k("tstore", k.part("out", 8 * step, 8, 1000), stored)
    return k.text()


def _means(k: Kernel, rows: Value, scratch: Value) -> Value:
    """Of two rows of 4,096, from the sums of their quarters."""
    sums = k.tile("1x32xf32")
    quarters = k.view(k.row(sums, 0, 8), "8x1xf32, blayout=col_major")
    k("trowsum", quarters, k.view(rows, "8x1024xf32"), scratch)
    for length in (16, 8):
        patterns = (f", {{maskPattern = #pto.mask_pattern<{each}>}}" for each in ("P0101", "P1010"))
        even, odd = (k("tgather", k.tile(f"1x{length}xf32"), sums, attributes=each) for each in patterns)
        sums = k("tadd", even, even, odd)
    return k("tmuls", sums, sums, k.constant(1 / 4096))


def _norm(k: Kernel, is_centred: bool) -> str:
    def column(line: Value) -> Value:
        return k.view(line, "8x1xf32, valid=2x1, blayout=col_major")

    vectors = [
        k("tcvt", k.tile("1x4096xf32"), k("tload", k.tile("1x4096xf16"), k.part(name, 0, 1, 4096)))
        for name in ("weight", "bias")[: 1 + is_centred]
    ]
    buffers = [[k.tile("2x4096xf16") for _ in range(2)] for _ in range(2)]
    wide, squares, scratch = k.tile("2x4096xf32"), k.tile("2x4096xf32"), k.tile("8x128xf32")
    ones = k("texpands", k.tile("1x8xf32"), k.constant(1.0))
    rows = [k.row(wide, number, 4096) for number in range(2)]
    for step in range(32):
        x, out = buffers[step % 2]
        k("tcvt", wide, k("tload", x, k.part("x", 2 * step, 2, 4096)))
        if is_centred:
            k("trowexpandsub", wide, wide, column(_means(k, wide, scratch)))
        line = _means(k, k("tmul", squares, wide, wide), scratch)
        k("tsqrt", line, k("tadds", line, line, Value("%eps", "f32")))
        k("trowexpandmul", wide, wide, column(k("tdiv", line, ones, line)))
        for instruction, vector in zip(("tmul", "tadd"), vectors):
            for row in rows:
                k(instruction, row, row, vector)
        k("tstore", k.part("out", 2 * step, 2, 4096), k("tcvt", out, wide))
    return k.text()


def rms_norm() -> str:
    return _norm(Kernel(x="*f16", weight="*f16", out="*f16", stride="i32", n="i32", eps="f32"), False)


def layer_norm() -> str:
    return _norm(
        Kernel(x="*f16", weight="*f16", bias="*f16", out="*f16", stride="i32", n="i32", eps="f32"), True
    )


BY_HAND: dict[str, Callable[[], str]] = {
    each.__name__: each for each in (add, swiglu, softmax, rms_norm, layer_norm)
}
