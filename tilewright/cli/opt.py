"""`tilewright-opt`: passes on Triton IR, with the command line of `triton-shared-opt`."""

import argparse
import dataclasses
import re
import sys
from collections.abc import Callable
from pathlib import Path

from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpec, ParameterListType, parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError

from tilewright.cli.files import STANDARD_STREAM, exit_status, read_input, write_output
from tilewright.cli.llvm_style import BOOLEANS, respell
from tilewright.errors import Error
from tilewright.passes.runner import run_passes
from tilewright.syntax.lexer import is_blank
from tilewright.syntax.printer import print_module
from tilewright.syntax.reader import parse
from tilewright.universe import UNIVERSE
from tilewright.version import VERSION

_SWITCHES = {
    "--split-input-file": "treat the pieces between '// -----' lines as files of their own",
    "--mlir-print-debuginfo": "print locations",
    "--mlir-print-op-generic": "print ops in MLIR's generic form",
}
_SEPARATOR = "// -----\n"

# MLIR's general passes, and those of ours that do their work.
_STAND_INS = {
    "canonicalize": "tt-cleanup",
    "cse": "tt-cleanup",
    "remove-dead-values": "tt-cleanup",
    "reconcile-unrealized-casts": "reconcile-ptr-casts",
    "inline": "tt-inline",
}


def _passes() -> dict[str, Callable[[], type[ModulePass]]]:
    return UNIVERSE.all_passes | {name: UNIVERSE.all_passes[ours] for name, ours in _STAND_INS.items()}


def _option_defaults(kind: type[ModulePass]) -> dict[str, object]:
    return {field.name.replace("_", "-"): field.default for field in dataclasses.fields(kind)}


def spelled_defaults(kind: type[ModulePass]) -> dict[str, str]:
    """The options of a pass, with their defaults as a command line writes them."""
    return {
        name: ",".join(value) if isinstance(value, tuple) else str(value).lower()
        for name, value in _option_defaults(kind).items()
    }


def _configured(spec: ArgSpec) -> ModulePass:
    if spec.name not in _passes():
        raise Error(f"there is no pass '{spec.name}'")
    kind = _passes()[spec.name]()
    defaults = _option_defaults(kind)
    options: dict[str, ParameterListType] = {}
    for name, values in spec.parameters.items():
        if name not in defaults:
            raise Error(f"{spec.name} has no option '{name}'; it has {', '.join(defaults) or 'none'}")
        # A boolean is set by its name alone, and by 1.
        spelled = ",".join(map(str, values)).lower() or "true"
        is_boolean = isinstance(defaults[name], bool) and spelled in BOOLEANS
        options[name] = (BOOLEANS[spelled],) if is_boolean else values
    try:
        return kind.from_spec(ArgSpec(kind.name, options))
    except ValueError:
        raise Error(f"an option has a value of the wrong type in {spec}") from None


def _pipeline(text: str) -> list[ModulePass]:
    """Every pass works on the whole module, so the anchors of a pipeline say nothing."""
    bare = re.sub(r"[\w.]+\(|\)", "", text)
    try:
        return [_configured(spec) for spec in parse_pipeline(re.sub(r"\s*([,{}])\s*", r"\1", bare).strip())]
    except ArgSpecParseError:
        raise Error(f"cannot read the passes and options in '{text}'") from None


def _as_pipeline(argument: str) -> str:
    """`argparse` would take the file after a pass for its options, so `--a=b` becomes the pipeline `a{b}`."""
    name, _, options = argument.removeprefix("--").partition("=")
    if not argument.startswith("--") or name not in _passes():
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
        for name, load in _passes().items():
            summary = (load().__doc__ or "").splitlines()[0]
            lines.append(f"  --{name}\n      {summary}")
            lines += [f"      {option}={value}" for option, value in spelled_defaults(load()).items()]
        return "\n".join([*lines, ""])


def _parser() -> argparse.ArgumentParser:
    parser = _Parser("tilewright-opt", description="Run passes on Triton IR.", allow_abbrev=False)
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


def _pieces(text: str) -> list[str]:
    """Each piece keeps its line numbers. As in MLIR, one with no op is an empty module."""
    pieces, line = [], 0
    for piece in re.split(r"(?m)^[ \t]*// -----[ \t]*$", text):
        pieces.append("module {}" if is_blank(piece) else "\n" * line + piece)
        line += piece.count("\n")
    return pieces


def _run(options: argparse.Namespace) -> None:
    passes = [each for pipeline in options.pass_pipeline for each in _pipeline(pipeline)]
    text, name = read_input(options.input)
    outputs, errors = [], []
    for piece in _pieces(text) if options.split_input_file else [text]:
        try:
            module = run_passes(parse(piece, name), passes)
        except Error as error:
            errors.append(str(error))
            continue
        printed = print_module(
            module, locations=options.mlir_print_debuginfo, generic=options.mlir_print_op_generic
        )
        outputs.append(printed)
    if errors:
        sys.exit("\n".join(errors))
    write_output(options.output, _SEPARATOR.join(outputs))


def main() -> None:
    options = _parser().parse_args([_as_pipeline(argument) for argument in respell(sys.argv[1:], _SWITCHES)])
    sys.exit(exit_status(lambda: _run(options)))
