"""A module as text."""

from io import StringIO

from xdsl.ir import Operation
from xdsl.printer import Printer

from tilewright.garbage import collector_paused


@collector_paused()
def print_module(module: Operation, *, locations: bool = False, generic: bool = False) -> str:
    text = StringIO()
    Printer(stream=text, print_generic_format=generic, print_debuginfo=locations).print_op(module)
    return text.getvalue() + "\n"
