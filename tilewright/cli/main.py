"""The `tilewright` command. Each subcommand imports its work when it runs, so that `--help` is quick."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from tilewright.cli.files import exit_status, read_kernel, write_output
from tilewright.runtime.options import Arch, EngineName, Level, Options
from tilewright.version import VERSION

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

File = Annotated[
    Path, Argument(metavar="FILE", help="Triton IR or PTO; - is standard input.", readable=False)
]
Engine = Annotated[
    EngineName | None,
    Option(help="By default native for Triton IR, and ascend for PTO.", show_default=False),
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
    to: Annotated[
        Level | None, Option(help="By default linalg for Triton IR, and cpp for PTO.", show_default=False)
    ] = None,
    output: Annotated[Path | None, Option("-o", "--output", help="By default standard output.")] = None,
    blockify: Blockify = 1,
    arch: Chip = None,
    signature: Signature = None,
) -> None:
    """Lower a kernel and print it. FILE may also be SCRIPT.py:KERNEL, a @triton.jit function."""
    write_output(output, Options(blockify=blockify, arch=arch).compile(read_kernel(file, signature), to))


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

    refuse_options([str(file), *(arguments or [])])
    sizes = parse_grid(grid)
    kernel = Options(engine, blockify, arch, sanitize).load(read_kernel(file, signature))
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

    if not check(cases, Options(engine, blockify, arch, sanitize), bisect):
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
