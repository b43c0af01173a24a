"""Writing PTO kernels as text, without spelling out every type."""

from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from tilewright.dtypes import DTYPES
from tilewright.syntax.reader import parse
from tilewright.targets.pto import load_pto

_ELEMENTS = {np.dtype(f"uint{bits}"): f"ui{bits}" for bits in (8, 16, 32, 64)} | {
    dtype: name for name, dtype in DTYPES.items() if name != "i1"
}
NZ = "blayout=col_major, slayout=row_major"
COLUMNS = "blayout=col_major"
_LAYOUTS = {
    "mat": NZ,
    "left": "slayout=row_major",
    "right": "slayout=col_major",
    "acc": f"{NZ}, fractal=1024",
}


class Value(NamedTuple):
    name: str
    type: str
    dtype: np.dtype | None = None
    shape: tuple = ()

    def __str__(self):
        return self.name


def _group(values):
    return f"{', '.join(value.name for value in values)} : {', '.join(value.type for value in values)}"


def _function(name, parameters, attributes, lines):
    signature = ", ".join(f"{value}: {value.type}" for value in parameters)
    return [f"func.func @{name}({signature}){attributes} {{", *lines, "return", "}"]


def tile_type(dtype, shape, space="vec", options=None):
    options = _LAYOUTS.get(space) if options is None else options
    fields = [space, f"{shape[0]}x{shape[1]}x{_ELEMENTS[np.dtype(dtype)]}", options]
    return f"!pto.tile_buf<{', '.join(filter(None, fields))}>"


class Program:
    """One kernel, with the arguments to launch it on."""

    def __init__(self, arch="a3"):
        self.arch = arch
        self.arguments = []
        self._parameters = []
        self._lines = []
        self._functions = []

    def line(self, text):
        self._lines.append(text)

    def define(self, text, type, dtype=None, shape=()):
        value = Value(f"%v{len(self._lines)}", type, dtype, shape)
        self.line(f"{value} = {text}")
        return value

    def constant(self, number, dtype=None):
        type = _ELEMENTS[np.dtype(dtype)].lstrip("u") if dtype else "index"
        return self.define(f"arith.constant {float(number) if 'f' in type else number} : {type}", type)

    def index(self, value):
        return value if isinstance(value, Value) else self.constant(value)

    def arith(self, name, *operands):
        operands = [self.index(operand) for operand in operands]
        type = operands[0].type
        text = f"arith.{name} {', '.join(map(str, operands))} : {type}"
        return self.define(text, "i1" if name.startswith("cmp") else type)

    def parameter(self, argument, type="index"):
        value = Value(f"%arg{len(self.arguments)}", type)
        if isinstance(argument, np.ndarray):
            value = Value(value.name, f"!pto.ptr<{_ELEMENTS[argument.dtype]}>", argument.dtype)
        self.arguments.append(argument)
        self._parameters.append(value)
        return value

    def view(self, pointer, shape, at=(0, 0), strides=None):
        element = _ELEMENTS[pointer.dtype]
        sizes, steps, offsets = (
            ", ".join([self.index(each).name for each in group])
            for group in (shape, strides or (shape[1], 1), at)
        )
        type = f"!pto.tensor_view<?x?x{element}>"
        whole = self.define(
            f"pto.make_tensor_view {pointer}, shape = [{sizes}], strides = [{steps}] : {type}", type
        )
        part = f"!pto.partition_tensor_view<?x?x{element}>"
        return self.define(
            f"pto.partition_view {whole}, offsets = [{offsets}], sizes = [{sizes}] : {type} -> {part}", part
        )

    def tile(self, dtype, shape, space="vec", options=None, valid=None):
        """A `valid` shape of numbers goes into the type, and one of values is given at run time."""
        operands = ""
        if valid:
            dynamic = isinstance(valid[0], Value)
            operands = "valid_row = {} valid_col = {}".format(*valid) if dynamic else ""
            sizes = "?x?" if dynamic else "{}x{}".format(*valid)
            options = ", ".join(filter(None, [f"valid={sizes}", options or _LAYOUTS.get(space)]))
        type = tile_type(dtype, shape, space, options)
        return self.define(f"pto.alloc_tile {operands} : {type}", type, np.dtype(dtype), valid or shape)

    def subset(self, tile, at, shape):
        offsets = ", ".join([self.index(each).name for each in at])
        text = f"pto.subset {tile}[{offsets}] sizes {list(shape)} : {tile.type}"
        return self.define(text, tile_type(tile.dtype, shape), tile.dtype, shape)

    def op(self, mnemonic, *operands, attributes=""):
        """The last operand is the destination, which is also returned."""
        self.line(f"pto.{mnemonic} ins({_group(operands[:-1])}) outs({_group(operands[-1:])}) {attributes}")
        return operands[-1]

    def _whole(self, array, tile):
        by_column = COLUMNS in tile.type and "slayout" not in tile.type
        strides = (1, array.shape[0]) if by_column else None
        return self.view(self.parameter(array), array.shape, strides=strides)

    def load(self, array, space="vec", options=None, capacity=None):
        tile = self.tile(array.dtype, capacity or array.shape, space, options, capacity and array.shape)
        return self.op("tload", self._whole(array, tile), tile)

    def to_cube(self, array, space, options=None):
        """Load a tile by way of mat memory."""
        staged = self.load(array, "mat", options)
        return self.op("tmov", staged, self.tile(array.dtype, array.shape, space, options))

    def store(self, tile, *scales, dtype=None, mnemonic="tstore", attributes=""):
        """Gives the array that the launch will fill."""
        array = np.zeros(tile.shape, dtype or tile.dtype)
        self.op(mnemonic, tile, *scales, self._whole(array, tile), attributes=attributes)
        return array

    @contextmanager
    def region(self, heading):
        self.line(f"{heading} {{")
        yield
        self.line("}")

    @contextmanager
    def loop(self, trips):
        bounds = [self.index(each) for each in (0, trips, 1)]
        counter = Value(f"%i{len(self._lines)}", "index")
        with self.region("scf.for {} = {} to {} step {}".format(counter, *bounds)):
            yield counter

    @contextmanager
    def while_loop(self, trips):
        zero, bound, tested = self.index(0), self.index(trips), Value(f"%w{len(self._lines)}", "index")
        with self.region(f"{tested}_last = scf.while ({tested} = {zero}) : (index) -> index"):
            self.line(f"scf.condition({self.arith('cmpi slt,', tested, bound)}) {tested} : index")
        counter = Value(f"%i{len(self._lines)}", "index")
        with self.region("do"):
            self.line(f"^body({counter}: index):")
            yield counter
            self.line(f"scf.yield {self.arith('addi', counter, 1)} : index")

    @contextmanager
    def call(self, name, passed=(), core=None):
        """What is written meanwhile becomes a function, which sees the kernel's parameters and `passed`."""
        start = len(self._lines)
        yield
        values, body = [*self._parameters, *passed], self._lines[start:]
        attributes = f" attributes {{pto.kernel_kind = #pto.kernel_kind<{core}>}}" if core else ""
        self._functions += _function(name, values, attributes, filter(None, body))
        # Values are named by their line, so the count of lines must not fall.
        self._lines[start:] = [""] * len(body)
        names, types = _group(values).split(" : ")
        self.line(f"func.call @{name}({names}) : ({types}) -> ()")

    @property
    def text(self):
        heading = f'module attributes {{pto.target_arch = "{self.arch}"}} {{'
        entry = " attributes {pto.entry}" * bool(self._functions)
        kernel = _function("kernel", self._parameters, entry, filter(None, self._lines))
        return "\n".join([heading, *kernel, *self._functions, "}", ""])

    def run(self, blocks=1):
        load_pto(parse(self.text))[blocks](*self.arguments)
