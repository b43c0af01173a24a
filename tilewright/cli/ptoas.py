"""`tilewright-ptoas`: PTO to Ascend C++, with the command line of `ptoas`."""

import argparse
import sys
from pathlib import Path

from xdsl.dialects.builtin import StringAttr

from tilewright.cli.files import STANDARD_STREAM, exit_status, read_input, write_output
from tilewright.cli.llvm_style import respell
from tilewright.cli.mlir_flags import SWITCHES, mlir_flag_parser, translate_pieces
from tilewright.dialects import pto
from tilewright.lowering.ascend_c import emit
from tilewright.passes.runner import run_passes
from tilewright.syntax.printer import print_module
from tilewright.syntax.reader import parse
from tilewright.targets.pto import pto_passes
from tilewright.timing import timed
from tilewright.transforms.pto.select_target import LEVELS, CheckLevelPass
from tilewright.version import VERSION

_SWITCHES = {
    "--enable-insert-sync": "insert the flags and barriers that keep the hardware pipes from racing",
    "--disable-infer-layout": "take every view that states no layout as nd",
    "--emit-addptr-trace": "mark each pto.addptr with a comment in the C++",
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "tilewright-ptoas",
        description="Compile PTO to C++ for Ascend NPUs.",
        parents=[mlir_flag_parser()],
        allow_abbrev=False,
    )
    parser.add_argument(
        "input", type=Path, nargs="?", default=STANDARD_STREAM, help="default: standard input"
    )
    parser.add_argument("-o", type=Path, dest="output", help="default: standard output")
    parser.add_argument(
        "--pto-arch", type=str.lower, choices=pto.ARCHES, help="default: the module's pto.target_arch, or a3"
    )
    parser.add_argument(
        "--pto-level",
        type=str.lower,
        choices=LEVELS,
        default="level2",
        help="at level3 the input gives every tile's address; below it, memory is planned (default: level2)",
    )
    for switch, help in _SWITCHES.items():
        parser.add_argument(switch, action="store_true", help=help)
    parser.add_argument(
        "--pto-insert-sync-debug",
        type=int,
        choices=range(4),
        default=0,
        help="above 0, print the final IR, with its addresses and flags, to standard error",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {VERSION}")
    return parser


def _compile(options: argparse.Namespace) -> None:
    passes = pto_passes(
        options.pto_arch,
        insert_sync=options.enable_insert_sync,
        infer_layout=not options.disable_infer_layout,
    )
    level = CheckLevelPass(options.pto_level, options.enable_insert_sync)
    overrides = options.pto_arch and {pto.ARCH_ATTRIBUTE: StringAttr(options.pto_arch)}
    text, name = read_input(options.input)

    def to_cpp(piece: str) -> str:
        module = run_passes(parse(piece, name, overrides=overrides), [level, *passes])
        if options.pto_insert_sync_debug:
            print(print_module(module), file=sys.stderr)
        with timed("Output"):
            return emit(module, trace_pointers=options.emit_addptr_trace)

    write_output(options.output, translate_pieces(options, text, name, to_cpp))


def main() -> None:
    options = _parser().parse_args(respell(sys.argv[1:], {*_SWITCHES, *SWITCHES}))
    sys.exit(exit_status(lambda: _compile(options)))
