"""Our reader as a frontend of stock `xdsl-opt`, which picks it by the file's extension or by `-f`."""

from dataclasses import dataclass
from typing import IO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.frontend import Frontend

from tilewright.errors import Error
from tilewright.syntax.reader import parse, read_stream


@dataclass(frozen=True)
class TritonFrontend(Frontend):
    name = "ttir"

    def parse(self, ctx: Context, input: IO[bytes], input_name: str) -> ModuleOp:
        try:
            return parse(read_stream(input, input_name), input_name, ctx)
        except Error as error:
            # `xdsl-opt` would answer any other exception with a traceback.
            raise SystemExit(str(error)) from None


@dataclass(frozen=True)
class PTOFrontend(TritonFrontend):
    name = "pto"
