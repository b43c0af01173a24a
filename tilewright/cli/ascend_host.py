"""`tilewright compile --to cpp --host DIR`: a kernel with all that it takes to launch it."""

from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from tilewright.cli.files import write_output
from tilewright.errors import Error
from tilewright.lowering.ascend_c.host import host_files
from tilewright.targets.driver import compile_module, is_pto
from tilewright.targets.record import Options


def write_host(module: ModuleOp, options: Options, folder: Path) -> str:
    """Gives a line for each file."""
    if is_pto(module, options):
        raise Error("--host needs Triton IR: PTO does not say what blocks and workspace it needs")
    kernel_text = compile_module(module, "cpp", options)
    files = host_files(module, kernel_text)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Error(f"cannot write {folder}: {error.strerror}") from None
    for name, text in files.items():
        write_output(folder / name, text)
    return "".join(f"wrote {folder / name}\n" for name in files)
