"""The `tilewright` command. Each subcommand imports its work when it runs, so that `--help` is quick."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from tilewright.cli.files import exit_status, read_kernel, write_output
from tilewright.targets.record import Arch, Options
from tilewright.targets.registry import UnknownTarget, find_engine, find_target
from tilewright.version import VERSION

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
        help="tts, linalg (the default for Triton IR), llvm, pto, cpp (for PTO), or another package's. "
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


@app.command("compile")
def _compile(
    file: File,
    to: Level = None,
    output: Annotated[Path | None, Option("-o", "--output", help="By default standard output.")] = None,
    blockify: Blockify = 1,
    arch: Chip = None,
    signature: Signature = None,
) -> None:
    """Lower a kernel and print it. FILE may also be SCRIPT.py:KERNEL, a @triton.jit function."""
    from tilewright.targets.driver import compile_module

    options = Options(blockify=blockify, arch=arch)
    write_output(output, compile_module(read_kernel(file, signature), to, options))


# Unknown options are kept as arguments because negative numbers look like them.
@app.command("run", context_settings={"ignore_unknown_options": True})
def _run(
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
    signature: Signature = None,
) -> None:
    """Launch a kernel on numbers and .npy files. FILE may also be SCRIPT.py:KERNEL."""
    from tilewright.cli.run import parse_grid, refuse_options, run
    from tilewright.targets.driver import load_module

    refuse_options([str(file), *(arguments or [])])
    sizes = parse_grid(grid)
    options = Options(blockify=blockify, arch=arch, sanitize=sanitize)
    kernel = load_module(read_kernel(file, signature), engine, options)
    run(kernel, sizes, arguments or [], out)


@app.command("check")
def _check(
    cases: Annotated[list[Path], Argument(metavar="CASE...", help="Recorded cases, or folders of them.")],
    engine: Engine = None,
    blockify: Blockify = 1,
    arch: Chip = None,
    sanitize: Sanitize = False,
    bisect: Annotated[
        bool, Option("--bisect", help="On a difference, name the first pass after which the values change.")
    ] = False,
) -> None:
    """Replay recorded launches, and compare with their recordings."""
    from tilewright.cli.check import check

    options = Options(blockify=blockify, arch=arch, sanitize=sanitize)
    if not check(cases, engine, options, bisect):
        raise typer.Exit(1)


@app.command("explain")
def _explain(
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
    write_output(None, explain(read_kernel(file, signature), options, as_json))


def main() -> None:
    sys.exit(exit_status(app))
