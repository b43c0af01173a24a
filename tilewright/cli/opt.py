"""`tilewright-opt`: passes on Triton IR, with the command line of `triton-shared-opt`."""

import argparse
import sys
from pathlib import Path

from tilewright.cli.files import STANDARD_STREAM, exit_status, read_input, write_output
from tilewright.cli.llvm_style import respell
from tilewright.cli.mlir_flags import SWITCHES, mlir_flag_parser, translate_pieces
from tilewright.passes.names import named_passes, pass_class, pass_names, spelled_defaults
from tilewright.passes.runner import run_passes
from tilewright.syntax.printer import print_module
from tilewright.syntax.reader import new_context, parse
from tilewright.timing import timed
from tilewright.version import VERSION

_SWITCHES = {
    "--allow-unregistered-dialect": "read ops, types and attributes of unknown dialects, and pass them on",
    "--mlir-disable-threading": "changes nothing: passes run on one thread",
}


def _as_pipeline(argument: str) -> str:
    """`argparse` would take the file after a pass for its options, so `--a=b` becomes the pipeline `a{b}`."""
    name, _, options = argument.removeprefix("--").partition("=")
    if not argument.startswith("--") or name not in pass_names():
        return argument
    # Scripts that start no shell still quote the options.
    return f"--pass-pipeline={name}{{" + options.strip("\"'") + "}"


class _Parser(argparse.ArgumentParser):
    def format_help(self) -> str:
        """Listing the passes imports them all, so it waits until it is asked for."""
        lines = [
            super().format_help(),
            "passes, as --PASS or --PASS='OPTION=VALUE ...', run in the order given:",
        ]
        for name in pass_names():
            kind = pass_class(name)
            summary = (kind.__doc__ or "").splitlines()[0]
            lines.append(f"  --{name}\n      {summary}")
            lines += [f"      {option}={value}" for option, value in spelled_defaults(kind).items()]
        return "\n".join([*lines, ""])


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        "tilewright-opt",
        description="Run passes on Triton IR.",
        parents=[mlir_flag_parser()],
        allow_abbrev=False,
    )
    parser.add_argument(
        "input", type=Path, nargs="?", default=STANDARD_STREAM, help="default: standard input"
    )
    parser.add_argument("-o", "--o", type=Path, dest="output", help="default: standard output")
    parser.add_argument(
        "--pass-pipeline", action="append", default=[], help="as in 'builtin.module(a{option=value},b)'"
    )
    for switch, help in _SWITCHES.items():
        parser.add_argument(switch, action="store_true", help=help)
    parser.add_argument("--version", action="version", version=f"%(prog)s {VERSION}")
    return parser


def _run(options: argparse.Namespace) -> None:
    passes = [each for pipeline in options.pass_pipeline for each in named_passes(pipeline)]
    text, name = read_input(options.input)

    def optimize(piece: str) -> str:
        module = run_passes(parse(piece, name, new_context(options.allow_unregistered_dialect)), passes)
        with timed("Output"):
            return print_module(
                module, locations=options.mlir_print_debuginfo, generic=options.mlir_print_op_generic
            )

    write_output(options.output, translate_pieces(options, text, name, optimize))


def main() -> None:
    arguments = respell(sys.argv[1:], {*_SWITCHES, *SWITCHES})
    options = _parser().parse_args([_as_pipeline(argument) for argument in arguments])
    sys.exit(exit_status(lambda: _run(options)))
