"""The `tilewright` command. Each subcommand imports its work when it runs, so that `--help` is quick."""

import sys
from argparse import ArgumentError, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from tilewright.cli.files import exit_status, names_a_script, read_kernel, write_output
from tilewright.cli.mlir_flags import mlir_flag_parser, translate_pieces, verifying, watching_passes
from tilewright.cli.profile import profile_script, with_script_set_apart
from tilewright.errors import Error
from tilewright.passes.instrumentation import compile_status
from tilewright.targets.record import Arch, Options
from tilewright.targets.registry import UnknownTarget, find_engine, find_target
from tilewright.version import VERSION

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

_MLIR_FLAGS = (
    "As in mlir-opt: --mlir-print-ir-after-all, --mlir-print-ir-after=PASS, --mlir-timing and "
    "--verify-diagnostics."
)
_MLIR_FLAGS_AND_SPLITTING = f"{_MLIR_FLAGS} Also --split-input-file."

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _checked_by(find: Callable[[str], object]) -> Callable[[str | None], str | None]:
    """The choices depend on what is installed. A name outside them is a malformed command line."""

    def check(name: str | None) -> str | None:
        try:
            if name is not None:
                find(name)
        except UnknownTarget as error:
            raise typer.BadParameter(error.reason) from None
        return name

    return check


File = Annotated[
    Path, Argument(metavar="FILE", help="Triton IR or PTO; - is standard input.", readable=False)
]
Engine = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="native (the default for Triton IR), reference, ascend (for PTO), or another package's.",
        callback=_checked_by(find_engine),
        show_default=False,
    ),
]
Level = Annotated[
    str | None,
    Option(
        metavar="LEVEL",
        help="tts, linalg (the default for Triton IR), cpu, llvm, pto, cpp (for PTO), or another package's. "
        "An engine's name gives what that engine runs.",
        callback=_checked_by(find_target),
        show_default=False,
    ),
]
Blockify = Annotated[int, Option(metavar="B", help="Let one program do the work of B.")]
Chip = Annotated[
    Arch | None,
    Option(help="The Ascend chip; by default the one that the file names, or a3.", show_default=False),
]
Sanitize = Annotated[
    bool,
    Option(
        "--sanitize", help="Look for stray accesses, races, overflow and unset values (reference engine)."
    ),
]
SanitizeMode = Annotated[
    str | None,
    Option(
        metavar="MODE",
        help="Sanitize, and: strict (warnings are errors), nan (find what makes a NaN), or strict,nan.",
    ),
]
Signature = Annotated[
    str | None,
    Option(help="For SCRIPT.py:KERNEL, a type or a constant for each parameter, as in '*fp32, i32, 1024'."),
]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"tilewright {VERSION}")
        raise typer.Exit


@app.callback()
def _tilewright(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Compile, run and check Triton kernels."""


def _read(flags: Namespace, file: Path, signature: str | None, *, asserts: bool = False) -> tuple[str, str]:
    if flags.verify_diagnostics and names_a_script(file):
        raise Error("--verify-diagnostics reads the comments of an IR file, not of a script")
    return read_kernel(file, signature, asserts=asserts)


def _translate(
    flags: Namespace, file: Path, signature: str | None, translate: Callable[["ModuleOp"], str]
) -> str:
    from tilewright.syntax.reader import parse

    text, name = _read(flags, file, signature)
    return translate_pieces(flags, text, name, lambda piece: translate(parse(piece, name)))


def _refuse_splitting(flags: Namespace) -> None:
    if flags.split_input_file:
        raise typer.BadParameter("--split-input-file applies to compile and explain only")


@app.command("compile", epilog=_MLIR_FLAGS_AND_SPLITTING)
def _compile(
    context: typer.Context,
    file: File,
    to: Level = None,
    output: Annotated[Path | None, Option("-o", "--output", help="By default standard output.")] = None,
    blockify: Blockify = 1,
    arch: Chip = None,
    signature: Signature = None,
    host: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="Write the C++ here, with a launcher, a CMake file and a torch_npu binding.",
        ),
    ] = None,
) -> None:
    """Lower a kernel and print it. FILE may also be SCRIPT.py:KERNEL, a @triton.jit function."""
    from tilewright.targets.driver import compile_module

    options = Options(blockify=blockify, arch=arch)
    if host is not None:
        from tilewright.cli.ascend_host import write_host

        _refuse_splitting(context.obj)
        if to != "cpp" or output is not None:
            raise typer.BadParameter("--host needs --to cpp, and takes the place of -o")
        write_output(
            None, _translate(context.obj, file, signature, lambda module: write_host(module, options, host))
        )
        return
    text = _translate(context.obj, file, signature, lambda module: compile_module(module, to, options))
    write_output(output, text)


# Unknown options are kept as arguments because negative numbers look like them.
@app.command("run", epilog=_MLIR_FLAGS, context_settings={"ignore_unknown_options": True})
def _run(
    context: typer.Context,
    file: File,
    grid: Annotated[str, Option(metavar="X[,Y[,Z]]", help="How many programs to launch.")],
    arguments: Annotated[
        list[str] | None, Argument(metavar="ARG...", help="A number or a .npy file for each parameter.")
    ] = None,
    out: Annotated[
        Path | None,
        Option("-o", "--out", metavar="DIR", help="Write the changed arrays here, rather than print them."),
    ] = None,
    engine: Engine = None,
    blockify: Blockify = 1,
    arch: Chip = None,
    sanitize: Sanitize = False,
    sanitize_mode: SanitizeMode = None,
    signature: Signature = None,
) -> None:
    """Launch a kernel on numbers and .npy files. FILE may also be SCRIPT.py:KERNEL."""
    from tilewright.cli.run import parse_grid, refuse_options, run
    from tilewright.syntax.reader import parse
    from tilewright.targets.driver import load_module

    _refuse_splitting(context.obj)
    refuse_options([str(file), *(arguments or [])])
    sizes = parse_grid(grid)
    options = Options(blockify=blockify, arch=arch, sanitize=sanitize_mode or sanitize)
    text, name = _read(context.obj, file, signature, asserts=bool(options.sanitize))
    with verifying(context.obj, lambda: (text, name)):
        with watching_passes(context.obj), compile_status(name):
            kernel = load_module(parse(text, name), engine, options)
        run(kernel, sizes, arguments or [], out)


@app.command("check", epilog=_MLIR_FLAGS)
def _check(
    context: typer.Context,
    cases: Annotated[list[Path], Argument(metavar="CASE...", help="Recorded cases, or folders of them.")],
    engine: Engine = None,
    blockify: Blockify = 1,
    arch: Chip = None,
    sanitize: Sanitize = False,
    sanitize_mode: SanitizeMode = None,
    bisect: Annotated[
        bool, Option("--bisect", help="On a difference, name the first pass after which the values change.")
    ] = False,
) -> None:
    """Replay recorded launches, and compare with their recordings."""
    from tilewright.cli.check import check

    options = Options(blockify=blockify, arch=arch, sanitize=sanitize_mode or sanitize)
    _refuse_splitting(context.obj)
    with watching_passes(context.obj):
        passed = check(cases, engine, options, bisect, context.obj)
    if not passed:
        raise typer.Exit(1)


@app.command("explain", epilog=_MLIR_FLAGS_AND_SPLITTING)
def _explain(
    context: typer.Context,
    file: File,
    as_json: Annotated[bool, Option("--json", help="Print a list of objects.")] = False,
    blockify: Blockify = 1,
    arch: Annotated[
        Arch | None, Option(help="Also show what this Ascend chip does element by element.")
    ] = None,
    signature: Signature = None,
) -> None:
    """Show the form of each memory access, and why it has no better one."""
    from tilewright.cli.explain import explain

    options = Options(blockify=blockify, arch=arch)
    text = _translate(context.obj, file, signature, lambda module: explain(module, options, as_json))
    write_output(None, text)


# The script's own options are kept for it.
@app.command("profile", context_settings={"ignore_unknown_options": True})
def _profile(
    file: Annotated[
        Path, Argument(metavar="FILE", help="A Python script that launches kernels, a recorded case, or IR.")
    ],
    arguments: Annotated[
        list[str] | None,
        Argument(metavar="ARG...", help="For a script, all that follows it. For IR, as for run."),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the figures as JSON.")] = False,
    cuda: Annotated[bool, Option("--cuda", help="Let the CPU stand in for CUDA in the script.")] = False,
    output: Annotated[Path | None, Option("--output", help="By default standard output.")] = None,
    grid: Annotated[
        str | None, Option(metavar="X[,Y[,Z]]", help="For IR, how many programs to launch.")
    ] = None,
    blocks: Annotated[
        int | None, Option(min=1, max=65535, help="How many of Ascend's blocks share the programs.")
    ] = None,
    trace: Annotated[Path | None, Option(help="Write a timeline of Ascend's pipes, for Perfetto.")] = None,
    blockify: Blockify = 1,
    arch: Chip = None,
    signature: Signature = None,
) -> None:
    """Show where the time goes: on this machine for a script, and on a model of Ascend for a case or IR."""
    if file.suffix == ".py":
        if blockify != 1 or any(each is not None for each in (grid, blocks, trace, arch, signature)):
            raise Error("only --json, --cuda and --output apply to a script")
        profile_script(file, arguments or [], as_json, output, cuda)
        return
    if cuda:
        raise Error("--cuda applies to a script only")

    from tilewright.cli.ascend_profile import profile_on_ascend

    text = profile_on_ascend(
        file,
        arguments or [],
        grid=grid,
        signature=signature,
        options=Options(blockify=blockify, arch=arch),
        blocks=blocks,
        trace=trace,
        as_json=as_json,
    )
    write_output(output, text)


@app.command("python", add_help_option=False)
def _python() -> None:
    """Run SCRIPT, -m MODULE or -c CODE as Python does, with the CPU standing in for a CUDA device."""


def main() -> None:
    # All that follows this command is the script's, even a flag of ours.
    if sys.argv[1:2] == ["python"]:
        from tilewright.cli.python import python

        sys.exit(python(sys.argv[2:]))
    words = with_script_set_apart(sys.argv[1:]) if sys.argv[1:2] == ["profile"] else sys.argv[1:]
    parser = mlir_flag_parser()
    try:
        flags, others = parser.parse_known_args(words)
    except ArgumentError as error:
        parser.error(str(error))
    sys.exit(exit_status(lambda: app(others, obj=flags)))
